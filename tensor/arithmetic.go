package tensor

import "github.com/ferry/ferry/internal/device"

func (c call) numeric(t *Tensor) {
	if t.DType() == Bool {
		c.Fail(ErrArgument, "it needs numbers, and got bool; convert with As")
	}
}

// binary applies fn. The gradient has the shape of the result, and is summed from there.
func (c call) binary(fn device.Func, t, u *Tensor, gradient func(g, out *Tensor, input int) *Tensor) *Tensor {
	c.alike(t, u)
	c.numeric(t)
	out := c.apply(fn, t.DType(), t.view(), u.view())
	if !c.Records(t.core(), u.core()) {
		return out
	}
	return c.record(out, func(g *Tensor, input int) *Tensor {
		return c.back(g).sumLike(gradient(g, out, input), pick(input, t, u))
	}, t, u)
}

func pick(i int, tensors ...*Tensor) *Tensor { return tensors[i] }

// Add returns t + u.
func (t *Tensor) Add(u *Tensor) *Tensor {
	return begin("Add", t, u).binary(device.Add, t, u, func(g, _ *Tensor, _ int) *Tensor { return g })
}

// Sub returns t - u.
func (t *Tensor) Sub(u *Tensor) *Tensor {
	return begin("Sub", t, u).binary(device.Sub, t, u, func(g, _ *Tensor, input int) *Tensor {
		if input == 0 {
			return g
		}
		return g.Neg()
	})
}

// Mul returns t · u, element by element.
func (t *Tensor) Mul(u *Tensor) *Tensor {
	return begin("Mul", t, u).binary(device.Mul, t, u, func(g, _ *Tensor, input int) *Tensor {
		return g.Mul(pick(input, u, t))
	})
}

// Div returns t / u. It needs floats.
func (t *Tensor) Div(u *Tensor) *Tensor {
	return beginFloat("Div", 2, t, u).binary(device.Div, t, u, func(g, out *Tensor, input int) *Tensor {
		if input == 0 {
			return g.Div(u)
		}
		return g.Div(u).Mul(out).Neg()
	})
}

// Pow returns t to the power of u.
func (t *Tensor) Pow(u *Tensor) *Tensor {
	c := beginFloat("Pow", 2, t, u)
	return c.binary(device.Pow, t, u, func(g, out *Tensor, input int) *Tensor {
		// Where the other operand is zero the slope is zero, though the formula gives NaN.
		b, dtype := c.back(g), g.DType()
		if input == 0 {
			slope := b.apply(device.Pow, dtype, t.view(), b.apply(device.Sub, dtype.compute(), u.view(), one).view()).Mul(u)
			return g.Mul(b.apply(device.Where, dtype, u.view(), slope.view(), zero))
		}
		slope := b.apply(device.Log, dtype, t.view()).Mul(out)
		return g.Mul(b.apply(device.Where, dtype, t.view(), slope.view(), zero))
	})
}

// Maximum returns the larger of t and u, or NaN if either is. A tie shares the gradient.
func (t *Tensor) Maximum(u *Tensor) *Tensor { return extreme("Maximum", device.Maximum, t, u) }

// Minimum is Maximum for the smaller.
func (t *Tensor) Minimum(u *Tensor) *Tensor { return extreme("Minimum", device.Minimum, t, u) }

func extreme(op string, fn device.Func, t, u *Tensor) *Tensor {
	c := begin(op, t, u)
	return c.binary(fn, t, u, func(g, out *Tensor, input int) *Tensor {
		b := c.back(g)
		won := b.apply(device.Equal, g.DType(), pick(input, t, u).view(), out.view())
		tied := b.apply(device.Equal, g.DType(), t.view(), u.view())
		return g.Mul(b.apply(device.MulAdd, g.DType(), tied.view(), constant(-0.5), won.view()))
	})
}

func (c call) withScalar(fn device.Func, t *Tensor, s float64, gradient rule) *Tensor {
	c.numeric(t)
	return c.record(c.apply(fn, t.DType(), t.view(), c.scalar(s, t.DType())), gradient, t)
}

// AddScalar returns t + s.
func (t *Tensor) AddScalar(s float64) *Tensor {
	return begin("AddScalar", t).withScalar(device.Add, t, s, func(g *Tensor, _ int) *Tensor { return g })
}

// MulScalar returns t · s.
func (t *Tensor) MulScalar(s float64) *Tensor {
	return begin("MulScalar", t).withScalar(device.Mul, t, s, func(g *Tensor, _ int) *Tensor { return g.MulScalar(s) })
}

// DivScalar returns t / s. It needs floats.
func (t *Tensor) DivScalar(s float64) *Tensor {
	return beginFloat("DivScalar", 1, t).withScalar(device.Div, t, s, func(g *Tensor, _ int) *Tensor { return g.DivScalar(s) })
}

// PowScalar returns t to the power of s.
func (t *Tensor) PowScalar(s float64) *Tensor {
	c := beginFloat("PowScalar", 1, t)
	if s == 2 {
		return t.Square()
	}
	return c.withScalar(device.Pow, t, s, func(g *Tensor, _ int) *Tensor {
		if s == 0 {
			return g.MulScalar(0)
		}
		return g.MulScalar(s).Mul(c.back(g).apply(device.Pow, g.DType(), t.view(), constant(s-1)))
	})
}

// Neg returns -t.
func (t *Tensor) Neg() *Tensor {
	return begin("Neg", t).withScalar(device.Mul, t, -1, func(g *Tensor, _ int) *Tensor { return g.Neg() })
}

// Square returns t · t.
func (t *Tensor) Square() *Tensor {
	c := begin("Square", t)
	c.numeric(t)
	return c.record(c.apply(device.Mul, t.DType(), t.view(), t.view()), func(g *Tensor, _ int) *Tensor {
		return g.Mul(t).MulScalar(2)
	}, t)
}
