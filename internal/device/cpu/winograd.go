package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// Winograd's F(2×2, 3×3) gets a tile of four outputs from 16 products in place of 36. The 16 terms of all the
// tiles are 16 matrix products. A band is one row of tiles of one image, and a few bands at a time stay in the cache.
type winograd[T kernel.Float] struct {
	correlation
	x                     image[T]
	in, out, across, down int
	bands, bandsInCache   int
}

// suitsWinograd leaves out the shapes whose transforms would cost more than they save.
func (c correlation) suitsWinograd() bool {
	groups, out, in, h, w := c.sizes()
	return groups == 1 && h == 3 && w == 3 && min(in, out) >= 16 && min(c.to.Shape[2], c.to.Shape[3]) >= 4 && c.to.Len()/out >= 1024
}

func newWinograd[T kernel.Float](c correlation) *winograd[T] {
	w := &winograd[T]{correlation: c, x: imageOf(input[T](c.from.ChannelsLast()), c.from), down: ceilDiv(c.to.Shape[2], 2), across: ceilDiv(c.to.Shape[3], 2)}
	_, w.out, w.in, _, _ = c.sizes()
	tiles := 48
	if w.in*w.out > 8<<10 { // the filter itself has to be fetched for each block
		tiles = 96
	}
	w.bands, w.bandsInCache = c.to.Shape[0]*w.down, max(1, tiles/w.across)
	return w
}

// filterTerms is the 16×9 matrix that takes a filter to its terms.
func filterTerms[T kernel.Float](flipped bool) matrix[T] {
	g, terms := [4][3]T{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}, make([]T, 16*9)
	for i := range terms {
		term, tap := i/9, i%9
		if flipped {
			tap = 8 - tap
		}
		terms[i] = g[term/4][tap/3] * g[term%4][tap%3]
	}
	return matrix[T]{terms, 9, 1}
}

// combineRows computes the rows of c as combinations of the rows of b.
func combineRows[T kernel.Float](c []T, a matrix[T], b []T, rows, depth int) {
	n := len(b) / depth
	p := product[T]{
		a: a.data, b: b, c: c, rows: line(rows, a.rowStep), depth: line(depth, a.colStep), cRows: line(rows, n),
		cols: n, bDepth: n, bCol: 1, batch: 1, member: func(int) (_, _, _, _ int) { return },
	}
	p.run()
}

// A quad is the four terms along one axis.
type quad[T kernel.Float] [4][]T

func borrowQuad[T kernel.Float](n int) (q quad[T], all []T) {
	const slack = 16 // a row may be read in whole vectors, and the parts stay out of each other's cache sets
	n = ceilDiv(n, slack)*slack + slack
	all = borrow[T](4 * n)
	return quad[T]{all[:n], all[n : 2*n], all[2*n : 3*n], all[3*n:]}, all
}

// A spreader turns bands of the input into terms, first down and then across. It treats a block of bands as one long
// row, which has a tile of no use at the end of each band.
type spreader[T kernel.Float] struct {
	*winograd[T]
	*kernel.Set[T]
	rows, terms quad[T]
	zeros       []T
	// tiles has the offsets of the real ones in terms.
	tiles []int
	close func()
}

func (w *winograd[T]) spreader() spreader[T] {
	stride := (w.across + 1) * w.in
	rows, rowRoom := borrowQuad[T](w.bandsInCache * 2 * stride)
	terms, termRoom := borrowQuad[T](w.bandsInCache * stride)
	zeros := borrow[T](max(w.x.rowStep, 2*w.across*w.out))
	clear(zeros)
	clear(rowRoom) // its borders are the padding
	tiles := axis{size: [3]int{1, w.bandsInCache, w.across}, step: [3]int{0, stride, w.in}}
	return spreader[T]{w, kernel.For[T](), rows, terms, zeros, tiles.offsets(make([]int, tiles.len()), 0), func() {
		giveBack(rowRoom)
		giveBack(termRoom)
		giveBack(zeros)
	}}
}

