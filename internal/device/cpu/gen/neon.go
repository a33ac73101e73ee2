package main

import (
	"fmt"
	"slices"
	"strings"
)

// neon records a straight run of arm64 instructions on numbered values, and gives them registers afterwards.
// avo does not know arm64, and Go's assembler lacks most of its vector arithmetic, so that is written as words.
type neon struct {
	elem  size
	steps []step
	// invariants has the constants and the scalar parameters, by the code that loads them.
	invariants map[string]value
}

// A value is the index of the step that makes it.
type value int

func (v value) Asm() string { return fmt.Sprint("value", int(v)) }

type step struct {
	inputs []value
	// inPlace says that the result must start as a copy of the first input.
	inPlace, invariant bool
	// text gets the registers of the result and of the inputs.
	text func(r ...int) string
}

func (n *neon) emit(s step, inputs ...vector) vector {
	for _, v := range inputs {
		s.inputs = append(s.inputs, v.(value))
	}
	n.steps = append(n.steps, s)
	return value(len(n.steps) - 1)
}

func (n *neon) size() size    { return n.elem }
func (n *neon) shape() string { return pick(n, "S4", "D2") }

// word encodes an instruction on the last of the registers, of which the first is the result.
func (n *neon) word(name string, base uint32, r ...int) string {
	r = append(r, 0)
	return fmt.Sprintf("WORD $0x%08x // %s", base|pick[uint32](n, 0, 1<<22)|uint32(r[2]<<16|r[1]<<5|r[0]), name)
}

func (n *neon) arithmetic(name string, base uint32, inputs ...vector) vector {
	return n.emit(step{text: func(r ...int) string { return n.word(name, base, r...) }}, inputs...)
}

func (n *neon) written(format string, inputs ...vector) vector {
	return n.emit(step{text: func(r ...int) string {
		var numbers []any
		for _, register := range r {
			numbers = append(numbers, register)
		}
		return fmt.Sprintf(strings.ReplaceAll(format, ".T", "."+n.shape()), numbers...)
	}}, inputs...)
}

// invariant is loaded before the loop, if a register can be spared.
func (n *neon) invariant(format string) vector {
	if _, known := n.invariants[format]; !known {
		n.invariants[format] = n.written(format).(value)
		n.steps[len(n.steps)-1].invariant = true
	}
	return n.invariants[format]
}

func (n *neon) zero() vector { return n.bits(0) }
func (n *neon) bits(pattern uint64) vector {
	return n.invariant(fmt.Sprintf("MOVD $0x%x, R19\nVDUP R19, V%%d.T", pattern))
}

func (n *neon) add(a, b vector) vector { return n.arithmetic("FADD", 0x4e20d400, a, b) }
func (n *neon) sub(a, b vector) vector { return n.arithmetic("FSUB", 0x4ea0d400, a, b) }
func (n *neon) mul(a, b vector) vector { return n.arithmetic("FMUL", 0x6e20dc00, a, b) }
func (n *neon) div(a, b vector) vector { return n.arithmetic("FDIV", 0x6e20fc00, a, b) }
func (n *neon) sqrt(a vector) vector   { return n.arithmetic("FSQRT", 0x6ea1f800, a) }
func (n *neon) abs(a vector) vector    { return n.arithmetic("FABS", 0x4ea0f800, a) }
func (n *neon) and(a, b vector) vector {
	return n.written("VAND V%[3]d.B16, V%[2]d.B16, V%[1]d.B16", a, b)
}
func (n *neon) or(a, b vector) vector {
	return n.written("VORR V%[3]d.B16, V%[2]d.B16, V%[1]d.B16", a, b)
}
func (n *neon) xor(a, b vector) vector {
	return n.written("VEOR V%[3]d.B16, V%[2]d.B16, V%[1]d.B16", a, b)
}
func (n *neon) addBits(a, b vector) vector {
	return n.written("VADD V%[3]d.T, V%[2]d.T, V%[1]d.T", a, b)
}
func (n *neon) max(a, b vector) vector       { return n.choose(n.compare(b, less, a), a, b) }
func (n *neon) min(a, b vector) vector       { return n.choose(n.compare(a, less, b), a, b) }
func (n *neon) keep(m mask, v vector) vector { return n.and(m, v) }

func (n *neon) shiftLeft(a vector, by int) vector {
	return n.written(fmt.Sprintf("VSHL $%d, V%%[2]d.T, V%%[1]d.T", by), a)
}

func (n *neon) shiftRight(a vector, by int) vector {
	return n.written(fmt.Sprintf("VUSHR $%d, V%%[2]d.T, V%%[1]d.T", by), a)
}

func (n *neon) inPlace(v vector) vector {
	n.steps[v.(value)].inPlace = true
	return v
}

func (n *neon) fma(a, b, c vector) vector {
	return n.inPlace(n.written("VFMLA V%[4]d.T, V%[3]d.T, V%[1]d.T", c, a, b))
}

func (n *neon) polynomialStep(q, x vector, pattern uint64) vector {
	return n.fma(q, x, n.bits(pattern))
}

func (n *neon) choose(m mask, yes, no vector) vector {
	return n.inPlace(n.written("VBSL V%[4]d.B16, V%[3]d.B16, V%[1]d.B16", m, yes, no))
}

func (n *neon) compare(a vector, p predicate, b vector) mask {
	not := func(m mask) mask { return n.xor(m, n.bits(pick[uint64](n, 1<<32-1, 1<<64-1))) }
	switch p {
	case equal:
		return n.arithmetic("FCMEQ", 0x4e20e400, a, b)
	case less:
		return n.arithmetic("FCMGT", 0x6ea0e400, b, a)
	case lessEquals:
		return n.arithmetic("FCMGE", 0x6e20e400, b, a)
	case notLess:
		return not(n.compare(a, less, b))
	case notAtMost:
		return not(n.compare(a, lessEquals, b))
	}
	if a != b {
		return n.or(n.compare(a, unordered, a), n.compare(b, unordered, b))
	}
	return not(n.compare(a, equal, a))
}

// allocate returns the code that comes before the loop, and the loop's.
func (n *neon) allocate() (before, body []string) {
	const registers, hoisted = 32, 20
	lastUse, home := make([]int, len(n.steps)), make([]int, len(n.steps))
	for i, s := range n.steps {
		for _, v := range s.inputs {
			lastUse[v] = i
		}
	}
	var busyUntil [registers]int
	for i, s := range n.steps {
		if s.invariant && len(before) < hoisted {
			home[i] = registers - 1 - len(before)
			before, busyUntil[home[i]], n.steps[i].text = append(before, s.text(home[i])), len(n.steps)+1, nil
		}
	}
	for i, s := range n.steps {
		if s.text == nil {
			continue
		}
		r := []int{slices.IndexFunc(busyUntil[:], func(until int) bool { return until <= i })}
		for _, v := range s.inputs {
			r = append(r, home[v])
		}
		if s.inPlace && busyUntil[r[1]] == i+1 {
			r[0] = r[1]
		} else if s.inPlace {
			body = append(body, fmt.Sprintf("VMOV V%d.B16, V%d.B16", r[1], r[0]))
		}
		home[i], busyUntil[r[0]] = r[0], lastUse[i]+1
		body = append(body, s.text(r...))
	}
	return before, body
}
