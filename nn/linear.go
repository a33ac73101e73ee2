package nn

import (
	"math"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/tensor"
)

// weightAndBias draws both within 1/√n, where n is the number of inputs to one output.
func weightAndBias(rng *tensor.RNG, s settings, outputs int, shape ...int) (weight, bias *tensor.Tensor) {
	bound := 1.0
	for _, size := range shape[1:] {
		bound /= math.Sqrt(float64(size))
	}
	weight = uniform(rng, bound, shape...)
	if !s.noBias {
		bias = uniform(rng, bound, outputs)
	}
	return weight, bias
}

// Linear computes x·Weightᵀ + Bias on the last axis.
type Linear struct {
	Weight *tensor.Tensor // [out, in]
	Bias   *tensor.Tensor `ferry:"optional"` // [out], or nil
	// LoRA is nil unless [AddLoRA] has chosen the layer.
	LoRA *LoRA `ferry:"optional,name=lora"`
}

// NewLinear takes the option NoBias.
func NewLinear(rng *tensor.RNG, in, out int, opts ...Option) *Linear {
	const op = "NewLinear"
	defer fault.Claim(op)
	positive(op, "the sizes", in, out)
	m := &Linear{}
	m.Weight, m.Bias = weightAndBias(rng, configure(op, settings{}, opts, "NoBias"), out, out, in)
	return m
}

// Forward maps [..., in] to [..., out].
func (m *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.LoRA.add(tensor.Linear(x, m.Weight, m.Bias), x, 0)
}

// To implements [ferry.Mover].
func (m *Linear) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(m, device, dtype)
}
