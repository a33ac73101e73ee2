package main

// The butterflies of Fourier transforms are formulas, as kernel.Butterfly describes them. Unlike other loops they read
// and write several points of each slice, so a loop's operands are named by slice and point: xRe0, xRe1 and so on.

import (
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/device/formula"
)

const butterflyParameters = "(yRe, yIm, xRe, xIm, w []T, n, rows, yStep, xStep, wStep, yStride, xStride int)"

// butterflySlices are named by their side, x or y, and their part.
var butterflySlices = []string{"yRe", "yIm", "xRe", "xIm"}

// A butterfly is the loop of a kernel.Butterfly.
type butterfly struct {
	*loop
	points int
	// mirrored takes the second point back by a step in each row.
	mirrored bool
}

// pointOf splits the name of an operand.
func pointOf(operand string) (slice string, point int) {
	last := len(operand) - 1
	return operand[:last], int(operand[last] - '0')
}

func sideOf(slice string) string { return slice[:1] }

// emitButterflies writes all of them, and returns the statements that install them in a Set.
func emitButterflies(t formula.Type, emit func(stem string, b butterfly) string) string {
	var statements strings.Builder
	install := func(field, stem string, b butterfly, apply formula.Butterfly) {
		b.loop = routine{name: stem, body: func(l *loop) {
			var x []formula.Phasor
			for j := range b.points {
				x = append(x, formula.Phasor{Re: l.in(fmt.Sprint("xRe", j)), Im: l.in(fmt.Sprint("xIm", j))})
			}
			for k, y := range apply(x, l.term) {
				l.out(fmt.Sprint("yRe", k), y.Re)
				l.out(fmt.Sprint("yIm", k), y.Im)
			}
		}}.trace(t)
		fmt.Fprintf(&statements, "s.Butterflies.%s = %s\n", field, emit(stem, b))
	}
	for _, radix := range formula.ButterflyRadices {
		install(fmt.Sprintf("Twiddled[%d]", radix), fmt.Sprint("twiddled", radix), butterfly{points: radix},
			formula.Twiddled)
		install(fmt.Sprintf("Scaled[%d]", radix), fmt.Sprint("scaled", radix), butterfly{points: radix},
			formula.Scaled)
	}
	install("Mirrored", "mirrored", butterfly{points: 2, mirrored: true}, formula.Mirrored)
	return statements.String()
}
