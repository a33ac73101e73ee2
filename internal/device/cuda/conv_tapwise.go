package cuda

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
)

// tapwise is a product for each tap, over the voxels that it links. It serves exact mode alone.
func (j *job) tapwise(c *order.Convolution) {
	dtype := c.Y.DType.Compute()
	out, in := c.Channels()
	taps := c.W.Len() / (out * in)
	// The filter is [taps, in, out], so that a tap's matrix is compact.
	stored := c.W.Permute(2, 3, 4, 1, 0)
	filter := j.convertedLike(stored, dtype)
	tapOf := func(tap int) *device.View { return narrowed(reshaped(filter, taps, in, out), 0, tap, 1) }
	linked := func(tap int) (inX, inY lattice) {
		firstInX, firstInY, count := c.Links(tap)
		return lattice{firstInX, c.Stride, count}, lattice{firstInY, unitSteps, count}
	}
	if c.Pass == device.WeightGradient {
		x, dy := j.channelsLast(c.X), j.channelsLast(c.Y)
		for tap := range taps {
			inX, inY := linked(tap)
			j.multiply(&product{out: lastTwo(tapOf(tap)), a: voxelsOf(x, 1, inX).transposed(), b: voxelsOf(dy, 1, inY)})
		}
		j.copy(stored, filter)
		return
	}

	j.copy(filter, stored)
	source, target := c.Ends()
	source = j.channelsLast(source)
	result := target.Permute(0, 2, 3, 4, 1)
	sums := j.convertedLike(result, dtype)
	j.copy(sums, cmp.Or(c.Bias, &device.View{}))
	for first := 0; first < source.Shape[1]; first += order.TapwiseChunk {
		chunk := narrowed(source, 1, first, order.TapwiseChunk)
		for tap := range taps {
			from, to := linked(tap)
			weights := tapOf(tap)
			if c.Pass == device.InputGradient {
				from, to, weights = to, from, weights.Transposed()
			}
			partial := voxelsOf(sums.Permute(0, 4, 1, 2, 3), 1, to)
			j.multiply(&product{
				out: partial, start: partial,
				a: voxelsOf(chunk, 1, from), b: lastTwo(narrowed(weights, 1, first, order.TapwiseChunk)),
			})
		}
	}
	j.copy(result, sums)
}
