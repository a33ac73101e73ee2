package tensor

import (
	"math"

	"github.com/ferry/ferry/internal/device"
)

// unary applies fn to floats. Its gradient gets x and y = fn(x) in the scope of g.
func unary(op string, fn device.Func, t *Tensor, gradient func(g, x, y *Tensor) *Tensor) *Tensor {
	return beginFloat(op, 1, t).unary(fn, t, gradient)
}

func (c call) unary(fn device.Func, t *Tensor, gradient func(g, x, y *Tensor) *Tensor) *Tensor {
	c.numeric(t)
	out := c.apply(fn, t.DType(), t.view())
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		b := c.back(g)
		return gradient(g, b.adopt(t), b.adopt(out))
	}, t)
}

// adopt returns t as a constant in c's scope.
func (c call) adopt(t *Tensor) *Tensor { return (*Tensor)(c.Adopt(t.core())) }

// fused applies a gradient function to g and a saved tensor, in place if it can.
func fused(fn device.Func, g, saved *Tensor, constants ...*device.View) *Tensor {
	c, op := begin("Backward", g), &device.Map{Func: fn, Out: g.view(), In: [4]*device.View{g.view(), saved.view()}}
	if copy(op.In[2:], constants); !g.core().Spent() {
		return c.apply(fn, g.DType(), op.In[:2+len(constants)]...)
	}
	c.Run(op)
	return g
}

func flat(g, _, _ *Tensor) *Tensor { return g.NewFull(0, g.shape()...) }

// Abs returns |t|. Its gradient at zero is zero.
func (t *Tensor) Abs() *Tensor {
	return begin("Abs", t).unary(device.Abs, t, func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Sign()) })
}

// Sign returns -1, 0 or 1.
func (t *Tensor) Sign() *Tensor { return begin("Sign", t).unary(device.Sign, t, flat) }

// Floor rounds down.
func (t *Tensor) Floor() *Tensor { return unary("Floor", device.Floor, t, flat) }

// Ceil rounds up.
func (t *Tensor) Ceil() *Tensor { return unary("Ceil", device.Ceil, t, flat) }

// Round rounds to the nearest whole number, and a tie to the even one.
func (t *Tensor) Round() *Tensor { return unary("Round", device.Round, t, flat) }

// Sqrt returns √t.
func (t *Tensor) Sqrt() *Tensor {
	return unary("Sqrt", device.Sqrt, t, func(g, _, y *Tensor) *Tensor { return g.Div(y.MulScalar(2)) })
}

// Reciprocal returns 1/t.
func (t *Tensor) Reciprocal() *Tensor {
	c := beginFloat("Reciprocal", 1, t)
	out := c.apply(device.Div, t.DType(), one, t.view())
	return c.record(out, func(g *Tensor, _ int) *Tensor { return g.Mul(out).Mul(out).Neg() }, t)
}

// Exp returns eᵗ. Results near and below the smallest normal float are zero.
func (t *Tensor) Exp() *Tensor {
	return unary("Exp", device.Exp, t, func(g, _, y *Tensor) *Tensor { return g.Mul(y) })
}

// Expm1 returns eᵗ - 1, accurately near zero.
func (t *Tensor) Expm1() *Tensor {
	return unary("Expm1", device.Expm1, t, func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Exp()) })
}

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor {
	return unary("Log", device.Log, t, func(g, x, _ *Tensor) *Tensor { return g.Div(x) })
}

// Log1p returns log(1 + t), accurately near zero.
func (t *Tensor) Log1p() *Tensor {
	return unary("Log1p", device.Log1p, t, func(g, x, _ *Tensor) *Tensor { return g.Div(x.AddScalar(1)) })
}

// Sin returns the sine of radians.
func (t *Tensor) Sin() *Tensor {
	return unary("Sin", device.Sin, t, func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Cos()) })
}

// Cos returns the cosine of radians.
func (t *Tensor) Cos() *Tensor {
	return unary("Cos", device.Cos, t, func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Sin()).Neg() })
}

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor {
	return unary("Erf", device.Erf, t, func(g, x, _ *Tensor) *Tensor {
		return g.Mul(x.Square().Neg().Exp()).MulScalar(2 / math.SqrtPi)
	})
}

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor {
	return unary("Tanh", device.Tanh, t, func(g, _, y *Tensor) *Tensor { return fused(device.TanhGrad, g, y) })
}

// Sigmoid returns 1/(1 + e⁻ᵗ).
func (t *Tensor) Sigmoid() *Tensor {
	return unary("Sigmoid", device.Sigmoid, t, func(g, _, y *Tensor) *Tensor { return fused(device.SigmoidGrad, g, y) })
}

// GELU returns t·Φ(t), with the normal distribution's Φ and not the tanh approximation.
func (t *Tensor) GELU() *Tensor {
	return unary("GELU", device.GELU, t, func(g, x, _ *Tensor) *Tensor { return fused(device.GELUGrad, g, x) })
}

// Softplus returns log(1 + eᵗ), without overflow.
func (t *Tensor) Softplus() *Tensor {
	return unary("Softplus", device.Softplus, t, func(g, x, _ *Tensor) *Tensor { return g.Mul(x.Sigmoid()) })
}

// Lgamma returns log |Γ(t)|.
func (t *Tensor) Lgamma() *Tensor {
	return unary("Lgamma", device.Lgamma, t, func(g, x, _ *Tensor) *Tensor {
		return g.Mul(begin("Backward", g).apply(device.Digamma, g.DType(), x.view()))
	})
}

// ReLU returns max(t, 0). Its gradient at zero is zero.
func (t *Tensor) ReLU() *Tensor {
	c := beginFloat("ReLU", 1, t)
	out := c.apply(device.Gate, t.DType(), t.view(), t.view())
	return c.record(out, func(g *Tensor, _ int) *Tensor { return fused(device.Gate, g, out) }, t)
}

// LeakyReLU returns t where it is positive, and slope·t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor {
	c := beginFloat("LeakyReLU", 1, t)
	out := c.apply(device.Leaky, t.DType(), t.view(), t.view(), constant(slope))
	return c.record(out, func(g *Tensor, _ int) *Tensor { return fused(device.Leaky, g, t, constant(slope)) }, t)
}

// Clamp limits t to [low, high]. Either may be infinite.
func (t *Tensor) Clamp(low, high float64) *Tensor {
	c := begin("Clamp", t)
	if c.numeric(t); !(low <= high) {
		c.Fail(ErrArgument, "the range from %g to %g is empty", low, high)
	}
	if !t.DType().IsFloat() {
		const largest = 1<<63 - 1024 // the last float64 that an int64 holds
		low, high = max(low, -largest), min(high, largest)
	}
	from, to := c.scalar(low, t.DType()), c.scalar(high, t.DType())
	out := c.apply(device.Clamp, t.DType(), t.view(), from, to)
	return c.record(out, func(g *Tensor, _ int) *Tensor { return fused(device.Between, g, t, from, to) }, t)
}
