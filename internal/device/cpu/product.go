package cpu

import (
	"math/bits"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// An axis maps an index to an offset through three nested counters, the last the
// fastest: the rows of a matrix, the pixels of a batch, or the taps of a filter.
type axis struct {
	size, step [3]int
	origin     int
}

func line(n, step int) axis { return axis{size: [3]int{1, 1, n}, step: [3]int{0, 0, step}} }

func (a axis) len() int     { return a.size[0] * a.size[1] * a.size[2] }
func (a axis) isLine() bool { return a == line(a.size[2], a.step[2]) }

func (a axis) offset(i int) int {
	outer := i / a.size[2]
	return a.origin + outer/a.size[1]*a.step[0] + outer%a.size[1]*a.step[1] + i%a.size[2]*a.step[2]
}

// offsets fills dst with the offsets of the indices from first on.
func (a axis) offsets(dst []int, first int) []int {
	if len(dst) == 0 {
		return dst // the axis may be empty too
	}
	outer, inner := first/a.size[2], first%a.size[2]
	for rest := dst; len(rest) > 0; outer, inner = outer+1, 0 {
		at := a.origin + outer/a.size[1]*a.step[0] + outer%a.size[1]*a.step[1] + inner*a.step[2]
		run := rest[:min(len(rest), a.size[2]-inner)]
		for i := range run {
			run[i] = at
			at += a.step[2]
		}
		rest = rest[len(run):]
	}
	return dst
}

// A product is a batch of matrix products c = a·b + bias, for matrix
// multiplication and for all three passes of convolution. Element (i, k) of a is at
// rows(i) + depth(k), (k, j) of b at k·bDepth + j·bCol, and (i, j) of c at cRows(i) + j.
type product[T kernel.Float] struct {
	a, b, c, bias      []T
	rows, depth, cRows axis
	cols, bDepth, bCol int
	batch              int
	// halves takes the place of b if widen is set, and is converted while it is packed.
	halves []uint16
	widen  func([]float32, []uint16)
	// member gives the offsets of one product of the batch.
	member func(i int) (a, b, c, bias int)
}

// A span is the indices from first up to end.
type span struct{ first, end int }

func (s span) len() int { return s.end - s.first }

func (s span) from(start int) span { return span{start + s.first, start + s.end} }

// part is the i-th of n nearly equal parts of [0, total), cut at multiples of unit.
func part(total, unit, i, n int) span {
	units := ceilDiv(total, unit)
	return span{i * units / n * unit, min(total, (i+1)*units/n*unit)}
}

// slices says into how many parts the depth is cut. Each element is otherwise one
// chain of multiply-adds, however the work is blocked. A small result with a long
// sum, such as a filter's gradient, would leave threads idle and gather rounding
// error. The count depends on shape alone.
func (p *product[T]) slices() int {
	const small, long, most = 64 << 10, 512, 64
	if p.batch*p.rows.len()*p.cols > small || p.depth.len() < 2*long {
		return 1
	}
	return min(most, 1<<(bits.Len(uint(p.depth.len()/long))-1))
}

func (p *product[T]) run() {
	m, n, depth := p.rows.len(), p.cols, p.depth.len()
	if m == 0 || n == 0 || p.batch == 0 {
		return
	}
	const worthAThread = 1 << 18 // multiply-adds
	k := kernel.For[T]()
	if worth := p.batch * m * max(n, k.Lanes) * max(depth, 8) / worthAThread; worth > 1 || p.slices() > 1 {
		shared := *p // so that a small product stays on the stack
		shared.share(k, worth)
		return
	}
	for member := range p.batch {
		one := p.one(member)
		one.block(k, span{0, m}, span{0, n}, span{0, depth})
	}
}

func (p *product[T]) one(member int) product[T] {
	one := *p
	a, b, c, bias := p.member(member)
	one.a, one.c, one.bias = p.a[a:], p.c[c:], p.bias[min(bias, len(p.bias)):]
	one.b, one.halves = p.b[min(b, len(p.b)):], p.halves[min(b, len(p.halves)):]
	return one
}

// share divides the work among at most worth threads.
func (p *product[T]) share(k *kernel.Set[T], worth int) {
	m, n, depth, slices := p.rows.len(), p.cols, p.depth.len(), p.slices()
	panel := k.Lanes * len(k.Tiles)
	var partial []T
	if slices > 1 {
		partial = borrow[T]((slices + 1) * p.batch * m * n)
		defer giveBack(partial)
	}

	// Cutting the rows packs b again, and cutting the columns reads a again.
	threads := parallel.Threads()
	if bits.OnesCount(uint(threads*p.batch)) > 1 { // smaller parts even out
		threads *= 4
	}
	wanted := min(threads, worth)
	rowParts, colParts := 1, 1
	for p.batch*slices*rowParts*colParts < wanted {
		if n/colParts >= 2*panel && 2*n/colParts >= m/rowParts {
			colParts *= 2
		} else if m/rowParts >= 2*kernel.TileRows {
			rowParts *= 2
		} else {
			break
		}
	}
	parts := rowParts * colParts
	tasks := p.batch * slices * parts
	parallel.Range(tasks, tasks/max(2*wanted-1, 1), func(from, to int) {
		for task := from; task < to; task++ {
			member, slice := task/parts/slices, task/parts%slices
			one := p.one(member)
			if slices > 1 {
				one.c, one.cRows = partial[(slice*p.batch+member)*m*n:], line(m, n)
			}
			if slice > 0 {
				one.bias = nil
			}
			one.block(k, part(m, kernel.TileRows, task%parts/colParts, rowParts),
				part(n, panel, task%colParts, colParts), part(depth, 1, slice, slices))
		}
	})
	if slices > 1 {
		p.gather(partial, slices)
	}
}

// gather adds up the slices' results, in the spare room behind them, and stores the sums.
func (p *product[T]) gather(partial []T, slices int) {
	m, n := p.rows.len(), p.cols
	total := partial[slices*p.batch*m*n:]
	floatFolder[T]().fold(total, partial, 1, slices, len(total))
	rows := p.cRows.offsets(borrow[int](m), 0)
	for member := range p.batch {
		_, _, c, _ := p.member(member)
		for i, row := range rows {
			copy(p.c[c+row:], total[(member*m+i)*n:][:n])
		}
	}
	giveBack(rows)
}
