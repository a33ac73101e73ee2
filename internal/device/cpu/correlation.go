package cpu

import "github.com/ferry/ferry/internal/device"

// A correlation is the forward pass of a convolution without stride or dilation, or its input's
// gradient, which is the same thing with the filter flipped and its channels swapped.
type correlation struct {
	from, to, bias *device.View
	// filter is [groups, out, in, height, width].
	filter  *device.View
	flipped bool
	padding [2]int
}

func correlationOf(op *device.Conv) (c correlation, ok bool) {
	out, in, h, w := filterSizes(op)
	s := op.W.Strides
	c = correlation{from: op.X, to: op.Y, bias: op.Bias, padding: op.Padding, filter: &device.View{
		Buffer: op.W.Buffer, Offset: op.W.Offset, Shape: []int{op.Groups, out, in, h, w}, Strides: []int{out * s[0], s[0], s[1], s[2], s[3]},
	}}
	if op.Pass == device.InputGradient {
		c.from, c.to, c.filter, c.flipped = op.Y, op.X, c.filter.Permute(0, 2, 1, 3, 4), true
		c.padding = [2]int{h - 1 - op.Padding[0], w - 1 - op.Padding[1]}
	}
	return c, op.Stride == [2]int{1, 1} && op.Dilation == [2]int{1, 1} && min(c.padding[0], c.padding[1]) >= 0 && op.Y.Len() > 0
}

func (c correlation) sizes() (groups, out, in, h, w int) {
	s := c.filter.Shape
	return s[0], s[1], s[2], s[3], s[4]
}
