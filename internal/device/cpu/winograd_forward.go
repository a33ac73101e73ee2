package cpu

import (
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A forwardWinograd is what the threads share in the forward pass, or in that of the input's gradient.
type forwardWinograd[T kernel.Float] struct {
	*winograd[T]
	y    volume[T]
	bias []T
	// packed has the panels of each of the filter's terms in turn, termStep apart.
	packed   []T
	termStep int
	// cRows and aCols are the tables of a term's product: [tiles, depth·in] times [depth·in, out].
	cRows, aCols []int
}

func winogradForward[T kernel.Float](c order.Correlation) {
	f := &forwardWinograd[T]{winograd: newWinograd[T](c)}
	defer f.x.close()
	f.y = openVolume[T](c.To, true)
	defer f.y.close()
	bias := input[T](c.Bias)
	defer bias.close()
	f.bias = bias.data
	f.aCols = f.inputChannels().table()
	f.termStep = len(f.aCols) * roundUp(f.out, f.Lanes)
	f.packed = borrow[T](16 * f.termStep)
	defer giveBack(f.packed)
	f.packFilter()
	f.cRows = line(f.blockTiles(), f.out).table()
	parallel.Range(f.bands, max(f.blockBands, f.bands/(2*parallel.Threads())), f.computeBands)
}

func (f *forwardWinograd[T]) packFilter() {
	taps := input[T](f.Filter.Permute(0, 4, 5, 3, 2, 1))
	defer taps.close()
	transform := filterTransform[T](f.Flipped)
	if f.out%f.Lanes == 0 && f.out <= panelWidth(f.Set) { // one panel of whole vectors is packed already
		combineRows(f.packed, transform, taps.data, 16, 9)
		return
	}
	depth := len(f.aCols)
	terms := borrow[T](16 * depth * f.out)
	defer giveBack(terms)
	combineRows(terms, transform, taps.data, 16, 9)
	parallel.Range(16, grain/f.termStep, func(from, to int) {
		p := product[T]{b: terms, bDepth: f.out, bCol: 1}
		for term := from; term < to; term++ {
			p.pack(f.Set, f.packed[term*f.termStep:], term*depth*f.out, depth, f.out)
		}
	})
}

func (f *forwardWinograd[T]) computeBands(from, to int) {
	x := inputTerms[T]{winograd: f.winograd}
	defer x.close()
	x.open()
	products, allProducts := borrowQuad[T](f.blockTiles() * f.out)
	defer giveBack(allProducts)
	// rows are the products transformed across, and not yet down.
	rows, allRows := borrowQuad[T](f.blockTiles() * 2 * f.out)
	defer giveBack(allRows)

	blocks := ceilDiv(to-from, f.blockBands)
	for block := range blocks {
		bands := span{from, to}.part(block, blocks)
		ahead := lookahead[T]{1: f.next(&f.x, bands)}
		tiles := x.transformDown(bands)
		for i, row := range rows {
			x.transformAcross(i)
			for j := range products {
				f.multiply(products[j], x.terms[j], tiles, 4*i+j, &ahead)
			}
			eachTile := repetition{n: f.out, count: len(tiles), dstStep: 2 * f.out, srcStep: f.out}
			f.transformOutput(row, row[f.out:], &products, eachTile)
		}
		for i := range bands.len() {
			sample, plane, top := f.place(bands.first + i)
			upper := f.y.rowOr(sample, plane, top, nil)
			lower := f.y.rowOr(sample, plane, top+1, allProducts) // a row past an odd height goes to waste there
			f.transformOutput(upper, lower, rows.from(i*f.across*2*f.out), once(f.y.steps[1]))
		}
	}
}

// multiply computes one term's products for the given tiles of the input.
func (f *forwardWinograd[T]) multiply(dst, inputs []T, tiles []int, term int, ahead *lookahead[T]) {
	const (
		biasTerm    = 4*1 + 1  // the one that is added to all four outputs
		cachedTerms = 64 << 10 // the most elements of the filter's terms that need no prefetch
	)
	panel, depth := panelWidth(f.Set), len(f.aCols)
	for col := 0; col < f.out; col += panel {
		width := min(panel, f.out-col)
		vectors := ceilDiv(width, f.Lanes)
		filter, step := f.packed[term*f.termStep+col*depth:], vectors*f.Lanes
		var bias []T
		if term == biasTerm && len(f.bias) > 0 {
			bias = f.bias[col:]
		}
		if len(f.packed) > cachedTerms {
			next := filter[step*depth:]
			ahead[0] = next[:min(len(next), panel*depth)]
		}
		f.Tiles[vectors-1](
			dst[col:], f.cRows[:len(tiles)],
			inputs, tiles, f.aCols,
			filter, step, width,
			bias, ahead.take(len(tiles), depth), false)
	}
}
