package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// The gradient of a filter's term is the input's term times that of the output's gradient, summed over all tiles. The
// bands are cut into slices, whose number depends on shape alone, and each slice has sums of its own. A task is the
// four terms with one i, in one slice. At the end the slices are added up, and transformed back to a filter.

// A gradientWinograd is what the threads share.
type gradientWinograd[T kernel.Float] struct {
	*winograd[T]
	dy     volume[T]
	slices int
	// sums is [slices, 16, depth·in, out].
	sums []T
	// cRows and aRows are the tables of a term's product: [depth·in, tiles] times [tiles, out].
	cRows, aRows []int
}

func winogradWeightGradient[T kernel.Float](c order.Correlation, dw *device.View) {
	g := &gradientWinograd[T]{winograd: newWinograd[T](c)}
	defer g.x.close()
	g.dy = openVolume[T](c.To, false)
	defer g.dy.close()

	g.aRows = g.inputChannels().table()
	termSize := len(g.aRows) * g.out
	g.slices = c.WinogradSlices()
	g.sums = borrow[T]((g.slices + 1) * 16 * termSize)
	defer giveBack(g.sums)
	g.cRows = line(len(g.aRows), g.out).table()
	tasks := 4 * g.slices
	parallel.Range(tasks, max(1, tasks/(2*parallel.Threads())), g.computeTasks)

	total := g.sums[g.slices*16*termSize:]
	floatFolder[T]().fold(total, g.sums, 1, g.slices, len(total))
	taps := output[T](dw.Permute(3, 4, 2, 1, 0))
	defer taps.close()
	combineRows(taps.data, filterTransform[T](false).transposed(), total, 9, 16)
}

func (g *gradientWinograd[T]) computeTasks(from, to int) {
	x := inputTerms[T]{winograd: g.winograd}
	defer x.close()
	x.open()
	// rows are the output's gradient transformed down, and terms are one of those transformed across.
	terms, allTerms := borrowQuad[T](g.blockTiles() * g.out)
	defer giveBack(allTerms)
	rows, allRows := borrowQuad[T](g.blockTiles() * 2 * g.out)
	defer giveBack(allRows)
	clear(allRows) // an odd width leaves a column unwritten

	for slice := from / 4; slice*4 < to; slice++ {
		sliceBands := span{0, g.bands}.part(slice, g.slices)
		blocks := ceilDiv(sliceBands.len(), g.blockBands)
		for block := range blocks {
			bands := sliceBands.part(block, blocks)
			ahead := lookahead[T]{g.next(&g.x, bands), g.next(&g.dy, bands)}
			tiles := x.transformDown(bands)
			for i := range bands.len() {
				sample, plane, top := g.place(bands.first + i)
				upper := g.dy.rowOr(sample, plane, top, nil)
				lower := g.dy.rowOr(sample, plane, top+1, x.zeros)
				g.transformGradient(rows.from(i*g.across*2*g.out), upper, lower, once(g.dy.steps[1]))
			}
			for task := max(from, 4*slice); task < min(to, 4*slice+4); task++ {
				x.transformAcross(task % 4)
				row := rows[task%4]
				eachTile := repetition{n: g.out, count: len(tiles), dstStep: g.out, srcStep: 2 * g.out}
				g.transformGradient(&terms, row, row[g.out:], eachTile)
				for j := range terms {
					sum := g.sums[(4*task+j)*len(g.aRows)*g.out:]
					g.multiply(sum, x.terms[j], tiles, terms[j], &ahead, block > 0)
				}
			}
		}
	}
}

// multiply computes or adds one term's sum over the given tiles.
func (g *gradientWinograd[T]) multiply(sum, inputs []T, tiles []int, grads []T, ahead *lookahead[T], accumulate bool) {
	panel := panelWidth(g.Set)
	for col := 0; col < g.out; col += panel {
		width := min(panel, g.out-col)
		g.Tiles[(width-1)/g.Lanes](
			sum[col:], g.cRows,
			inputs, g.aRows, tiles,
			grads[col:], g.out, width,
			nil, ahead.take(len(g.aRows), len(tiles)), accumulate)
	}
}
