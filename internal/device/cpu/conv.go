package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	implementFloats(convImages[float32], convImages[float64], func(spec *op.ConvKernel) *device.View { return spec.Y })
	like := func(spec *op.ConvVolumeKernel) *device.View { return spec.Y }
	implementFloats(convVolumes[float32], convVolumes[float64], like)
}

func convImages[T kernel.Float](spec *op.ConvKernel) { convVolumes[T](order.AsVolumes(spec)) }

// convVolumes has the general method for a product whose left factor is read straight from a padded, channels-last
// volume, through offsets. No matrix of patches is ever built.
func convVolumes[T kernel.Float](spec *op.ConvVolumeKernel) {
	c := order.ConvolutionOf(spec)
	corr, _ := c.Correlation()
	ofWeight := c.Pass == device.WeightGradient
	switch method := c.Method(); {
	case method == order.Spectral:
		spectral[T](corr)
	case method == order.Winograd && ofWeight:
		winogradWeightGradient[T](corr, c.W)
	case method == order.Winograd:
		winogradForward[T](corr)
	case method == order.Depthwise:
		convDepthwise[T](c)
	case method == order.Tapwise:
		convTapwise[T](c)
	case ofWeight:
		convWeightGradient[T](c)
	default:
		convPhases[T](c)
	}
}

// convPhases multiplies, for each phase and group, the patches [voxels, taps] by the filter [taps, channels].
func convPhases[T kernel.Float](c *order.Convolution) {
	source, target := c.Ends()
	if target.Len() == 0 {
		return
	}
	phases := c.Phases()
	before, after := overhang(phases, source)
	from := padded[T](source, before, after)
	defer from.close()
	to := openVolume[T](target, true)
	defer to.close()
	bias := input[T](c.Bias)
	defer bias.close()

	samples, in, out := target.Shape[0], from.channels/c.Groups, to.channels/c.Groups
	convolve := func(p order.Phase) {
		filter := input[T](c.PhaseFilter(p))
		defer filter.close()
		depth := product3(p.Taps) * in
		patches := from.voxels(samples, p.Count, p.Advance).merged()
		if depth > 0 {
			patches.origin = from.offset(0, before) + from.offset(0, p.Source)
		}
		corner := to.offset(0, p.Start)
		all := product[T]{
			a: from.data, rows: patches, depth: from.taps(p.Taps, p.Spacing, in),
			b: filter.data, cols: out, bDepth: out, bCol: 1,
			c: to.data, cRows: to.voxels(samples, p.Count, p.Step).merged(),
			bias:  bias.data,
			batch: c.Groups,
			member: func(g int) offsets {
				return offsets{a: g * in * from.channelStep, b: g * depth * out, c: corner + g*out, bias: g * out}
			},
		}
		if chains := c.Chains(p); chains > 1 {
			all.runChains(chains)
			return
		}
		all.run()
	}
	for _, p := range phases {
		convolve(p)
	}
}

// convWeightGradient multiplies, for each group, the transposed patches [taps, voxels] by dy [voxels, out].
func convWeightGradient[T kernel.Float](c *order.Convolution) {
	out, in := c.Channels()
	dw := output[T](c.W.Permute(2, 3, 4, 1, 0))
	defer dw.close()
	if c.Y.Len() == 0 {
		clear(dw.data)
		return
	}
	before, after := overhang(c.Phases(), c.X)
	x := padded[T](c.X, before, after)
	defer x.close()
	dy := openVolume[T](c.Y, false)
	defer dy.close()

	taps := x.taps(sidesOf(c.W), c.Dilation, in)
	p := product[T]{
		a: x.data, rows: taps, depth: x.voxels(c.Y.Shape[0], dy.sides, c.Stride).merged(),
		b: dy.data, cols: out, bDepth: dy.channels, bCol: 1,
		c: dw.data, cRows: line(taps.len(), dy.channels),
		batch:  c.Groups,
		member: func(g int) offsets { return offsets{a: g * in * x.channelStep, b: g * out, c: g * out} },
	}
	if k := kernel.For[T](); p.suitsStreaming(k) {
		p.stream(k)
		return
	}
	p.run()
}

// reach is what the phases read along axis d for their first so many positions.
func reach(phases []order.Phase, d, positions int) span {
	first, end := order.Reach(phases, d, positions)
	return span{first, end}
}

// overhang is how far the phases read before the first voxel of their source, and after the last.
func overhang(phases []order.Phase, source *device.View) (before, after [3]int) {
	for d, side := range sidesOf(source) {
		read := reach(phases, d, phases[0].Count[d]) // no phase is longer than the first
		before[d], after[d] = -read.first, max(0, read.end-side)
	}
	return before, after
}
