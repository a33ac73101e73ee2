package tensor

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
)

// PoolOptions shape the windows of a pooling. Each pair is for the height and the
// width. A zero Stride means Size. Padding is at most half of Size.
type PoolOptions struct{ Size, Stride, Padding [2]int }

// MaxPool2d takes the largest value of each window of x [batch, channels, H, W].
// The gradient goes to the first that has it.
func MaxPool2d(x *Tensor, opts PoolOptions) *Tensor { return windowed("MaxPool2d", x, opts, true) }

// AvgPool2d takes the mean of each window. Padding counts as zeros.
func AvgPool2d(x *Tensor, opts PoolOptions) *Tensor { return windowed("AvgPool2d", x, opts, false) }

// AdaptiveMaxPool2d is MaxPool2d with the windows that give a result of this height and width.
func AdaptiveMaxPool2d(x *Tensor, height, width int) *Tensor {
	return adaptive("AdaptiveMaxPool2d", x, [2]int{height, width}, true)
}

// AdaptiveAvgPool2d is AvgPool2d with the windows that give a result of this height and width.
func AdaptiveAvgPool2d(x *Tensor, height, width int) *Tensor {
	return adaptive("AdaptiveAvgPool2d", x, [2]int{height, width}, false)
}

func windowed(op string, x *Tensor, o PoolOptions, largest bool) *Tensor {
	c := beginFloat(op, 1, x)
	c.images(x)
	var size [2]int
	for d := range size {
		o.Stride[d] = cmp.Or(o.Stride[d], o.Size[d])
		if o.Size[d] < 1 || o.Stride[d] < 1 || o.Padding[d] < 0 || 2*o.Padding[d] > o.Size[d] {
			c.Fail(ErrArgument, "%+v needs a positive size and stride, and padding of at most half the size", o)
		}
		room := x.Size(2+d) + 2*o.Padding[d] - o.Size[d]
		if room < 0 {
			c.Fail(ErrShape, "the input %v, with padding %v, is smaller than the window %v", x.shape(), o.Padding, o.Size)
		}
		size[d] = room/o.Stride[d] + 1
	}
	return c.pool(x, device.Pool{Size: o.Size, Stride: o.Stride, Padding: o.Padding}, size, largest)
}

func adaptive(op string, x *Tensor, size [2]int, largest bool) *Tensor {
	c := beginFloat(op, 1, x)
	if c.images(x); min(size[0], size[1]) < 1 {
		c.Fail(ErrArgument, "the size %v must be positive", size)
	}
	return c.pool(x, device.Pool{}, size, largest)
}

func (c call) pool(x *Tensor, op device.Pool, size [2]int, largest bool) *Tensor {
	out := c.image(x.DType(), x.Size(0), x.Size(1), size[0], size[1])
	op.X, op.Y = x.view(), out.view()
	if largest {
		op.Where = c.image(x.DType().compute(), out.shape()...).view()
	}
	c.Run(&op)
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		b, back := c.back(g), op
		grad := b.image(g.DType(), x.shape()...)
		back.Pass, back.X, back.Y = device.InputGradient, grad.view(), g.view()
		b.Run(&back)
		return grad
	}, x)
}
