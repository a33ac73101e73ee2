package cpu

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A depthwise convolution has one filter for each channel, so there is no sum over channels to make a product of. Its
// vectors run along the channels instead, and a kernel.Stencil keeps their sums in registers. Channels that do not fill
// the vectors run on into the next voxels, if there is no stride, and the filter is repeated to match.
//
// A band is some rows of one plane of the target, in each phase. A thread copies what a band reads into a small window
// with the padding in place. All bands then share the same tables of offsets. The filter's gradient uses the tables of
// the forward pass, with the taps and the voxels in each other's roles.

// A depthwise is one such convolution in progress. In the filter's gradient, to is the gradient of Y.
type depthwise[T kernel.Float] struct {
	*order.Convolution
	*kernel.Set[T]
	from, to volume[T]
	// plan has the runs, for which the filter is repeated, and the bands.
	plan order.DepthwiseBands
	// corner is where in the source the first band's window starts.
	corner   [3]int
	window   layout
	stencils []stencil
	// windowPlanes are those that a tap reads, and not those that a dilation skips.
	windowPlanes []int
}

// A stencil is the runs of one length in a band of a phase.
type stencil struct {
	*order.Phase
	// Each row has so many runs of n elements.
	rowRuns, n int
	// These have the offsets of the runs in the window and in the band, row by row.
	sourceRuns, targetRuns []int
	// These have the offsets of the taps in the window and in the filter.
	sourceTaps, filterTaps []int
}

func convDepthwise[T kernel.Float](c *order.Convolution) {
	d := &depthwise[T]{Convolution: c, Set: kernel.For[T]()}
	source, target := c.Ends()
	d.from = openVolume[T](source, false)
	defer d.from.close()
	d.to = openVolume[T](target, c.Pass != device.WeightGradient)
	defer d.to.close()

	phases := c.Phases()
	d.plan = c.DepthwiseBands(phases)
	d.planWindow(phases)
	for i := range phases {
		p := &phases[i]
		whole := p.Count[2] / d.plan.Run
		d.addStencil(p, 0, whole, d.plan.Run)
		d.addStencil(p, whole*d.plan.Run, 1, p.Count[2]%d.plan.Run)
	}
	if c.Pass == device.WeightGradient {
		d.weightGradient()
	} else {
		d.convolve()
	}
}

// planWindow finds what a band reads.
func (d *depthwise[T]) planWindow(phases []order.Phase) {
	first := phases[0]
	planes, rows, columns := reach(phases, 0, 1), reach(phases, 1, 1), reach(phases, 2, first.Count[2])
	d.corner = [3]int{planes.first, rows.first, columns.first}
	d.window = layoutOf([3]int{planes.len(), reach(phases, 1, d.plan.Rows).len(), columns.len()}, d.Groups)
	for _, p := range phases {
		for tap := range p.Taps[0] {
			plane := p.Source[0] + tap*p.Spacing[0] - planes.first
			if product3(p.Taps) > 0 && !slices.Contains(d.windowPlanes, plane) {
				d.windowPlanes = append(d.windowPlanes, plane)
			}
		}
	}
}

// addStencil adds so many runs of so many voxels, from a position of each row on.
func (d *depthwise[T]) addStencil(p *order.Phase, first, runs, voxels int) {
	if runs*voxels == 0 {
		return
	}
	grid := [3]int{1, d.plan.Rows, runs}
	sourceRuns := d.window.voxels(1, grid, [3]int{0, p.Advance[1], p.Advance[2] * d.plan.Run})
	sourceRuns.origin = first * p.Advance[2] * d.Groups
	targetRuns := d.to.voxels(1, grid, [3]int{0, p.Step[1], p.Step[2] * d.plan.Run})
	targetRuns.origin = d.to.offset(0, p.Start) + first*p.Step[2]*d.Groups

	sourceTaps := d.window.voxels(1, p.Taps, p.Spacing)
	sourceTaps.origin = d.window.offset(0, p.Source) - d.window.offset(0, d.corner)
	filter := layoutOf(sidesOf(d.W), d.plan.Run*d.Groups)
	filterTaps := filter.voxels(1, p.Taps, p.TapStep)
	filterTaps.origin = filter.offset(0, p.Tap)
	d.stencils = append(d.stencils, stencil{
		Phase: p, rowRuns: runs, n: voxels * d.Groups,
		sourceRuns: sourceRuns.table(), targetRuns: targetRuns.table(),
		sourceTaps: sourceTaps.table(), filterTaps: filterTaps.table(),
	})
}

func (d *depthwise[T]) bands() int { return d.Y.Shape[0] * d.plan.Planes * d.plan.PerPlane }

// locate returns a band's sample, where its window starts in the source, and where it starts in the target.
func (d *depthwise[T]) locate(band int) (sample int, source, target [3]int) {
	p := d.stencils[0].Phase
	sample, plane := band/d.plan.PerPlane/d.plan.Planes, band/d.plan.PerPlane%d.plan.Planes
	row := band % d.plan.PerPlane * d.plan.Rows
	source = [3]int{d.corner[0] + plane*p.Advance[0], d.corner[1] + row*p.Advance[1], d.corner[2]}
	return sample, source, [3]int{plane * p.Step[0], row * p.Step[1], 0}
}

// rowsFrom returns those of so many rows of a plane that are inside.
func (v *volume[T]) rowsFrom(sample, plane, row, rows int) []T {
	first, end := max(row, 0), min(row+rows, v.sides[1])
	if first >= end || !v.hasRow(plane, first) {
		return nil
	}
	return v.data[v.offset(sample, [3]int{plane, first, 0}):][:(end-first)*v.steps[1]]
}

