//go:build linux

package main

import (
	"bytes"
	"fmt"
	"go/format"
	"math"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/device/formula"
	_ "github.com/ferry/ferry/internal/op" // defines the functions
)

// longestInlined is the most nodes of a function that is inlined, once for each element of a quad. Longer ones
// are called, which keeps the PTX short and the driver's compilation quick.
const longestInlined = 64

var operandNames = []string{"x", "y", "z", "w"}

// A dialect is how CUDA C spells the operations on one type. A template has the arguments as $a, $b and $c, and
// the immediate as $n. $bits and $number convert a number to its bit pattern and back.
type dialect struct {
	typ          formula.Type
	name         string
	bits, number string
	suffix       string // of a literal
	templates    map[formula.Op]string
}

// Floats use the intrinsics that round to nearest, since the compiler never contracts those to a multiply-add.
// Integers go through u64, whose overflow is defined.
var dialects = []dialect{
	{
		typ: formula.Float32, name: "float", bits: "__float_as_uint", number: "__uint_as_float", suffix: "f",
		templates: map[formula.Op]string{
			formula.OpAdd:    "__fadd_rn($a, $b)",
			formula.OpSub:    "__fsub_rn($a, $b)",
			formula.OpMul:    "__fmul_rn($a, $b)",
			formula.OpDiv:    "__fdiv_rn($a, $b)",
			formula.OpMulAdd: "__fmaf_rn($a, $b, $c)",
			formula.OpSqrt:   "__fsqrt_rn($a)",
		},
	},
	{
		typ: formula.Float64, name: "double", bits: "(u64)__double_as_longlong", number: "__longlong_as_double",
		templates: map[formula.Op]string{
			formula.OpAdd:    "__dadd_rn($a, $b)",
			formula.OpSub:    "__dsub_rn($a, $b)",
			formula.OpMul:    "__dmul_rn($a, $b)",
			formula.OpDiv:    "__ddiv_rn($a, $b)",
			formula.OpMulAdd: "__fma_rn($a, $b, $c)",
			formula.OpSqrt:   "__dsqrt_rn($a)",
		},
	},
	{
		typ: formula.Int64, name: "i64", number: "i64",
		templates: map[formula.Op]string{
			formula.OpAdd: "u64($a) + u64($b)",
			formula.OpSub: "u64($a) - u64($b)",
			formula.OpMul: "u64($a) * u64($b)",
			formula.OpNeg: "0 - u64($a)",
			formula.OpAbs: "$a < 0 ? 0 - u64($a) : u64($a)",
		},
	},
}

// commonTemplates serves wherever a dialect has no template of its own.
var commonTemplates = map[formula.Op]string{
	formula.OpAbs:   "fabs($a)",
	formula.OpNeg:   "-$a",
	formula.OpMax:   "$a > $b ? $a : $b",
	formula.OpMin:   "$a < $b ? $a : $b",
	formula.OpFloor: "floor($a)",
	formula.OpCeil:  "ceil($a)",
	formula.OpRound: "rint($a)",

	formula.OpAnd:        "$number($bits($a) & $bits($b))",
	formula.OpOr:         "$number($bits($a) | $bits($b))",
	formula.OpXor:        "$number($bits($a) ^ $bits($b))",
	formula.OpAddBits:    "$number($bits($a) + $bits($b))",
	formula.OpShiftLeft:  "$number($bits($a) << $n)",
	formula.OpShiftRight: "$number($bits($a) >> $n)",

	formula.OpEqual:        "$a == $b",
	formula.OpNotEqual:     "$a != $b",
	formula.OpLess:         "$a < $b",
	formula.OpNotLess:      "!($a < $b)",
	formula.OpLessEqual:    "$a <= $b",
	formula.OpNotLessEqual: "!($a <= $b)",
	formula.OpBoth:         "$a && $b",
	formula.OpEither:       "$a || $b",
	formula.OpSelect:       "$a ? $b : $c",
	formula.OpKeep:         "$a ? $b : 0",
}

const preamble = generated + "\n#pragma once\n#include \"common.cuh\"\n"

// each applies a function to the quads v[1] to v[4], gives the results to v[0], and returns.
const each = `
#define EACH(call)                                                            \
  _Pragma("unroll") for (int k = 0; k < quad; k++) {                          \
    [[maybe_unused]] auto x = v[1][k], y = v[2][k], z = v[3][k], w = v[4][k]; \
    v[0][k] = call;                                                           \
  }                                                                           \
  return
`

