package kernel

import (
	"math"
	"runtime"
	"unsafe"
)

func is32[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 }

// fma returns a·b + c, rounded once.
func fma[T Float](a, b, c T) T {
	if runtime.GOARCH == "arm64" {
		return a*b + c // the compiler fuses this
	}
	if !is32[T]() {
		return T(math.FMA(float64(a), float64(b), float64(c)))
	}
	product := float64(a) * float64(b) // exact
	s := product + float64(c)
	if math.Float64bits(s)&(1<<28-1) != 0 {
		return T(s)
	}
	return T(sticky(product, float64(c), s))
}

// sticky moves s = p + c one step toward the exact sum, so that a second rounding
// does not mistake it for a tie. The error of the sum is Knuth's two-sum.
func sticky(p, c, s float64) float64 {
	back := s - p
	switch lost := (p - (s - back)) + (c - back); {
	case lost > 0:
		return math.Nextafter(s, math.Inf(1))
	case lost < 0:
		return math.Nextafter(s, math.Inf(-1))
	}
	return s
}
