// Package order says in which order sums are taken, where the kernels of all back ends must agree on that: how a long
// sum is cut, which method a convolution takes, and which passes and factors a Fourier transform has.
//
// Every answer depends on shapes alone. Changing one changes the bits of the CPU and of exact mode together.
package order

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func product3(sides [3]int) int { return sides[0] * sides[1] * sides[2] }
