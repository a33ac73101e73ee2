package nn

import (
	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/tensor"
)

// Embedding looks up a vector for each integer.
type Embedding struct {
	Weight *tensor.Tensor // [count, width]
}

// NewEmbedding draws count vectors from the standard normal distribution.
func NewEmbedding(rng *tensor.RNG, count, width int) *Embedding {
	const op = "NewEmbedding"
	defer fault.Claim(op)
	positive(op, "the sizes", count, width)
	standard := distribution{normal: true, bound: normalBound}
	return &Embedding{Weight: standard.param(op, rng, []int{count, width})}
}

// Forward maps integers [...] to [..., width].
func (m *Embedding) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.Weight.IndexSelect(0, ids.Reshape(ids.Len())).Reshape(append(ids.Shape(), m.Weight.Size(1))...)
}

// To implements [ferry.Mover].
func (m *Embedding) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(m, device, dtype)
}
