package nn

import (
	"cmp"
	"math"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/tensor"
)

// MultiheadAttention is PyTorch's, with the batch first.
type MultiheadAttention struct {
	// InProjWeight is [3·width, width]: the projections of the query, key and value. With KVHeads, the last two have
	// fewer rows.
	InProjWeight *tensor.Tensor
	InProjBias   *tensor.Tensor `ferry:"optional"`
	// InProjLoRA is nil unless [AddLoRA] has chosen the layer.
	InProjLoRA *LoRA `ferry:"optional,name=in_proj_lora"`
	OutProj    *Linear
	dropout    *Dropout
	heads      int  `ferry:"config"`
	causal     bool `ferry:"config"`
	// kvHeads is zero if it equals heads, and rotaryBase is zero without rotary positions.
	kvHeads           int     `ferry:"config,optional"`
	rotaryBase        float64 `ferry:"config,optional"`
	rotaryInterleaved bool    `ferry:"config,optional"`
}

const attentionOptions = "Causal DropoutRate KVHeads Rotary"

// KVHeads gives attention only n heads of keys and values, each of which serves a group of the query's heads.
func KVHeads(n int) Option { return Option{"KVHeads", func(s *settings) { s.kvHeads = n }} }

// NewMultiheadAttention takes the options Causal, DropoutRate, KVHeads, Rotary and NoBias.
func NewMultiheadAttention(rng *tensor.RNG, width, heads int, opts ...Option) *MultiheadAttention {
	const op = "NewMultiheadAttention"
	defer fault.Claim(op)
	s := configure(op, settings{kvHeads: heads}, opts, attentionOptions+" NoBias")
	return newAttention(op, rng, width, heads, s)
}

func newAttention(op string, rng *tensor.RNG, width, heads int, s settings) *MultiheadAttention {
	positive(op, "the width and heads", width, heads)
	if width%heads != 0 {
		badArgument(op, "a width of %d does not divide into %d heads", width, heads)
	}
	if s.kvHeads < 1 || heads%s.kvHeads != 0 {
		badArgument(op, "%d heads do not divide into a group for each of %d KVHeads", heads, s.kvHeads)
	}
	probability(op, "the dropout rate", s.dropout)

	m := &MultiheadAttention{heads: heads, causal: s.causal}
	if s.kvHeads != heads {
		m.kvHeads = s.kvHeads
	}
	depth := width / heads
	if s.rotary != nil {
		if depth%2 != 0 {
			badArgument(op, "Rotary turns pairs of features, and a head has %d", depth)
		}
		m.rotaryBase, m.rotaryInterleaved = s.rotary.checkedBase(op), s.rotary.Interleaved
	}

	projected := width + 2*s.kvHeads*depth
	m.InProjWeight = uniform(rng, math.Sqrt(6/float64(projected+width)), projected, width)
	m.OutProj = NewLinear(rng, width, width, NoBias())
	m.dropout = NewDropout(rng, s.dropout)
	if !s.noBias {
		m.InProjBias = zerosBeside(m.InProjWeight, projected)
		m.OutProj.Bias = zerosBeside(m.InProjWeight, width)
	}
	return m
}

// Forward is self-attention over [batch, time, width].
func (m *MultiheadAttention) Forward(x *tensor.Tensor) *tensor.Tensor { return m.Attend(x, x, x, nil) }

// Attend lets query [batch, queries, width] look at key and value [batch, keys, width].
// mask is nil, or broadcasts to [batch, heads, queries, keys]: floats are added to the
// scores, and bools are true where a query may look (the reverse of PyTorch's attn_mask).
// For Causal and Rotary, the positions of both the queries and the keys start at zero.
func (m *MultiheadAttention) Attend(query, key, value, mask *tensor.Tensor) *tensor.Tensor {
	const op = "MultiheadAttention"
	defer fault.Claim(op)
	q, k, v := m.project(op, query, key, value, 0)
	return m.mix(op, q, k, v, tensor.AttentionOptions{Causal: m.causal, Mask: mask})
}

