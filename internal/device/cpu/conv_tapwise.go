package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// The late layers of a network have few voxels and large filters. There it would cost as much to permute the filter as
// to multiply by it, and many of the taps fall on padding. So each tap is a product of its own, over just the pairs of
// voxels of X and Y that it links. The filter stays as it is stored, [out, in, taps], and a thread transposes one piece
// at a time in its cache. The tile then finds one tap's rows of that piece a fixed step apart.
//
// The sums run over chunks of the channels, then over the taps, and then over the channels of a chunk.

const tapwiseChunk = order.TapwiseChunk

// A tapwise is one such convolution in progress.
type tapwise[T kernel.Float] struct {
	*kernel.Set[T]
	x, y             volume[T]
	filter, bias     []T
	in, out, samples int
	// links has an entry for each tap.
	links []links
	// channels is a table of 0, 1, 2 and so on, for a chunk.
	channels []int
}

// links are the offsets in X and in Y of the pairs of voxels that a tap links, sample by sample.
type links struct{ x, y []int }

func convTapwise[T kernel.Float](c *order.Convolution) {
	t := &tapwise[T]{Set: kernel.For[T](), samples: c.X.Shape[0]}
	t.out, t.in = c.Channels()
	t.x = openVolume[T](c.X, c.Pass == device.InputGradient)
	defer t.x.close()
	t.y = openVolume[T](c.Y, c.Pass == device.Forward)
	defer t.y.close()
	filter := open[T](c.W, c.Pass == device.WeightGradient)
	defer filter.close()
	bias := input[T](c.Bias)
	defer bias.close()
	t.filter, t.bias = filter.data, bias.data

	tables := borrow[int](tapwiseChunk + 2*product3(sidesOf(c.W))*len(t.y.data)/t.out)
	defer giveBack(tables)
	t.channels = line(tapwiseChunk, 1).offsets(tables[:tapwiseChunk], 0)
	t.link(c, tables[tapwiseChunk:])
	switch c.Pass {
	case device.Forward:
		t.eachPart(t.y, t.forward)
	case device.InputGradient:
		t.eachPart(t.x, t.inputGradient)
	default:
		t.weightGradient()
	}
}

// link finds the links of all taps, and keeps them in tables.
func (t *tapwise[T]) link(c *order.Convolution, tables []int) {
	fill := func(a axis) []int {
		table := a.offsets(tables[:a.len()], 0)
		tables = tables[len(table):]
		return table
	}
	t.links = make([]links, product3(sidesOf(c.W)))
	for i := range t.links {
		inX, inY, count := c.Links(i)
		x := t.x.voxels(t.samples, count, c.Stride)
		x.origin = t.x.offset(0, inX)
		y := t.y.voxels(t.samples, count, [3]int{1, 1, 1})
		y.origin = t.y.offset(0, inY)
		t.links[i] = links{fill(x), fill(y)}
	}
}

// linksOf returns a tap's links within some of the samples.
func (t *tapwise[T]) linksOf(tap int, samples span) links {
	l := t.links[tap]
	each := len(l.x) / t.samples
	return links{l.x[samples.first*each : samples.end*each], l.y[samples.first*each : samples.end*each]}
}

// eachPart sets the target to the bias, and has the threads add to its panels. If there are too few of those, it cuts
// the samples too.
func (t *tapwise[T]) eachPart(target volume[T], add func(samples, cols span)) {
	if len(t.bias) == 0 {
		clear(target.data)
	} else {
		t.CopyMatrix(target.data, t.bias, target.channels, len(target.data)/target.channels, target.channels, 0)
	}
	panel := panelWidth(t.Set)
	panels := ceilDiv(target.channels, panel)
	parts := min(t.samples, ceilDiv(parallel.Threads(), panels))
	parallel.Range(parts*panels, 1, func(from, to int) {
		for part := from / panels; part*panels < to; part++ {
			first, end := max(from-part*panels, 0), min(to-part*panels, panels)
			add(span{0, t.samples}.part(part, parts), span{first * panel, min(target.channels, end*panel)})
		}
	})
}

// eachPiece visits the chunks of so many channels, and for each the panels of cols.
func (t *tapwise[T]) eachPiece(channels int, cols span, visit func(chunk, panel span)) {
	width := panelWidth(t.Set)
	for first := 0; first < channels; first += tapwiseChunk {
		for col := cols.first; col < cols.end; col += width {
			visit(span{first, min(channels, first+tapwiseChunk)}, span{col, min(cols.end, col+width)})
		}
	}
}