// row is one of the image that a band belongs to, counted from the band's own first, or otherwise if there is none.
func (w *winograd[T]) row(m image[T], band, row int, otherwise []T) []T {
	if at := (band%w.down*2 + row) * m.rowStep; at >= 0 && at < m.imageStep {
		return m.data[band/w.down*m.imageStep+at:]
	}
	return otherwise
}

func (s spreader[T]) spreadDown(bands span) {
	for i := range bands.len() {
		at, r := (i*2*(s.across+1)+s.padding[1])*s.in, s.rows
		row := func(n int) []T { return s.row(s.x, bands.first+i, n-s.padding[0], s.zeros) }
		s.WinogradInput(r[0][at:], r[1][at:], r[2][at:], r[3][at:], row(0), row(1), row(2), row(3), s.x.rowStep, 1, 0, 0, 0, 0, 0, 0, 0, 0)
	}
}

func (s spreader[T]) spreadAcross(bands span, term int) {
	t, r, c := s.terms, s.rows[term], s.in
	s.WinogradInput(t[0], t[1], t[2], t[3], r, r[c:], r[2*c:], r[3*c:], c, bands.len()*(s.across+1)-1, c, c, c, c, 2*c, 2*c, 2*c, 2*c)
}

// packedFilter has the panels of each term in turn, as pack leaves them.
func (w *winograd[T]) packedFilter(k *kernel.Set[T]) (packed []T, each int) {
	taps, terms := input[T](w.filter.Permute(0, 3, 4, 2, 1)), borrow[T](16*w.in*w.out)
	defer taps.close()
	combineRows(terms, filterTerms[T](w.flipped), taps.data, 16, 9)
	if each = w.in * ceilDiv(w.out, k.Lanes) * k.Lanes; w.out%k.Lanes == 0 && w.out <= k.Lanes*len(k.Tiles) {
		return terms, each
	}
	defer giveBack(terms)
	packed = borrow[T](16 * each)
	parallel.Range(16, grain/each, func(from, to int) {
		for i := from; i < to; i++ {
			(&product[T]{b: terms, bDepth: w.out, bCol: 1}).pack(k, packed[i*each:], i*w.in*w.out, w.in, w.out)
		}
	})
	return packed, each
}

func winogradForward[T kernel.Float](c correlation) {
	w, k := newWinograd[T](c), kernel.For[T]()
	y, bias, o, panel := imageOf(output[T](c.to.ChannelsLast()), c.to), input[T](c.bias), w.out, k.Lanes*len(k.Tiles)
	defer w.x.close()
	defer y.close()
	defer bias.close()
	filter, each := w.packedFilter(k)
	defer giveBack(filter)
	most := w.bandsInCache * w.across
	cRows, aCols := line(most, o).offsets(make([]int, most), 0), line(w.in, 1).offsets(make([]int, w.in), 0)
	parallel.Range(w.bands, max(w.bandsInCache, w.bands/(2*parallel.Threads())), func(from, to int) {
		s := w.spreader()
		defer s.close()
		products, productRoom := borrowQuad[T](most * o)
		defer giveBack(productRoom)
		rows, rowRoom := borrowQuad[T](most * 2 * o)
		defer giveBack(rowRoom)
		for block, blocks := 0, ceilDiv(to-from, w.bandsInCache); block < blocks; block++ {
			bands := part(to-from, 1, block, blocks).from(from)
			tiles, soon := bands.len()*w.across, lookahead[T]{1: w.next(w.x, bands)}
			s.spreadDown(bands)
			for i, r := range rows {
				s.spreadAcross(bands, i)
				for j := range products {
					for col := 0; col < o; col += panel {
						width, at := min(panel, o-col), (4*i+j)*each+col*w.in
						vectors := ceilDiv(width, k.Lanes)
						var added []T
						if i == 1 && j == 1 && c.bias != nil { // this term is added to all four outputs
							added = bias.data[col:]
						}
						if next := filter[at+vectors*k.Lanes*w.in:]; len(filter) > 64<<10 {
							soon[0] = next[:min(len(next), panel*w.in)]
						}
						k.Tiles[vectors-1](products[j][col:], cRows[:tiles], s.terms[j], s.tiles[:tiles], aCols,
							filter[at:], vectors*k.Lanes, width, added, soon.take(tiles, w.in), false)
					}
				}
				k.WinogradOutput(r, r[o:], products[0], products[1], products[2], products[3], o, tiles, 2*o, 2*o, o, o, o, o)
			}
			for i := range bands.len() {
				at, band := i*w.across*2*o, bands.first+i
				k.WinogradOutput(w.row(y, band, 0, nil), w.row(y, band, 1, productRoom), rows[0][at:], rows[1][at:], rows[2][at:], rows[3][at:], y.rowStep, 1, 0, 0, 0, 0, 0, 0)
			}
		}
	})
}