// Decode is self-attention for the positions x [batch, time, width] that follow those in the cache, and adds them to
// it. A sequence that is decoded in pieces gives what Forward gives for the whole. The layer must be Causal, or have a
// mask. That is as for Attend, and its keys are the cached positions and then the new ones.
func (m *MultiheadAttention) Decode(x, mask *tensor.Tensor, cache *KVCache) *tensor.Tensor {
	const op = "MultiheadAttention.Decode"
	defer fault.Claim(op)
	if cache == nil {
		badArgument(op, "the cache is nil; start with an empty one, &nn.KVCache{}")
	}
	if !m.causal && mask == nil {
		badArgument(op, "the cached positions cannot see later ones, so the layer must be Causal or be given a mask")
	}
	q, k, v := m.project(op, x, x, x, cache.Len())
	longer := cache.extended(op, k, v)
	y := m.mix(op, q, longer.Key, longer.Value, tensor.AttentionOptions{CausalLowerRight: m.causal, Mask: mask})
	longer.Key.Keep()
	longer.Value.Keep()
	*cache = longer
	return y
}

// project returns three tensors [batch, heads, time, width/heads], whose positions start at first.
func (m *MultiheadAttention) project(op string, query, key, value *tensor.Tensor, first int) (q, k, v *tensor.Tensor) {
	width := m.InProjWeight.Size(1)
	parts := []*tensor.Tensor{query, key, value}
	for _, x := range parts {
		checkAlike(op, x, m.InProjWeight)
		if x.Rank() != 3 || x.Size(2) != width {
			fault.Fail(op, fault.ErrShape, "an input is %v, and must be [batch, time, %d]", x.Shape(), width)
		}
	}

	depth := width / m.heads
	kvWidth := cmp.Or(m.kvHeads, m.heads) * depth
	sizes := []int{width, kvWidth, kvWidth}
	if query == key && key == value {
		projected := tensor.Linear(query, m.InProjWeight, m.InProjBias)
		parts = m.InProjLoRA.add(projected, query, 0).Split(2, sizes...)
	} else {
		from := 0
		for i, size := range sizes {
			var bias *tensor.Tensor
			if m.InProjBias != nil {
				bias = m.InProjBias.Slice(0, from, from+size)
			}
			projected := tensor.Linear(parts[i], m.InProjWeight.Slice(0, from, from+size), bias)
			parts[i] = m.InProjLoRA.add(projected, parts[i], from)
			from += size
		}
	}
	for i, x := range parts {
		parts[i] = x.Reshape(x.Size(0), x.Size(1), sizes[i]/depth, depth).Transpose(1, 2)
	}

	q, k, v = parts[0], parts[1], parts[2]
	if m.rotaryBase != 0 {
		rotary := RotaryEmbedding{Base: m.rotaryBase, Interleaved: m.rotaryInterleaved}
		turn := rotary.turning(op, q, first)
		q = turn(q)
		if k.Size(2) != q.Size(2) {
			turn = rotary.turning(op, k, first)
		}
		k = turn(k)
	}
	return q, k, v
}

// mix attends with the given masks, and joins the heads.
func (m *MultiheadAttention) mix(op string, q, k, v *tensor.Tensor, opts tensor.AttentionOptions) *tensor.Tensor {
	if opts.Mask != nil && opts.Mask.Rank() > q.Rank() {
		fault.Fail(op, fault.ErrShape, "the mask is %v, and must broadcast to [batch, heads, queries, keys]",
			opts.Mask.Shape())
	}
	opts.Dropout, opts.RNG = m.dropout.rate(), m.dropout.rng
	opts.GroupedQuery = m.kvHeads != 0
	return m.OutProj.Forward(tensor.Attention(q, k, v, opts).Transpose(1, 2).Flatten(2))
}

// To implements [ferry.Mover].
func (m *MultiheadAttention) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(m, device, dtype)
}
