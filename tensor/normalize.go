package tensor

import "github.com/ferry/ferry/internal/device"

// LayerNorm gives the last axis of x zero mean and unit variance, and then applies
// weight and bias, either of which may be nil. eps is added to the variance.
func LayerNorm(x, weight, bias *Tensor, eps float64) *Tensor {
	return normalize("LayerNorm", x, weight, bias, eps, true)
}

// RMSNorm gives the last axis of x a mean square of one, and then applies weight,
// which may be nil.
func RMSNorm(x, weight *Tensor, eps float64) *Tensor {
	return normalize("RMSNorm", x, weight, nil, eps, false)
}

func normalize(name string, x, weight, bias *Tensor, eps float64, center bool) *Tensor {
	c := beginFloat(name, 1, x, weight, bias)
	if x.Rank() == 0 || x.Size(-1) == 0 {
		c.Fail(ErrShape, "the input %v has nothing along its last axis", x.shape())
	}
	if weight != nil && weight.Rank() == 1 && weight.Len() != x.Size(-1) {
		c.Fail(ErrShape, "the input is %v, and its last axis must match the weight, %v", x.shape(), weight.shape())
	}
	c.vector("weight", weight, x.Size(-1))
	c.vector("bias", bias, x.Size(-1))
	in := c.rows(x)
	out, stats := c.empty(x.DType(), in.shape()...), c.empty(x.DType().compute(), in.Size(0), 2)
	op := device.Normalize{
		X: in.view(), Weight: weight.view(), Bias: bias.view(), Y: out.view(), Stats: stats.view(), Eps: eps, Center: center,
	}
	c.Run(&op)
	return c.unrows(c.record(out, func(g *Tensor, input int) (grad *Tensor) {
		b, back := c.back(g), op
		switch input {
		case 0:
			back.Pass, grad = device.InputGradient, b.empty(g.DType(), g.shape()...)
		case 1:
			back.Pass, grad = device.WeightGradient, b.empty(weight.wideDType(), weight.shape()...)
		default:
			return b.sumLike(g, bias)
		}
		back.Y, back.Grad = g.view(), grad.view()
		b.Run(&back)
		return grad
	}, in, weight, bias), x)
}

// BatchNorm gives each channel of x [batch, channels, ...] zero mean and unit
// variance, and then applies weight and bias, either of which may be nil. It also
// returns the channels' means and variances (divided by n), as constants that are
// at least float32.
func BatchNorm(x, weight, bias *Tensor, eps float64) (y, mean, variance *Tensor) {
	c := beginFloat("BatchNorm", 1, x, weight, bias)
	share, n := c.Share(), 0.0
	if x.Rank() >= 2 && x.Len() > 0 {
		n = float64(share.Count(c.Op, x.Len()/x.Size(1)))
	}
	if n < 2 {
		c.Fail(ErrShape, "the input is %v, and must be [batch, channels, ...] with more than one value in each channel", x.shape())
	}
	c.vector("weight", weight, x.Size(1))
	c.vector("bias", bias, x.Size(1))
	set, wide := axisSet(1<<x.Rank()-1)&^2, x.DType().compute()
	everywhere := func(sum *Tensor) *Tensor {
		if share == nil {
			return sum
		}
		return (*Tensor)(share.Sum(c.Op, sum.core())).cast(wide)
	}
	perChannel := func(t *Tensor) *device.View { return spread(t, set, x.shape()).view() }

	mean = everywhere(c.reduce(device.Sum, x, set, wide)).DivScalar(n)
	centered := c.apply(device.Sub, wide, x.view(), perChannel(mean))
	squares := centered.Square()
	variance = everywhere(c.reduce(device.Sum, squares, set, wide)).DivScalar(n)
	squares.core().Free()
	inverse := variance.AddScalar(eps).Sqrt().Reciprocal()
	scale, shift := inverse, zero
	if weight != nil {
		scale = c.apply(device.Mul, wide, inverse.view(), weight.view())
	}
	if bias != nil {
		shift = perChannel(bias)
	}
	y = c.apply(device.MulAdd, x.DType(), centered.view(), perChannel(scale), shift)

	// All three gradients come from the same two sums, Σg and Σg·x̂.
	var summed, plain, weighted *Tensor
	return c.record(y, func(g *Tensor, input int) *Tensor {
		b := c.back(g)
		if summed != g {
			summed, plain = g, b.reduce(device.Sum, g, set, wide)
			weighted = b.reduce(device.Sum, b.apply(device.Mul, wide, centered.view(), g.view()), set, wide).Mul(inverse)
		}
		switch input {
		case 1:
			return weighted.cast(weight.wideDType())
		case 2:
			return plain.cast(bias.wideDType())
		}
		slope, offset := everywhere(weighted).Mul(inverse).Mul(scale).DivScalar(-n), everywhere(plain).Mul(scale).DivScalar(-n)
		if share != nil && share.Rows == 0 {
			return g.NewFull(0, g.shape()...)
		}
		correction := b.apply(device.MulAdd, wide, centered.view(), perChannel(slope), perChannel(offset))
		return b.apply(device.MulAdd, g.DType(), g.view(), perChannel(scale), correction.view())
	}, x, weight, bias), mean, variance
}
