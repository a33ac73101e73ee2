package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// A vector or a mask is a register of whichever instruction set is being written.
type (
	vector = operand.Op
	mask   = operand.Op
)

// A predicate has the number that VCMPPS gives it.
type predicate uint8

const (
	equal      predicate = 0x00
	unordered  predicate = 0x03
	notLess    predicate = 0x15 // true for NaN
	notAtMost  predicate = 0x16 // true for NaN
	less       predicate = 0x11
	lessEquals predicate = 0x12
)

// A formula's methods each emit one vector operation and return a fresh register, so that
// a routine is written once, and reads like its formula.
type formula struct{ operations }

type operations interface {
	sized
	zero() vector
	// bits has the given bit pattern in each lane.
	bits(pattern uint64) vector
	add(a, b vector) vector
	sub(a, b vector) vector
	mul(a, b vector) vector
	div(a, b vector) vector
	sqrt(a vector) vector
	abs(a vector) vector
	// fma returns a·b + c.
	fma(a, b, c vector) vector
	// max and min return b for a tie or a NaN.
	max(a, b vector) vector
	min(a, b vector) vector
	and(a, b vector) vector
	or(a, b vector) vector
	xor(a, b vector) vector
	addBits(a, b vector) vector
	shiftLeft(a vector, n int) vector
	shiftRight(a vector, n int) vector
	compare(a vector, p predicate, b vector) mask
	// choose takes yes where m is set and no elsewhere, and keep takes v or zero.
	choose(m mask, yes, no vector) vector
	keep(m mask, v vector) vector
	// polynomialStep returns q·x + the constant with this pattern.
	polynomialStep(q, x vector, pattern uint64) vector
}

// A size is that of an element, in bytes.
type size int

type sized interface{ size() size }

func (s size) size() size { return s }

// pick chooses between the float32 and the float64 form of something.
func pick[F any](s sized, single, double F) F {
	if s.size() == 4 {
		return single
	}
	return double
}

func goType(s sized) string { return pick(s, "float32", "float64") }

func (t formula) pattern(v float64) uint64 {
	return pick(t, uint64(math.Float32bits(float32(v))), math.Float64bits(v))
}

func (t formula) constant(v float64) vector { return t.bits(t.pattern(v)) }
func (t formula) signBit() vector           { return t.bits(1 << (8*t.size() - 1)) }

// horner evaluates a polynomial whose highest coefficient comes first.
func (t formula) horner(x vector, coefficients ...float64) vector {
	q := t.constant(coefficients[0])
	for _, c := range coefficients[1:] {
		q = t.polynomialStep(q, x, t.pattern(c))
	}
	return q
}
