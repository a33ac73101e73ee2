package cpu

import (
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A result of very few channels, such as the gradient of a picture, would leave most lanes of a tile idle. The vectors
// then run along the source's channels instead. An element of the result is so many chains of multiply-adds, one for
// each remainder of the channel's number, which are added up by halving at the end.

// runChains takes the place of run. The channels of a must be contiguous.
func (p *product[T]) runChains(chains int) {
	k, one := kernel.For[T](), p.one(0)
	depth, n := p.depth.len(), p.cols
	b := borrow[T]((depth + chains) * n)
	defer giveBack(b)
	k.Transpose(b, one.b, depth, n, depth, p.bDepth)
	starts := b[depth*n:]
	clear(starts)
	for j, bias := range one.bias {
		starts[j*chains] = bias
	}

	vectors := p.depth
	vectors.size[2] /= chains
	vectors.step[2] = chains
	aCols, bCols := vectors.table(), line(depth/chains, chains).table()
	const blockRows = 8 * kernel.StencilRows
	sumRows := line(blockRows, n*chains).table()
	parallel.Range(p.rows.len(), max(blockRows, 8*grain/(depth*n)), func(from, to int) {
		both := borrow[T](2 * blockRows * n * chains)
		defer giveBack(both)
		sums, transposed := both[:len(both)/2], both[len(both)/2:]
		table := borrow[int](blockRows)
		defer giveBack(table)
		for row := from; row < to; row += blockRows {
			rows := p.rows.offsets(table[:min(blockRows, to-row)], row)
			for j := range n {
				k.Stencil(sums[j*chains:], sumRows[:len(rows)], one.a, rows, aCols,
					b[j*depth:], bCols, chains, starts[j*chains:], nil, false)
			}
			results := len(rows) * n
			k.Transpose(transposed, sums, results, chains, results, chains)
			for half := chains / 2 * results; half >= results; half /= 2 {
				k.Add(transposed[:half], transposed, transposed[half:])
			}
			for i, at := range p.cRows.offsets(rows, row) {
				for j := range n {
					one.c[at+j] = transposed[i*n+j]
				}
			}
		}
	})
}