// functionsHeader has each function in each of its types, and for each type an evaluate. A function's number
// there is its place in formula.All.
func functionsHeader() []byte {
	out := bytes.NewBufferString(preamble + each)
	for _, d := range dialects {
		var cases strings.Builder
		for number, f := range formula.All() {
			if slices.Contains(f.Types(), d.typ) {
				d.function(out, f)
				operands := strings.Join(operandNames[:f.Arity()], ", ")
				fmt.Fprintf(&cases, "    case %d: EACH(apply%s(%s));\n", number, f.Name(), operands)
			}
		}
		fmt.Fprintf(out, "\nINLINE void evaluate(i64 number, %s (&v)[mapOperands][quad]) {\n", d.name)
		fmt.Fprintf(out, "  switch (number) {\n%s  }\n  __trap();\n}\n", &cases)
	}
	return out.Bytes()
}

// functionsTable is the Go source that gives each function its number.
func functionsTable() []byte {
	out := bytes.NewBufferString(generated)
	out.WriteString("\npackage cuda\n\nimport \"github.com/ferry/ferry/internal/device/formula\"\n")
	out.WriteString("\nvar functions = formula.NewTable(map[string]function{\n")
	for number, f := range formula.All() {
		fmt.Fprintf(out, "%q: {%d, %t},\n", f.Name(), number, slices.Contains(f.Types(), formula.Int64))
	}
	out.WriteString("})\n")
	source, err := format.Source(out.Bytes())
	must(err)
	return source
}

func (d dialect) function(out *bytes.Buffer, f *formula.Function) {
	graph := f.Graph(d.typ)
	linkage := "INLINE"
	if len(graph.Nodes) > longestInlined {
		linkage = "OUTLINED"
	}
	parameters := d.name + " " + strings.Join(operandNames[:f.Arity()], ", "+d.name+" ")
	fmt.Fprintf(out, "\n%s %s apply%s(%s) {\n", linkage, d.name, f.Name(), parameters)
	d.statements(out, graph, operandNames)
	fmt.Fprintf(out, "  return v%d;\n}\n", graph.Results[0])
}

// statements gives node i of a graph the variable vi.
func (d dialect) statements(out *bytes.Buffer, graph *formula.Graph, inputs []string) {
	var branches []int // the open OpIfs, each of whose variables collects the result
	line := func(format string, args ...any) {
		fmt.Fprintf(out, strings.Repeat("  ", 1+len(branches))+format+"\n", args...)
	}
	for id, node := range graph.Nodes {
		switch {
		case node.Op == formula.OpIf:
			line("%s v%d = v%d;", d.name, id, node.Args[1])
			line("if (v%d) {", node.Args[0])
			branches = append(branches, id)
		case node.Op == formula.OpEndIf:
			result := branches[len(branches)-1]
			line("v%d = v%d;", result, node.Args[1])
			branches = branches[:len(branches)-1]
			line("}")
			line("%s v%d = v%d;", d.name, id, result)
		case node.Op == formula.OpInput:
			line("%s v%d = %s;", d.name, id, inputs[node.Immediate])
		case node.Op.IsMask():
			line("bool v%d = %s;", id, d.expression(node))
		default:
			line("%s v%d = %s;", d.name, id, d.expression(node))
		}
	}
}

func (d dialect) expression(node formula.Node) string {
	if node.Op == formula.OpConst {
		return d.constant(node.Immediate)
	}
	template, own := d.templates[node.Op]
	if !own {
		template = commonTemplates[node.Op]
	}
	words := []string{"$number", d.number, "$bits", d.bits, "$n", fmt.Sprint(node.Immediate)}
	for i, arg := range node.Args {
		words = append(words, "$"+"abc"[i:i+1], fmt.Sprint("v", arg))
	}
	return strings.NewReplacer(words...).Replace(template)
}

// constant is a hexadecimal literal for zero and for a float in the usual range, and else a bit pattern.
func (d dialect) constant(bits uint64) string {
	c := d.typ.Float(bits)
	usual := bits == 0 || math.Abs(c) > 1e-30 && math.Abs(c) < 1e30
	if d.typ == formula.Int64 || !usual {
		return fmt.Sprintf("%s(%#x)", d.number, bits)
	}
	return fmt.Sprintf("%x%s", c, d.suffix)
}