// next is roughly the part of an image that the block after this one reads.
func (w *winograd[T]) next(m image[T], bands span) []T {
	rest := w.row(m, min(bands.end, w.bands-1), 0, nil)
	return rest[:min(len(rest), (2*bands.len()+2)*m.rowStep)]
}

// winogradWeightGradient adds up the terms over slices of the bands, whose number depends on shape alone.
func winogradWeightGradient[T kernel.Float](c correlation, dw *device.View) {
	w, k := newWinograd[T](c), kernel.For[T]()
	dy, o, panel := imageOf(input[T](c.to.ChannelsLast()), c.to), w.out, k.Lanes*len(k.Tiles)
	defer w.x.close()
	defer dy.close()
	each, most := w.in*o, w.bandsInCache*w.across
	slices := min(w.bands, max(4, min(64, w.bands*w.across/1024, 256<<10/each)))
	sums := borrow[T]((slices + 1) * 16 * each)
	defer giveBack(sums)
	cRows, aRows := line(w.in, o).offsets(make([]int, w.in), 0), line(w.in, 1).offsets(make([]int, w.in), 0)
	parallel.Range(4*slices, max(1, 4*slices/(2*parallel.Threads())), func(from, to int) {
		s := w.spreader()
		defer s.close()
		terms, termRoom := borrowQuad[T](most * o)
		defer giveBack(termRoom)
		rows, rowRoom := borrowQuad[T](most * 2 * o)
		defer giveBack(rowRoom)
		clear(rowRoom) // an odd width leaves a column unwritten
		for slice := from / 4; slice*4 < to; slice++ {
			all := part(w.bands, 1, slice, slices)
			for block, blocks := 0, ceilDiv(all.len(), w.bandsInCache); block < blocks; block++ {
				bands := part(all.len(), 1, block, blocks).from(all.first)
				tiles, soon := bands.len()*w.across, lookahead[T]{w.next(w.x, bands), w.next(dy, bands)}
				s.spreadDown(bands)
				for i := range bands.len() {
					at, band := i*w.across*2*o, bands.first+i
					k.WinogradGradient(rows[0][at:], rows[1][at:], rows[2][at:], rows[3][at:], w.row(dy, band, 0, nil), w.row(dy, band, 1, s.zeros), dy.rowStep, 1, 0, 0, 0, 0, 0, 0)
				}
				for task := max(from, 4*slice); task < min(to, 4*slice+4); task++ {
					r := rows[task%4]
					s.spreadAcross(bands, task%4)
					k.WinogradGradient(terms[0], terms[1], terms[2], terms[3], r, r[o:], o, tiles, o, o, o, o, 2*o, 2*o)
					for j := range terms {
						for col := 0; col < o; col += panel {
							width := min(panel, o-col)
							k.Tiles[(width-1)/k.Lanes](sums[(4*task+j)*each+col:], cRows, s.terms[j], aRows, s.tiles[:tiles],
								terms[j][col:], o, width, nil, soon.take(w.in, tiles), block > 0)
						}
					}
				}
			}
		}
	})
	total, taps := sums[slices*16*each:], output[T](dw.Permute(2, 3, 1, 0))
	defer taps.close()
	floatFolder[T]().fold(total, sums, 1, slices, len(total))
	combineRows(taps.data, filterTerms[T](false).turned(), total, 9, 16)
}
