package tensor

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
)

// ConvOptions shape a convolution. Each pair is for the height and the width. A zero
// Stride, Dilation or Groups means one.
type ConvOptions struct {
	Stride, Padding, Dilation [2]int
	// OutputPadding lengthens the result of a transposed convolution at its far edges.
	OutputPadding [2]int
	Groups        int
}

// image returns an uninitialised [N,C,H,W] tensor that lies channels-last in memory,
// the order in which images are computed.
func (c call) image(dtype DType, shape ...int) *Tensor {
	channels, height, width := shape[1], shape[2], shape[3]
	return (*Tensor)(c.NewStrided(dtype.raw(), shape, []int{height * width * channels, 1, width * channels, channels}))
}

func (c call) images(x *Tensor) {
	if x.Rank() != 4 || device.Count(x.shape()[1:]) == 0 {
		c.Fail(ErrShape, "the input is %v, and must be [batch, channels, height, width]", x.shape())
	}
}

// A convolution is a device.Conv without its operands.
type convolution device.Conv

func (c call) convolution(x, weight *Tensor, o ConvOptions) convolution {
	v := convolution{Padding: o.Padding, Groups: cmp.Or(o.Groups, 1)}
	for d := range 2 {
		v.Stride[d], v.Dilation[d] = cmp.Or(o.Stride[d], 1), cmp.Or(o.Dilation[d], 1)
		if min(v.Stride[d], v.Dilation[d], v.Padding[d], o.OutputPadding[d], v.Groups) < 0 {
			c.Fail(ErrArgument, "the options %+v have a negative value", o)
		}
	}
	if c.images(x); weight.Rank() != 4 || weight.Len() == 0 || weight.Size(0)%v.Groups != 0 {
		c.Fail(ErrShape, "the weight is %v, and must have four axes, the first a multiple of the %d groups", weight.shape(), v.Groups)
	}
	return v
}

func (v convolution) run(c call, pass device.Pass, x, weight, bias, y *Tensor) {
	op := device.Conv(v)
	op.Pass, op.X, op.W, op.Bias, op.Y = pass, x.view(), weight.view(), bias.view(), y.view()
	c.Run(&op)
}

// reach is how many input positions one window spans along axis d.
func (v convolution) reach(weight *Tensor, d int) int { return v.Dilation[d]*(weight.Size(2+d)-1) + 1 }

// allButChannels are the axes over which the gradient of a bias is summed.
const allButChannels axisSet = 0b1101

// Conv2d slides weight [out, in/groups, kH, kW] over x [batch, in, H, W], without
// flipping it, and adds bias [out], which may be nil.
func Conv2d(x, weight, bias *Tensor, opts ConvOptions) *Tensor {
	c := beginFloat("Conv2d", 2, x, weight, bias)
	v := c.convolution(x, weight, opts)
	if x.Size(1) != weight.Size(1)*v.Groups {
		c.Fail(ErrShape, "the input %v has %d channels, and the weight %v takes %d",
			x.shape(), x.Size(1), weight.shape(), weight.Size(1)*v.Groups)
	}
	if c.vector("bias", bias, weight.Size(0)); opts.OutputPadding != [2]int{} {
		c.Fail(ErrArgument, "only a transposed convolution has output padding")
	}
	shape := []int{x.Size(0), weight.Size(0), 0, 0}
	for d := range 2 {
		room := x.Size(2+d) + 2*v.Padding[d] - v.reach(weight, d)
		if room < 0 {
			c.Fail(ErrShape, "the input %v, with padding %v, is smaller than the filter %v at dilation %v",
				x.shape(), v.Padding, weight.shape(), v.Dilation)
		}
		shape[2+d] = room/v.Stride[d] + 1
	}
	out := c.image(x.DType(), shape...)
	v.run(c, device.Forward, x, weight, bias, out)
	return c.record(out, func(g *Tensor, input int) (grad *Tensor) {
		switch b := c.back(g); input {
		case 0:
			grad = b.image(g.DType(), x.shape()...)
			v.run(b, device.InputGradient, grad, weight, nil, g)
		case 1:
			grad = b.empty(weight.wideDType(), weight.shape()...)
			v.run(b, device.WeightGradient, x, grad, nil, g)
		default:
			grad = b.reduce(device.Sum, g, allButChannels, bias.wideDType())
		}
		return grad
	}, x, weight, bias)
}

// ConvTranspose2d is the adjoint of Conv2d, for x [batch, in, H, W], weight
// [in, out/groups, kH, kW] and bias [out], which may be nil.
func ConvTranspose2d(x, weight, bias *Tensor, opts ConvOptions) *Tensor {
	c := beginFloat("ConvTranspose2d", 2, x, weight, bias)
	v := c.convolution(x, weight, opts)
	if x.Size(1) != weight.Size(0) {
		c.Fail(ErrShape, "the input %v has %d channels, and the weight %v takes %d",
			x.shape(), x.Size(1), weight.shape(), weight.Size(0))
	}
	shape := []int{x.Size(0), weight.Size(1) * v.Groups, 0, 0}
	c.vector("bias", bias, shape[1])
	for d := range 2 {
		if opts.OutputPadding[d] >= max(v.Stride[d], v.Dilation[d]) {
			c.Fail(ErrArgument, "the output padding %v must be less than the stride or the dilation", opts.OutputPadding)
		}
		shape[2+d] = (x.Size(2+d)-1)*v.Stride[d] - 2*v.Padding[d] + v.reach(weight, d) + opts.OutputPadding[d]
		if shape[2+d] < 1 {
			c.Fail(ErrShape, "the padding %v leaves nothing of the result for the input %v", v.Padding, x.shape())
		}
	}
	out := c.image(x.DType(), shape...)
	v.run(c, device.InputGradient, out, weight, bias, x)
	return c.record(out, func(g *Tensor, input int) (grad *Tensor) {
		switch b := c.back(g); input {
		case 0:
			grad = b.image(g.DType(), x.shape()...)
			v.run(b, device.Forward, g, weight, nil, grad)
		case 1:
			grad = b.empty(weight.wideDType(), weight.shape()...)
			v.run(b, device.WeightGradient, g, grad, nil, x)
		default:
			grad = b.reduce(device.Sum, g, allButChannels, bias.wideDType())
		}
		return grad
	}, x, weight, bias)
}
