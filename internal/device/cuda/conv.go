package cuda

// A convolution is a product with the patches of its source, which matrices.go describes without building them. Exact
// mode takes the CPU's other methods too, where the CPU would.

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	implement((*job).conv)
	implement(func(j *job, spec *op.ConvKernel) { j.conv(order.AsVolumes(spec)) })
}

func (j *job) conv(spec *op.ConvVolumeKernel) {
	c := order.ConvolutionOf(spec)
	corr, _ := c.Correlation()
	ofWeight := c.Pass == device.WeightGradient
	switch method := c.Method(); {
	case method == order.Spectral:
		j.spectral(corr)
	case method == order.Winograd && j.exact && ofWeight:
		j.winogradWeightGradient(corr, c.W)
	case method == order.Winograd && j.exact:
		j.winograd(corr)
	case method == order.Tapwise && j.exact:
		j.tapwise(c)
	case method == order.Depthwise && ofWeight:
		j.depthwiseWeightGradient(c)
	case ofWeight:
		j.convWeightGradient(c)
	default:
		j.convPhases(c, method)
	}
}

// channelsLast returns a volume whose channels are neighbours, if it has enough of them for runs.
func (j *job) channelsLast(v *device.View) *device.View {
	const fewestChannels = 8
	if v.Strides[1] == 1 || v.Shape[1] < fewestChannels {
		return v
	}
	return j.contiguous(v.Permute(0, 2, 3, 4, 1)).Permute(0, 4, 1, 2, 3)
}

// A lattice is count voxels along each axis of a volume, a step apart, from first on.
type lattice struct{ first, step, count [3]int }

var unitSteps = [3]int{1, 1, 1}

func wholeLattice(v *device.View) lattice {
	return lattice{step: unitSteps, count: [3]int(v.Shape[2:])}
}

// voxelsOf has a member for each group, a row for each sample and each voxel of the lattice, and a column for each of
// the group's channels.
func voxelsOf(v *device.View, groups int, at lattice) matrices {
	channels := axis{size: v.Shape[1] / groups, step: v.Strides[1]}
	m := matrices{
		Buffer: v.Buffer, offset: v.Offset,
		members: []axis{{size: groups, step: channels.size * channels.step}},
		rows:    []axis{{size: v.Shape[0], step: v.Strides[0]}},
		cols:    []axis{channels},
	}
	for d, stride := range v.Strides[2:] {
		m.offset += at.first[d] * stride
		m.rows = append(m.rows, axis{size: at.count[d], step: at.step[d] * stride})
	}
	return m
}

// patchesOf is voxelsOf what a phase reads, with a column for each tap and channel.
func (j *job) patchesOf(source *device.View, groups int, p order.Phase) matrices {
	m := voxelsOf(source, groups, lattice{p.Source, p.Advance, p.Count})
	sides, isPadded := [3]int(source.Shape[2:]), false
	var taps []axis
	var spread [3]int
	for d, side := range sides {
		taps = append(taps, axis{size: p.Taps[d], step: p.Spacing[d] * source.Strides[2+d]})
		first, end := order.Reach([]order.Phase{p}, d, p.Count[d])
		spread[d], isPadded = end-first, isPadded || first < 0 || end > side
	}
	m.cols = append(taps, m.cols...)
	if !isPadded {
		return m
	}
	m.window = newWindow(sides, p.Source, spread)
	if m.window == nil {
		j.err = cmp.Or(j.err, fmt.Errorf("%w: the padding is too wide for a GPU", errors.ErrUnsupported))
		return m
	}
	for d, unit := range m.window.units {
		m.rows[1+d].move, m.cols[d].move = uint64(p.Advance[d])*unit, uint64(p.Spacing[d])*unit
	}
	return m
}

// convPhases multiplies, for each phase and group, the patches [voxels, taps] by the filter [taps, channels].
func (j *job) convPhases(c *order.Convolution, method order.Method) {
	source, target := c.Ends()
	if target.Len() == 0 {
		return
	}
	source = j.channelsLast(source)
	for _, phase := range c.Phases() {
		loans := len(j.loans)
		filter := j.contiguous(c.PhaseFilter(phase))
		p := &product{
			out: voxelsOf(target, c.Groups, lattice{phase.Start, phase.Step, phase.Count}),
			a:   j.patchesOf(source, c.Groups, phase), b: matricesOf(filter, 1, 4),
			start: byColumn(c.Bias, c.Groups, target.Shape[1]/c.Groups),
		}
		if method != order.Depthwise {
			p.chains = c.Chains(phase)
		}
		if p.chains == 1 {
			p.slices = order.Slices(p.sizes())
		}
		j.multiply(p)
		j.release(loans)
	}
}

// convWeightGradient multiplies, for each group, the transposed patches [taps, voxels] by dy [voxels, out].
func (j *job) convWeightGradient(c *order.Convolution) {
	if c.Y.Len() == 0 {
		j.fill(c.W, 0)
		return
	}
	forward := *c
	forward.Pass = device.Forward
	phase := forward.Phases()[0]
	p := &product{
		out: matricesOf(forward.PhaseFilter(phase), 1, 4),
		a:   j.patchesOf(j.channelsLast(c.X), c.Groups, phase).transposed(),
		b:   voxelsOf(j.channelsLast(c.Y), c.Groups, wholeLattice(c.Y)),
	}
	p.slices = order.Slices(p.sizes())
	j.multiply(p)
}

func (j *job) depthwiseWeightGradient(c *order.Convolution) {
	bands, dtype := c.DepthwiseBands(c.Phases()), c.Y.DType.Compute()
	taps := c.W.Len() / c.Groups
	sums := j.temporary(dtype, bands.Slices, taps, bands.Run, c.Groups)
	launch(j, "depthwiseGradient", dtype, gridFor(sums.Len()), &depthwiseArgs{
		x: volumeOf(c.X), y: volumeOf(c.Y), sums: addressOf(sums), count: int64(sums.Len()),
		taps:   triple([3]int(c.W.Shape[2:])),
		stride: triple(c.Stride), padding: triple(c.Padding), dilation: triple(c.Dilation),
		run: int64(bands.Run), perPlane: int64(bands.PerPlane), rows: int64(bands.Rows), slices: int64(bands.Slices),
		bands: int64(c.Y.Shape[0] * bands.Planes * bands.PerPlane),
	})
	total := j.temporary(dtype, taps, bands.Run, c.Groups)
	j.fold(device.Sum, total, sums, bands.Slices, total.Len())
	j.reduce(&device.Reduce{Func: device.Sum, Out: c.W.Permute(2, 3, 4, 1, 0), In: total, From: 1, To: 2})
}
