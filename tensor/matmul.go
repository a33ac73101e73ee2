package tensor

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// product multiplies matrices whose batch axes are equal.
func (c call) product(a, b, bias *Tensor, dtype DType) *Tensor {
	last := a.Rank() - 1
	var room [device.MaxRank]int
	out := c.empty(dtype, append(append(room[:0], a.shape()[:last]...), b.shape()[last])...)
	c.Run(&device.MatMul{Out: out.view(), A: a.view(), B: b.view(), Bias: bias.view()})
	return out
}

func (t *Tensor) turned() *Tensor { return t.swapped(t.Rank()-2, t.Rank()-1) }

// productLike is the product that is input's gradient. It is laid out like input,
// so the gradient of a transposed weight needs no turning afterwards.
func (c call) productLike(input, a, b *Tensor) *Tensor {
	if strides := input.view().Strides; strides[len(strides)-1] != 1 && strides[len(strides)-2] == 1 {
		return c.product(b.turned(), a.turned(), nil, input.wideDType()).turned()
	}
	return c.product(a, b, nil, input.wideDType())
}

// rows views t as a matrix of its last axis.
func (c call) rows(t *Tensor) *Tensor {
	if t.Rank() == 2 {
		return t
	}
	last := t.Rank() - 1
	return c.reshape(t, []int{device.Count(t.shape()[:last]), t.shape()[last]})
}

// unrows gives a matrix the leading axes of like.
func (c call) unrows(matrix, like *Tensor) *Tensor {
	if like.Rank() == 2 {
		return matrix
	}
	shape := like.Shape()
	shape[len(shape)-1] = matrix.shape()[1]
	return c.reshape(matrix, shape)
}

// MatMul multiplies the matrices in the last two axes, and broadcasts the others.
// As in NumPy, a vector counts as a row on the left and as a column on the right.
func (t *Tensor) MatMul(u *Tensor) *Tensor {
	c := beginFloat("MatMul", 2, t, u)
	if t.Rank() == 0 || u.Rank() == 0 || t.Size(-1) != u.Size(max(0, u.Rank()-2)) {
		c.Fail(ErrShape, "%v cannot be multiplied by %v", t.shape(), u.shape())
	}
	switch {
	case u.Rank() == 1:
		return t.MatMul(u.Unsqueeze(1)).Squeeze(-1)
	case u.Rank() == 2:
		return c.unrows(c.matMul(c.rows(t), u), t)
	case t.Rank() == 1:
		return t.Unsqueeze(0).MatMul(u).Squeeze(-2)
	}
	batch := c.broadcast(t.shape()[:t.Rank()-2], u.shape()[:u.Rank()-2])
	batched := func(m *Tensor) *Tensor {
		if shape := slices.Concat(batch, m.shape()[m.Rank()-2:]); !slices.Equal(shape, m.shape()) {
			return m.Expand(shape...)
		}
		return m
	}
	return c.matMul(batched(t), batched(u))
}

func (c call) matMul(a, b *Tensor) *Tensor {
	return c.record(c.product(a, b, nil, a.DType()), func(g *Tensor, input int) *Tensor {
		if input == 0 {
			return c.back(g).productLike(a, g, b.turned())
		}
		return c.back(g).productLike(b, a.turned(), g)
	}, a, b)
}

// Linear returns x·weightᵀ + bias for x [..., in], weight [out, in] and bias [out],
// which may be nil.
func Linear(x, weight, bias *Tensor) *Tensor {
	c := beginFloat("Linear", 2, x, weight, bias)
	if x.Rank() == 0 || weight.Rank() != 2 || x.Size(-1) != weight.Size(1) {
		c.Fail(ErrShape, "the input is %v, and its last axis must match the second of the weight, %v", x.shape(), weight.shape())
	}
	c.vector("bias", bias, weight.Size(0))
	in := c.rows(x)
	out := c.record(c.product(in, weight.turned(), bias, x.DType()), func(g *Tensor, input int) *Tensor {
		switch b := c.back(g); input {
		case 0:
			return b.product(g, weight, nil, g.DType())
		case 1:
			return b.productLike(weight, g.turned(), in)
		default:
			return b.sumLike(g, bias)
		}
	}, in, weight, bias)
	return c.unrows(out, x)
}

// vector panics unless t is nil or has the one axis of size n.
func (c call) vector(name string, t *Tensor, n int) {
	if t != nil && (t.Rank() != 1 || t.Len() != n) {
		c.Fail(ErrShape, "the %s is %v, and must be [%d]", name, t.shape(), n)
	}
}
