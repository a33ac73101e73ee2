package tensor

import "github.com/ferry/ferry/internal/device"

// Softmax returns eᵗ, scaled to add up to one along axis.
func (t *Tensor) Softmax(axis int) *Tensor { return t.softmaxAlong("Softmax", axis, false) }

// LogSoftmax returns the logarithm of Softmax, without underflow.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.softmaxAlong("LogSoftmax", axis, true) }

func (t *Tensor) softmaxAlong(op string, axis int, log bool) *Tensor {
	c, form := beginFloat(op, 1, t), device.Softmax{Scale: 1, Log: log}
	if resolve(op, axis, t.Rank()) == t.Rank()-1 {
		return c.softmax(t, form)
	}
	return c.softmax(t.Transpose(axis, -1), form).Transpose(axis, -1)
}

func (c call) softmax(t *Tensor, op device.Softmax) *Tensor {
	out := c.empty(t.DType(), t.shape()...)
	op.Out, op.X = out.view(), t.view()
	c.Run(&op)
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		b, back := c.back(g), op
		grad := b.empty(g.DType(), g.shape()...)
		back.Out, back.X, back.Grad = grad.view(), out.view(), g.view()
		b.Run(&back)
		return grad
	}, t)
}
