package main

import (
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A sweep is the operands of an element-wise routine on amd64, whose tail is masked.
type sweep struct {
	target
	pointers map[string]reg.Register
	index    reg.Register
	tail     mask
}

func (l sweep) in(name string) vector     { return l.load(l.at(l.pointers[name], l.index), l.tail) }
func (l sweep) out(name string, v vector) { l.store(l.at(l.pointers[name], l.index), l.tail, v) }
func (l sweep) scalar(name string) vector { return l.broadcast(argument(asm.Param(name))) }

func (l sweep) term(name string, i int) vector {
	return l.broadcast(operand.Mem{Base: l.pointers[name], Disp: i * l.elem})
}

func (t target) elementwise(r routine) string {
	name := t.function(r.field, r.signature())
	names := strings.Fields(r.slices)
	l := sweep{target: t, pointers: map[string]reg.Register{}}
	for _, s := range names {
		l.pointers[s] = base(s)
	}
	if table, _, isTable := strings.Cut(r.extra, " *["); isTable {
		l.pointers[table] = word(asm.Param(table))
	}
	if !r.rows {
		l.run(word(asm.Param(names[0]).Len()), r.body)
		end()
		return name
	}
	rows := word(asm.Param("rows"))
	asm.Label("row")
	asm.DECQ(rows)
	asm.JS(label("done"))
	l.run(word(asm.Param("n")), r.body)
	for _, s := range names {
		asm.LEAQ(t.at(l.pointers[s], word(asm.Param(s+"Step"))), l.pointers[s])
	}
	asm.JMP(label("row"))
	asm.Label("done")
	end()
	return name
}

// run emits body for each whole vector of the n elements, and once more for the rest.
func (l sweep) run(n reg.Register, body func(loop)) {
	l.index = zeroed()
	whole := copied(n)
	asm.ANDQ(operand.I8(-l.lanes()), whole)
	asm.JZ(label("tail"))
	asm.Label("vector")
	body(loop{formula{l.target}, l})
	asm.ADDQ(imm(l.lanes()), l.index)
	asm.CMPQ(l.index, whole)
	asm.JB(label("vector"))
	asm.Label("tail")
	asm.SUBQ(whole, n)
	asm.JZ(label("finished"))
	l.tail = l.firstLanes(n, 0)
	body(loop{formula{l.target}, l})
	asm.Label("finished")
}
