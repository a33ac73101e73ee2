package order

import (
	"github.com/ferry/ferry/internal/device"
)

// The forward pass computes Y from X, and the input's gradient X from Y. Both are sums over taps that read a source and
// write a target. With a stride, the same taps reach all the positions of X that are equal modulo that stride. So the
// input's gradient is one small convolution for each such phase, and spends no product on the gaps between outputs. The
// forward pass has a single phase.

// A Phase is some positions of the target. Its triples are for the depth, the height and the width.
type Phase struct {
	// The positions are Start, Start+Step, and so on.
	Start, Step, Count [3]int
	// The taps are Tap, Tap+TapStep, and so on.
	Tap, TapStep, Taps [3]int
	// For position i, tap t reads the source at Source + i·Advance + t·Spacing.
	Source, Advance, Spacing [3]int
}

// Phases are those of the input's gradient, and in any other pass the one of Y.
func (c *Convolution) Phases() []Phase {
	ones := [3]int{1, 1, 1}
	if c.Pass != device.InputGradient {
		return []Phase{{
			Step: ones, Count: sidesOf(c.Y), TapStep: ones, Taps: sidesOf(c.W),
			Source: [3]int{-c.Padding[0], -c.Padding[1], -c.Padding[2]}, Advance: c.Stride, Spacing: c.Dilation,
		}}
	}
	all := []Phase{{Step: c.Stride, TapStep: ones, Advance: ones}}
	for d, side := range sidesOf(c.X) {
		whole := all
		all = nil
		for _, p := range whole {
			for start := range min(c.Stride[d], side) {
				all = append(all, c.narrowPhase(p, d, start))
			}
		}
	}
	return all
}

// narrowPhase keeps the positions of X along axis d that are equal to start modulo the stride.
func (c *Convolution) narrowPhase(p Phase, d, start int) Phase {
	stride := c.Stride[d]
	p.Start[d] = start
	p.Count[d] = ceilDiv(c.X.Shape[2+d]-start, stride)
	for tap := range c.W.Shape[2+d] {
		windowStart := start + c.Padding[d] - tap*c.Dilation[d]
		if windowStart%stride != 0 {
			continue
		}
		source := windowStart / stride
		switch p.Taps[d] {
		case 0:
			p.Tap[d], p.Source[d] = tap, source
		case 1:
			p.TapStep[d], p.Spacing[d] = tap-p.Tap[d], source-p.Source[d]
		}
		p.Taps[d]++
	}
	return p
}

// Reach is what the phases read along axis d for their first so many positions. It includes the source's first voxel.
func Reach(phases []Phase, d, positions int) (first, end int) {
	for _, p := range phases {
		if product3(p.Taps) == 0 {
			continue
		}
		spread := (p.Taps[d] - 1) * p.Spacing[d]
		last := p.Source[d] + (min(positions, p.Count[d])-1)*p.Advance[d]
		first = min(first, p.Source[d]+min(spread, 0))
		end = max(end, last+max(spread, 0)+1)
	}
	end = max(end, 1)
	return first, end
}

// PhaseFilter views the taps of a phase as [groups, depth, height, width, the source's channels, the target's].
func (c *Convolution) PhaseFilter(p Phase) *device.View {
	out, in := c.Channels()
	s := c.W.Strides
	filter := &device.View{
		Buffer:  c.W.Buffer,
		Offset:  c.W.Offset + p.Tap[0]*s[2] + p.Tap[1]*s[3] + p.Tap[2]*s[4],
		Shape:   []int{c.Groups, p.Taps[0], p.Taps[1], p.Taps[2], out, in},
		Strides: []int{out * s[0], p.TapStep[0] * s[2], p.TapStep[1] * s[3], p.TapStep[2] * s[4], s[0], s[1]},
	}
	if c.Pass == device.Forward {
		return filter.Transposed()
	}
	return filter
}
