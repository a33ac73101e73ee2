package cpu

import (
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
)

// Winograd's F(2×2, 3×3) gets a tile of 2×2 outputs from 16 products in place of 36. The tile's 4×4 inputs and the
// filter are each transformed into 16 terms, which are multiplied in pairs, and the products are transformed into the
// outputs. Summed over the channels and taken over many tiles, each of the 16 is a matrix product.
//
// A transform of a square is the same transform of four values down and then across. Term 4·i + j is the i-th down and
// the j-th across. Images are channels-last, so "down" combines whole rows, and "across" runs of channels.
//
// A band is one row of tiles of one plane. A block of bands goes through all the steps while it is in the cache, and
// only the four terms with one i exist at any time.
//
// In a volume only the planes are transformed, and the products sum over the filter's depth as well as the channels.
// Bands are counted through the depth first, so that the neighbours in a block share the terms of their inputs.

// A winograd is the plan for one convolution.
type winograd[T kernel.Float] struct {
	order.Correlation
	*kernel.Set[T]
	x       volume[T]
	in, out int // channels
	// across and down count the tiles of a plane, and planes those of a sample of the result.
	across, down, planes int
	// bands counts those of all samples, and blockBands the most in a block.
	bands, blockBands int
}

// newWinograd opens the input, which the caller must close.
func newWinograd[T kernel.Float](c order.Correlation) *winograd[T] {
	w := &winograd[T]{
		Correlation: c,
		Set:         kernel.For[T](),
		x:           openVolume[T](c.From, false),
		down:        ceilDiv(c.To.Shape[3], 2),
		across:      ceilDiv(c.To.Shape[4], 2),
		planes:      c.To.Shape[2],
	}
	_, w.out, w.in, _, _ = c.Sizes()
	blockTiles := 48
	if w.Depth()*w.in*w.out > 8<<10 { // the filter itself has to be fetched for each block
		blockTiles = 96
	}
	w.bands = c.To.Shape[0] * w.down * w.planes
	w.blockBands = max(1, blockTiles/w.across, 3*(w.Depth()-1))
	return w
}

// blockTiles is the most tiles in a block.
func (w *winograd[T]) blockTiles() int { return w.blockBands * w.across }

// bandStep is the distance between the bands of one of the input's terms.
func (w *winograd[T]) bandStep() int { return (w.across + 1) * w.in }

// inputChannels runs over what one product of a tile's term sums, from the tile's first input on.
func (w *winograd[T]) inputChannels() axis {
	a := axis{size: [3]int{1, w.Depth(), w.in}, step: [3]int{0, w.bandStep(), 1}}
	if w.Flipped {
		a.origin = (w.Depth() - 1) * w.bandStep()
		a.step[1] = -w.bandStep()
	}
	return a
}

// place returns a band's sample, and its plane and first row.
func (w *winograd[T]) place(band int) (sample, plane, row int) {
	stack := band / w.planes
	return stack / w.down, band % w.planes, stack % w.down * 2
}

// rowOr returns the data from a row on, or otherwise if that row is outside.
func (v *volume[T]) rowOr(sample, plane, row int, otherwise []T) []T {
	if !v.hasRow(plane, row) {
		return otherwise
	}
	return v.data[sample*v.sampleStep+plane*v.steps[0]+row*v.steps[1]:]
}

// next is roughly the part of an image that the block after this one reads. That of a volume is not in one piece.
func (w *winograd[T]) next(m *volume[T], bands span) []T {
	if w.planes > 1 {
		return nil
	}
	sample, plane, row := w.place(min(bands.end, w.bands-1))
	rest := m.rowOr(sample, plane, row, nil)
	return rest[:min(len(rest), (2*bands.len()+2)*m.steps[1])]
}

func filterTransform[T kernel.Float](flipped bool) matrix[T] {
	return matrix[T]{order.WinogradFilterTransform[T](flipped), 9, 1}
}

// combineRows computes the rows of c as combinations of the rows of b.
func combineRows[T kernel.Float](c []T, a matrix[T], b []T, rows, depth int) {
	n := len(b) / depth
	p := product[T]{
		a: a.data, rows: line(rows, a.rowStep), depth: line(depth, a.colStep),
		b: b, cols: n, bDepth: n, bCol: 1,
		c: c, cRows: line(rows, n),
		batch: 1, member: func(int) offsets { return offsets{} },
	}
	p.run()
}

// A quad is four values or terms along one axis.
type quad[T kernel.Float] [4][]T

