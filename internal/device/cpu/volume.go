package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A volume is a batch in the order [N,D,H,W,C].
type volume[T kernel.Float] struct {
	dense[T]
	layout
}

// A layout is that of a volume. Its triples are for the depth, the height and the width.
type layout struct {
	sides, steps         [3]int
	sampleStep, channels int
	// channelStep is one, except in some results of padded.
	channelStep int
}

func layoutOf(sides [3]int, channels int) layout {
	steps := [3]int{sides[1] * sides[2] * channels, sides[2] * channels, channels}
	return layout{sides: sides, steps: steps, sampleStep: sides[0] * steps[0], channels: channels, channelStep: 1}
}

// sidesOf returns the depth, the height and the width of a volume or of a filter.
func sidesOf(v *device.View) [3]int { return [3]int(v.Shape[2:]) }

func product3(sides [3]int) int { return sides[0] * sides[1] * sides[2] }

// openVolume is open for v [N,C,D,H,W].
func openVolume[T kernel.Float](v *device.View, written bool) volume[T] {
	return volume[T]{open[T](v.Permute(0, 2, 3, 4, 1), written), layoutOf(sidesOf(v), v.Shape[1])}
}

// offset locates a voxel of one sample.
func (l layout) offset(sample int, at [3]int) int {
	return sample*l.sampleStep + at[0]*l.steps[0] + at[1]*l.steps[1] + at[2]*l.steps[2]
}

// voxels runs over a grid of these sides, spaced by step, in each of n samples.
func (l layout) voxels(n int, sides, step [3]int) axis {
	if sides[0] == 1 {
		return axis{
			size: [3]int{n, sides[1], sides[2]}, step: [3]int{l.sampleStep, step[1] * l.steps[1], step[2] * l.steps[2]},
		}
	}
	a := axis{size: sides, repeats: n - 1, repeatStep: l.sampleStep}
	for d := range a.step {
		a.step[d] = step[d] * l.steps[d]
	}
	return a
}

// taps runs over the first channels of a grid of these sides, spaced by step.
func (l layout) taps(sides, step [3]int, channels int) axis {
	return axis{
		repeats: sides[0] - 1, repeatStep: step[0] * l.steps[0],
		size: [3]int{sides[1], sides[2], channels},
		step: [3]int{step[1] * l.steps[1], step[2] * l.steps[2], l.channelStep},
	}
}

// padded copies v [N,C,D,H,W] into a border of zeros. A few channels that lie apart, as a picture's do, stay so,
// since no vector could transpose them.
func padded[T kernel.Float](v *device.View, before, after [3]int) volume[T] {
	const fewestTransposed = 8
	samples, channels := v.Shape[0], v.Shape[1]
	if channels >= fewestTransposed || v.Strides[1] == 1 {
		return openVolume[T](v, false).padded(samples, before, after)
	}
	planar := volume[T]{input[T](v), layoutOf(sidesOf(v), 1)}.padded(samples*channels, before, after)
	planar.channels, planar.channelStep = channels, planar.sampleStep
	planar.sampleStep *= channels
	return planar
}

// padded closes v, unless it returns v itself.
func (v volume[T]) padded(samples int, before, after [3]int) volume[T] {
	if before == [3]int{} && after == [3]int{} {
		return v
	}
	defer v.close()
	var sides [3]int
	for d := range sides {
		sides[d] = before[d] + v.sides[d] + after[d]
	}
	l := layoutOf(sides, v.channels)
	data := borrow[T](samples * l.sampleStep)
	parallel.Range(samples*sides[0]*sides[1], grain/l.steps[1], func(from, to int) {
		for row := from; row < to; row++ {
			plane := row / sides[1]
			at := [3]int{plane%sides[0] - before[0], row%sides[1] - before[1], -before[2]}
			v.readRow(data[row*l.steps[1]:][:l.steps[1]], plane/sides[0], at)
		}
	})
	return volume[T]{dense[T]{data: data, copy: viewOf(data, len(data))}, l}
}

// hasRow reports whether a row of a plane is inside.
func (l layout) hasRow(plane, row int) bool {
	return plane >= 0 && plane < l.sides[0] && row >= 0 && row < l.sides[1]
}

// readRow fills dst from a voxel on, whose column is not positive. All that is outside is zero.
func (v *volume[T]) readRow(dst []T, sample int, at [3]int) {
	if !v.hasRow(at[0], at[1]) {
		clear(dst)
		return
	}
	left := min(len(dst), -at[2]*v.channels)
	clear(dst[:left])
	copied := copy(dst[left:], v.data[v.offset(sample, [3]int{at[0], at[1], 0}):][:v.steps[1]])
	clear(dst[left+copied:])
}
