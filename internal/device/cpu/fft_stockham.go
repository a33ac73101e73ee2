package cpu

// Stockham's form of Cooley and Tukey's transform goes back and forth between two buffers, and leaves its result in
// order. Each pass has a radix r. With l the product of the earlier radices and m = n/(l·r), it computes
//
//	y[(g·r + k)·l + q] = Σⱼ x[(j·m + g)·l + q] · exp(-2πi·k(j·m + g)/(r·m))    for g < m, k < r and q < l.
//
// The buffers hold a panel of lines side by side, as [2, n, lines]. The factors depend neither on q nor on the line, so
// each g is one butterfly on l·lines columns. A radix that has no butterfly takes a real matrix of 2r by 2r, with the
// twiddles in it, which the register tile applies.

import (
	"sync"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
)

type stockham[T kernel.Float] struct {
	n      int
	passes []stockhamPass[T]
	// mirrorFactors are for real lines of twice the length, forward and inverse.
	mirrorFactors func() [2][]T
}

type stockhamPass[T kernel.Float] struct {
	radix, groups int
	// A pass has either twiddles or matrices, with a table of the offsets of their rows and one of their columns.
	twiddles, matrices []T
	aRows, aCols       []int
}

func newStockham[T kernel.Float](n int) *stockham[T] {
	s := &stockham[T]{n: n, mirrorFactors: sync.OnceValue(func() [2][]T { return order.MirrorFactors[T](2 * n) })}
	for _, pass := range order.FourierPasses(n) {
		own := stockhamPass[T]{radix: pass.Radix, groups: pass.Groups}
		if side := 2 * pass.Radix; pass.ByMatrices {
			own.matrices = order.PassFactors[T](pass)
			own.aRows, own.aCols = line(side, side).table(), line(side, 1).table()
		} else {
			own.twiddles = order.PassFactors[T](pass)
		}
		s.passes = append(s.passes, own)
	}
	return s
}

// elements is about how many the tables have.
func (s *stockham[T]) elements() int {
	count := 3 * s.n
	for _, pass := range s.passes {
		count += len(pass.twiddles) + len(pass.matrices)
	}
	return count
}

func (s *stockham[T]) Rows(dst, src planes[T], count int, scale T) {
	s.transform(inRows(dst, s.n), inRows(src, s.n), 1, count, scale)
}

// columns transforms the middle axis of [blocks, n, count].
func (s *stockham[T]) columns(dst, src planes[T], blocks, count int, scale T) {
	s.transform(inColumns(dst, s.n, count), inColumns(src, s.n, count), blocks, count, scale)
}

// transform takes blocks that follow each other, of count lines each.
func (s *stockham[T]) transform(dst, src lineSet[T], blocks, count int, scale T) {
	s.eachPanel(dst, src, blocks, count, func(p *fftPanel[T], dst, src lineSet[T]) {
		p.store(dst, p.transform(p.placeIn(dst), p.load(src), scale))
	})
}

// transform runs the passes. It returns where the result is: in dst, if that is given and the last pass can write
// there, and otherwise in a buffer.
func (p *fftPanel[T]) transform(dst, x points[T], scale T) points[T] {
	for i := range p.passes {
		pass := &p.passes[i]
		radix, groups := pass.radix, pass.groups
		repeats := p.n / (radix * groups)
		y := p.nextBuffer()
		switch {
		case pass.matrices != nil:
			p.multiply(pass, y, x)
			if groups == 1 && scale != 1 {
				both := y.planes[0][:2*p.n*p.lines]
				p.ScaleShift(both, both, scale, 0)
			}
		case groups == 1:
			if dst.isGiven() {
				y = dst
			}
			n, rows := p.lines, repeats
			if x.step == p.lines && y.step == p.lines {
				n, rows = n*rows, 1
			}
			p.factors[0] = scale
			p.Butterflies.Scaled[radix](
				y.planes[0], y.planes[1], x.planes[0], x.planes[1], p.factors[:],
				n, rows, y.step, x.step, 0, repeats*y.step, repeats*x.step)
		default: // only the first pass, which has one repeat, may find gaps between the points
			p.Butterflies.Twiddled[radix](
				y.planes[0], y.planes[1], x.planes[0], x.planes[1], pass.twiddles,
				repeats*p.lines, groups, radix*repeats*y.step, repeats*x.step, 2*(radix-1),
				repeats*y.step, groups*repeats*x.step)
		}
		x = y
	}
	return x
}

// multiply is a pass by matrices. y is a buffer, and x is one too unless this is the first pass.
func (p *fftPanel[T]) multiply(pass *stockhamPass[T], y, x points[T]) {
	planeSize := p.n * p.lines
	input := x.planes[0]
	if pass == &p.passes[0] { // the tile needs one step between all its inputs
		input = borrow[T](2*planeSize + p.Lanes)
		defer giveBack(input)
		for part, plane := range x.planes {
			p.CopyMatrix(input[part*planeSize:], plane, p.lines, p.n, p.lines, x.step)
		}
	}
	radix := pass.radix
	columns := planeSize / (radix * pass.groups)
	outputs := axis{size: [3]int{1, 2, radix}, step: [3]int{0, planeSize, columns}}
	cRows := outputs.offsets(p.offsets[:2*radix], 0)

	tileWidth := panelWidth(p.Set)
	for g := range pass.groups {
		matrix := pass.matrices[g*4*radix*radix:]
		for col := 0; col < columns; col += tileWidth {
			width := min(tileWidth, columns-col)
			p.Tiles[(width-1)/p.Lanes](
				y.planes[0][g*radix*columns+col:], cRows,
				matrix, pass.aRows, pass.aCols,
				input[g*columns+col:], pass.groups*columns, width,
				nil, nil, false)
		}
	}
}