// vectors returns the tile for a panel, and the panel's width in whole vectors. If those are wider, it clears the
// memory that is to hold them, since stray subnormals would slow the sums.
func (t *tapwise[T]) vectors(panel span, packed []T) (tile kernel.Tile[T], step int) {
	step = roundUp(panel.len(), t.Lanes)
	if step != panel.len() {
		clear(packed)
	}
	return t.Tiles[step/t.Lanes-1], step
}

// forward packs a piece as [in, taps, out].
func (t *tapwise[T]) forward(samples, cols span) {
	taps := len(t.links)
	packed := borrow[T](tapwiseChunk * taps * panelWidth(t.Set))
	defer giveBack(packed)
	t.eachPiece(t.in, cols, func(chunk, panel span) {
		tile, step := t.vectors(panel, packed)
		piece := t.filter[(panel.first*t.in+chunk.first)*taps:]
		t.Transpose(packed, piece, panel.len(), chunk.len()*taps, step, t.in*taps)
		for tap := range taps {
			if l := t.linksOf(tap, samples); len(l.x) > 0 {
				tile(t.y.data[panel.first:], l.y, t.x.data[chunk.first:], l.x, t.channels[:chunk.len()],
					packed[tap*step:], taps*step, panel.len(), nil, nil, true)
			}
		}
	})
}

// inputGradient transposes a piece to [in, taps, out], and then each tap back to [out, in].
func (t *tapwise[T]) inputGradient(samples, cols span) {
	const rowStep = tapwiseChunk + 16 // the rows of a tap stay out of each other's cache sets
	taps := len(t.links)
	transposed := borrow[T](panelWidth(t.Set) * taps * rowStep)
	defer giveBack(transposed)
	packed := borrow[T](tapwiseChunk * panelWidth(t.Set))
	defer giveBack(packed)
	t.eachPiece(t.out, cols, func(chunk, panel span) {
		tile, step := t.vectors(panel, packed)
		piece := t.filter[(chunk.first*t.in+panel.first)*taps:]
		t.Transpose(transposed, piece, chunk.len(), panel.len()*taps, rowStep, t.in*taps)
		for tap := range taps {
			if l := t.linksOf(tap, samples); len(l.x) > 0 {
				t.Transpose(packed, transposed[tap*rowStep:], panel.len(), chunk.len(), step, taps*rowStep)
				tile(t.x.data[panel.first:], l.x, t.y.data[chunk.first:], l.y, t.channels[:chunk.len()],
					packed, step, panel.len(), nil, nil, true)
			}
		}
	})
}

// weightGradient computes a piece as [in, taps, out], and transposes it into the filter. Each of its elements is one
// chain over the tap's links. X is transposed first, so that those lie close together.
func (t *tapwise[T]) weightGradient() {
	voxels := len(t.x.data) / t.in
	rowStep := roundUp(voxels, 32) + 16 // the rows stay out of each other's cache sets
	x := borrow[T](t.in * rowStep)
	defer giveBack(x)
	chunks := ceilDiv(t.in, tapwiseChunk)
	parallel.For(chunks, func(i int) {
		first := i * tapwiseChunk
		t.Transpose(x[first*rowStep:], t.x.data[first:], voxels, min(tapwiseChunk, t.in-first), rowStep, t.in)
	})
	for _, l := range t.links {
		for i := range l.x {
			l.x[i] /= t.in
		}
	}

	width := panelWidth(t.Set)
	parallel.Range(chunks*ceilDiv(t.out, width), 1, func(from, to int) {
		taps := len(t.links)
		sums := borrow[T](tapwiseChunk * taps * width)
		defer giveBack(sums)
		packed := borrow[T](len(t.y.data) / t.out * width)
		defer giveBack(packed)
		tables := borrow[int](2 * tapwiseChunk)
		defer giveBack(tables)
		for task := from; task < to; task++ {
			first, col := task%chunks*tapwiseChunk, task/chunks*width
			rows, panel := min(tapwiseChunk, t.in-first), span{col, min(t.out, col+width)}
			tile, step := t.vectors(panel, packed)
			xRows := line(t.in, rowStep).offsets(tables[:rows], first)
			sumRows := line(rows, taps*step).offsets(tables[tapwiseChunk:][:rows], 0)
			for tap, l := range t.links {
				for i, at := range l.y {
					copy(packed[i*step:], t.y.data[at+col:][:panel.len()])
				}
				tile(sums[tap*step:], sumRows, x, xRows, l.x, packed, step, panel.len(), nil, nil, false)
			}
			t.Transpose(t.filter[(col*t.in+first)*taps:], sums, rows*taps, panel.len(), t.in*taps, step)
		}
	})
}
