package tensor

import (
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// AttentionOptions restrict what each query sees.
type AttentionOptions struct {
	// Causal lets query i see only the keys up to i.
	Causal bool
	// Mask broadcasts to [..., queries, keys]. Bools are true where a query may look,
	// and floats are added to the scores. A query that sees nothing gives zeros.
	Mask *Tensor
	// Dropout is the probability of dropping an attention weight, as drawn from RNG.
	Dropout float64
	RNG     *RNG
}

// Attention returns softmax(query·keyᵀ/√d)·value, for query [..., queries, d],
// key [..., keys, d] and value [..., keys, width].
func Attention(query, key, value *Tensor, opts AttentionOptions) *Tensor {
	c := beginFloat("Attention", 3, query, key, value)
	if min(query.Rank(), key.Rank(), value.Rank()) < 2 || query.Size(-1) != key.Size(-1) || key.Size(-2) != value.Size(-2) {
		c.Fail(ErrShape, "the query %v, key %v and value %v do not fit together", query.shape(), key.shape(), value.shape())
	}
	wide, mask := query.DType().compute(), opts.Mask
	form := device.Softmax{Scale: 1 / math.Sqrt(float64(query.Size(-1))), Causal: opts.Causal, Masked: mask != nil}
	if batch := query.shape()[:query.Rank()-2]; mask == nil && opts.Dropout == 0 && min(query.Len(), value.Len()) > 0 &&
		slices.Equal(batch, key.shape()[:key.Rank()-2]) && slices.Equal(batch, value.shape()[:value.Rank()-2]) {
		return c.attention(query, key, value, device.Attention{Scale: form.Scale, Causal: form.Causal})
	}
	scores := query.cast(wide).MatMul(key.cast(wide).T())
	if mask != nil {
		if begin(c.Op, query, mask); mask.DType() == Bool {
			scores = Where(mask, scores, scores.NewFull(math.Inf(-1)))
		} else {
			c.alike(query, mask)
			scores, form.Scale = scores.MulScalar(form.Scale).Add(mask.cast(wide)), 1
		}
	}
	weights := begin(c.Op, scores).softmax(scores, form)
	if opts.Dropout != 0 {
		weights = opts.RNG.Dropout(weights, opts.Dropout)
	}
	return weights.MatMul(value.cast(wide)).cast(query.DType())
}

// attention is one operation, which keeps no matrix of scores for its gradient.
func (c call) attention(query, key, value *Tensor, op device.Attention) *Tensor {
	out := c.rowsLike(query, value.Size(-1))
	op.Q, op.K, op.V, op.Y = query.view(), key.view(), value.view(), out.view()
	c.Run(&op)
	var seen *Tensor
	var grads [3]*Tensor
	return c.record(out, func(g *Tensor, input int) *Tensor {
		if b, back := c.back(g), op; seen != g {
			for i, t := range []*Tensor{query, key, value} {
				grads[i] = b.rowsLike(t, t.Size(-1))
			}
			back.Pass, back.Y, back.DQ, back.DK, back.DV = device.InputGradient, g.view(), grads[0].view(), grads[1].view(), grads[2].view()
			b.Run(&back)
			seen = g
		}
		return grads[input]
	}, query, key, value)
}

// rowsLike returns contiguous rows of this width, in the order in which t has its own.
// Heads that were split off a vector then join again without a copy.
func (c call) rowsLike(t *Tensor, width int) *Tensor {
	order, last := device.View{Shape: t.Shape(), Strides: slices.Clone(t.view().Strides)}, t.Rank()-1
	order.Shape[last], order.Strides[last] = width, -1
	return (*Tensor)(c.NewStrided(t.DType().raw(), order.Shape, packed(&order)))
}