// next is what the band after this one will need, and is not likely to be in the cache.
func (d *depthwise[T]) next(band int) lookahead[T] {
	if band+1 == d.bands() {
		return lookahead[T]{}
	}
	sample, source, target := d.locate(band + 1)
	return lookahead[T]{
		d.from.rowsFrom(sample, source[0]+d.window.sides[0]-1, source[1], d.window.sides[1]),
		d.to.rowsFrom(sample, target[0], target[1], d.plan.Rows*d.stencils[0].Step[1]),
	}
}

// A swath is some runs of a stencil in one band.
type swath[T kernel.Float] struct {
	*stencil
	runs span
	// target starts at the band, and ahead is to be prefetched.
	window, target, ahead []T
}

// eachSwath loads the window of each of some bands, and visits its swaths, which are small enough for the first cache.
func (d *depthwise[T]) eachSwath(bands span, visit func(swath[T])) {
	const swathElements, fewestRuns = 4 << 10, 4 * kernel.StencilRows
	window := borrow[T](d.window.sampleStep)
	defer giveBack(window)
	for band := bands.first; band < bands.end; band++ {
		sample, source, target := d.locate(band)
		for _, plane := range d.windowPlanes {
			for row := range d.window.sides[1] {
				dst := window[d.window.offset(0, [3]int{plane, row, 0}):][:d.window.steps[1]]
				d.from.readRow(dst, sample, [3]int{source[0] + plane, source[1] + row, source[2]})
			}
		}
		ahead := d.next(band)
		p := swath[T]{window: window, target: d.to.data[d.to.offset(sample, target):]}
		for i := range d.stencils {
			p.stencil = &d.stencils[i]
			if target[0]/p.Step[0] >= p.Count[0] {
				continue
			}
			runs := min(d.plan.Rows, p.Count[1]-target[1]/p.Step[1]) * p.rowRuns
			atOnce := max(fewestRuns, roundUp(swathElements/p.n, kernel.StencilRows))
			for first := 0; first < runs; first += atOnce {
				p.runs = span{first, min(runs, first+atOnce)}
				steps := p.runs.len() * len(p.sourceTaps) / kernel.StencilRows * (p.n / (2 * d.Lanes))
				p.ahead = ahead.takeBytes(steps * kernel.StencilAhead)
				visit(p)
			}
		}
	}
}

// tables returns the offsets of the swath's runs in the window and in the target.
func (p swath[T]) tables() (source, target []int) {
	return p.sourceRuns[p.runs.first:p.runs.end], p.targetRuns[p.runs.first:p.runs.end]
}

// borrowCopy reads v with another shape and strides.
func borrowCopy[T kernel.Float](v *device.View, shape, strides []int) []T {
	data := borrow[T](device.Count(shape))
	src := &device.View{Buffer: v.Buffer, Offset: v.Offset, Shape: shape, Strides: strides}
	copyIntoScratch(viewOf(data, shape...), src, data)
	return data
}

// repeatedBias borrows the bias as [repeats, channels], or zeros if there is none.
func (d *depthwise[T]) repeatedBias() []T {
	if d.Bias == nil {
		zeros := borrow[T](d.plan.Run * d.Groups)
		clear(zeros)
		return zeros
	}
	return borrowCopy[T](d.Bias, []int{d.plan.Run, d.Groups}, []int{0, d.Bias.Strides[0]})
}

// convolve is the forward pass, or that of the input's gradient.
func (d *depthwise[T]) convolve() {
	n, s := d.W.Shape, d.W.Strides
	filter := borrowCopy[T](d.W, []int{n[2], n[3], n[4], d.plan.Run, d.Groups}, []int{s[2], s[3], s[4], 0, s[0]})
	defer giveBack(filter)
	bias := d.repeatedBias()
	defer giveBack(bias)
	bandWork := d.plan.Rows * d.to.steps[1] * product3(sidesOf(d.W))
	parallel.Range(d.bands(), 8*grain/bandWork, func(from, to int) {
		d.eachSwath(span{from, to}, func(p swath[T]) {
			source, target := p.tables()
			d.Stencil(p.target, target, p.window, source, p.sourceTaps, filter, p.filterTaps, p.n, bias, p.ahead, false)
		})
	})
}

// weightGradient adds up slices of the bands, whose number depends on shape alone, and then the repeats.
func (d *depthwise[T]) weightGradient() {
	taps := product3(sidesOf(d.W))
	filterSize := taps * d.plan.Run * d.Groups
	slices := d.plan.Slices
	sums := borrow[T]((slices + 1) * filterSize)
	defer giveBack(sums)
	parallel.For(slices, func(slice int) {
		sum := sums[slice*filterSize:][:filterSize]
		clear(sum)
		d.eachSwath(span{0, d.bands()}.part(slice, slices), func(p swath[T]) {
			source, target := p.tables()
			d.Stencil(sum, p.filterTaps, p.window, p.sourceTaps, source, p.target, target, p.n, nil, p.ahead, true)
		})
	})
	total := sums[slices*filterSize:]
	floatFolder[T]().fold(total, sums, 1, slices, filterSize)
	dw := output[T](d.W.Permute(2, 3, 4, 1, 0))
	defer dw.close()
	floatFolder[T]().fold(dw.data, total, taps, d.plan.Run, d.Groups)
}