// borrowQuad returns four parts of n elements, and all of them for giveBack.
func borrowQuad[T kernel.Float](n int) (q quad[T], all []T) {
	const slack = 16 // a row may be read in whole vectors, and the parts stay out of each other's cache sets
	n = roundUp(n, slack) + slack
	all = borrow[T](4 * n)
	return quad[T]{all[:n], all[n : 2*n], all[2*n : 3*n], all[3*n:]}, all
}

func (q *quad[T]) from(at int) *quad[T] { return &quad[T]{q[0][at:], q[1][at:], q[2][at:], q[3][at:]} }

// A repetition applies a transform to count runs of n elements, a step apart in each operand.
type repetition struct{ n, count, dstStep, srcStep int }

func once(n int) repetition { return repetition{n: n, count: 1} }

// transformInput takes four inputs to four terms.
func (w *winograd[T]) transformInput(dst, src *quad[T], r repetition) {
	d, s := r.dstStep, r.srcStep
	w.WinogradInput(dst[0], dst[1], dst[2], dst[3], src[0], src[1], src[2], src[3],
		r.n, r.count, d, d, d, d, s, s, s, s)
}

// transformOutput takes four products to two outputs.
func (w *winograd[T]) transformOutput(first, second []T, src *quad[T], r repetition) {
	d, s := r.dstStep, r.srcStep
	w.WinogradOutput(first, second, src[0], src[1], src[2], src[3], r.n, r.count, d, d, s, s, s, s)
}

// transformGradient is the transpose of transformOutput.
func (w *winograd[T]) transformGradient(dst *quad[T], first, second []T, r repetition) {
	d, s := r.dstStep, r.srcStep
	w.WinogradGradient(dst[0], dst[1], dst[2], dst[3], first, second, r.n, r.count, d, d, d, d, s, s)
}

// An inputTerms is one thread's terms of a block of the input. It treats the block as one long row, which has a tile
// of no use at the end of each band.
type inputTerms[T kernel.Float] struct {
	*winograd[T]
	// rows are transformed down, and terms are one of those transformed across.
	rows, terms quad[T]
	// zeros stand for a row outside an image.
	zeros []T
	// tiles has the offsets in terms of the first inputs of the block's tiles.
	tiles []int
	// inputBands counts the bands in rows.
	inputBands        int
	allRows, allTerms []T
}

// open borrows the memory. If it panics, close still gives back what it had.
func (t *inputTerms[T]) open() {
	// A band shares no inputs with the one before, if it is the first of the block or of the depth.
	fresh := 1 + ceilDiv(t.blockBands-1, t.planes)
	elements := (t.blockBands + fresh*(t.Depth()-1)) * t.bandStep()
	t.rows, t.allRows = borrowQuad[T](2 * elements)
	clear(t.allRows) // its borders are the padding
	t.terms, t.allTerms = borrowQuad[T](elements)
	t.zeros = borrow[T](max(t.x.steps[1], 2*t.across*t.out))
	clear(t.zeros)
	t.tiles = borrow[int](t.blockTiles())
}

func (t *inputTerms[T]) close() {
	giveBack(t.allRows)
	giveBack(t.allTerms)
	giveBack(t.zeros)
	giveBack(t.tiles)
}

// transformDown starts on a block, and returns its tiles.
func (t *inputTerms[T]) transformDown(bands span) (tiles []int) {
	depth := t.Depth()
	t.inputBands = 0
	for i := range bands.len() {
		sample, plane, top := t.place(bands.first + i)
		shared := depth - 1
		if i == 0 || plane == 0 {
			shared = 0
		}
		for tap := shared; tap < depth; tap++ {
			var rows quad[T]
			for r := range rows {
				rows[r] = t.x.rowOr(sample, plane+tap-t.Padding[0], top+r-t.Padding[1], t.zeros)
			}
			at := t.inputBands*2*t.bandStep() + t.Padding[2]*t.in
			t.transformInput(t.rows.from(at), &rows, once(t.x.steps[1]))
			t.inputBands++
		}
		first := (t.inputBands - depth) * t.bandStep()
		for j := range t.across {
			t.tiles[i*t.across+j] = first + j*t.in
		}
	}
	return t.tiles[:bands.len()*t.across]
}

// transformAcross makes the terms 4·i to 4·i + 3.
func (t *inputTerms[T]) transformAcross(i int) {
	row, c := t.rows[i], t.in
	pixels := quad[T]{row, row[c:], row[2*c:], row[3*c:]}
	tiles := t.inputBands*(t.across+1) - 1
	t.transformInput(&t.terms, &pixels, repetition{n: c, count: tiles, dstStep: c, srcStep: 2 * c})
}
