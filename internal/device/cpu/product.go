package cpu

import (
	"math/bits"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// Matrix multiplication and all three passes of a convolution are one kind of product, whose left operand and result
// are addressed through tables of offsets. This file divides a product among threads, and block.go computes a part.
//
// An element of the result is one chain of multiply-adds, so the rows and columns may be cut anywhere. Only cutting the
// depth changes the rounding, so the number of its slices depends on shape alone.

// A product is a batch of matrix products c = a·b + bias. Element (i, k) of a is at
// rows(i) + depth(k), (k, j) of b at k·bDepth + j·bCol, and (i, j) of c at cRows(i) + j.
type product[T kernel.Float] struct {
	a, b, c, bias      []T
	rows, depth, cRows axis
	cols, bDepth, bCol int
	batch              int
	// halves takes the place of b if widen is set, and is converted while it is packed.
	halves  []uint16
	widen   func([]float32, []uint16)
	storage kernel.Storage
	// member locates one product of the batch.
	member func(i int) offsets
}

// offsets are where one product's operands start.
type offsets struct{ a, b, c, bias int }

// panelWidth is the most columns that a tile computes at once.
func panelWidth[T kernel.Float](k *kernel.Set[T]) int { return k.Lanes * len(k.Tiles) }

func (p *product[T]) slices() int { return order.Slices(p.batch, p.rows.len(), p.cols, p.depth.len()) }

const worthAThread = 1 << 18 // multiply-adds

func (p *product[T]) run() {
	m, n, depth := p.rows.len(), p.cols, p.depth.len()
	if m == 0 || n == 0 || p.batch == 0 {
		return
	}
	k := kernel.For[T]()
	usefulThreads := p.batch * max(m, kernel.ThinRows) * max(n, k.Lanes) * max(depth, 8) / worthAThread
	if usefulThreads > 1 || p.slices() > 1 {
		shared := *p // so that a small product stays on the stack
		shared.runParallel(k, usefulThreads)
		return
	}
	for member := range p.batch {
		one := p.one(member)
		one.block(k, span{0, m}, span{0, n}, span{0, depth})
	}
}

// one is a member of the batch. Its absent operands stay empty.
func (p *product[T]) one(member int) product[T] {
	one := *p
	at := p.member(member)
	one.a = p.a[at.a:]
	one.b = p.b[min(at.b, len(p.b)):]
	one.halves = p.halves[min(at.b, len(p.halves)):]
	one.c = p.c[at.c:]
	one.bias = p.bias[min(at.bias, len(p.bias)):]
	return one
}

func (p *product[T]) runParallel(k *kernel.Set[T], usefulThreads int) {
	m, n, depth := p.rows.len(), p.cols, p.depth.len()
	slices := p.slices()
	// partial is [slices + 1, batch, m, n]: the result of each slice, and their sum.
	var partial []T
	if slices > 1 {
		partial = borrow[T]((slices + 1) * p.batch * m * n)
		defer giveBack(partial)
	}

	wanted := parallel.Threads()
	if bits.OnesCount(uint(wanted*p.batch)) > 1 { // halving cannot match these threads, and smaller parts even out
		wanted *= 4
	}
	wanted = min(wanted, usefulThreads)
	panel := panelWidth(k)
	rowParts, colParts := p.grid(ceilDiv(wanted, p.batch*slices), panel)
	parts := rowParts * colParts
	const cacheLine = 64 // bytes, and whole vectors on every path; whole panels would make uneven parts
	columnUnit := min(panel, cacheLine/sizeOf[T]())
	tasks := p.batch * slices * parts
	parallel.Range(tasks, tasks/max(2*wanted-1, 1), func(from, to int) {
		for task := from; task < to; task++ {
			member, slice, part := task/parts/slices, task/parts%slices, task%parts
			one := p.one(member)
			if slices > 1 {
				one.c = partial[(slice*p.batch+member)*m*n:]
				one.cRows = line(m, n)
			}
			if slice > 0 {
				one.bias = nil
			}
			rows := span{0, m}.alignedPart(part/colParts, rowParts, kernel.TileRows)
			cols := span{0, n}.alignedPart(part%colParts, colParts, columnUnit)
			one.block(k, rows, cols, span{0, depth}.part(slice, slices))
		}
	})
	if slices > 1 {
		p.addSlices(partial, slices)
	}
}

// grid halves the result until it has the wanted number of parts, or those would be less than a tile.
// Cutting the rows packs b again, and cutting the columns reads a again.
func (p *product[T]) grid(wanted, panel int) (rowParts, colParts int) {
	m, n := p.rows.len(), p.cols
	rowParts, colParts = 1, 1
	for rowParts*colParts < wanted {
		switch {
		case n/colParts >= 2*panel && 2*n/colParts >= m/rowParts:
			colParts *= 2
		case m/rowParts >= 2*kernel.TileRows:
			rowParts *= 2
		default:
			return rowParts, colParts
		}
	}
	return rowParts, colParts
}

// addSlices adds up the slices' results, in the space behind them, and stores the sums.
func (p *product[T]) addSlices(partial []T, slices int) {
	m, n := p.rows.len(), p.cols
	total := partial[slices*p.batch*m*n:]
	floatFolder[T]().fold(total, partial, 1, slices, len(total))
	rows := p.cRows.offsets(borrow[int](m), 0)
	defer giveBack(rows)
	for member := range p.batch {
		c := p.c[p.member(member).c:]
		for i, row := range rows {
			copy(c[row:], total[(member*m+i)*n:][:n])
		}
	}
}
