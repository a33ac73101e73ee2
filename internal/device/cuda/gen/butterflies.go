//go:build linux

package main

import (
	"bytes"
	"fmt"

	"github.com/ferry/ferry/internal/device/formula"
)

// butterfliesHeader has the butterflies of Fourier transforms. Each works in place on the parts of its points, whose
// number chooses among the overloads.
func butterfliesHeader() []byte {
	out := bytes.NewBufferString(preamble)
	for _, d := range dialects {
		if d.typ == formula.Int64 {
			continue
		}
		for _, radix := range formula.ButterflyRadices {
			d.butterfly(out, "twiddled", radix, formula.Twiddled)
			d.butterfly(out, "scaled", radix, formula.Scaled)
		}
		d.butterfly(out, "mirrored", 2, formula.Mirrored)
	}
	return out.Bytes()
}

func (d dialect) butterfly(out *bytes.Buffer, name string, points int, apply formula.Butterfly) {
	var inputs []string
	input := func(list string, i int) formula.Value {
		inputs = append(inputs, fmt.Sprintf("%s[%d]", list, i))
		return formula.Input(d.typ, len(inputs)-1)
	}
	var x []formula.Phasor
	for j := range points {
		x = append(x, formula.Phasor{Re: input("x", 2*j), Im: input("x", 2*j+1)})
	}
	var results []formula.Value
	for _, y := range apply(x, func(i int) formula.Value { return input("factors", i) }) {
		results = append(results, y.Re, y.Im)
	}
	graph := formula.Compile(d.typ, results...)

	fmt.Fprintf(out, "\nINLINE void %sButterfly(%s (&x)[%d], const %[2]s* factors) {\n", name, d.name, 2*points)
	d.statements(out, graph, inputs)
	for i, id := range graph.Results {
		fmt.Fprintf(out, "  x[%d] = v%d;\n", i, id)
	}
	out.WriteString("}\n")
}
