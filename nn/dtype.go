package nn

import (
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/tensor"
)

// together panics, in op's name, unless x and other are placed alike or other is nil.
func together(op string, x, other *tensor.Tensor) {
	if other != nil {
		memory.Begin(op, (*memory.Tensor)(x), (*memory.Tensor)(other))
	}
}

// checkAlike is together for two tensors that must both be there.
func checkAlike(op string, x, other *tensor.Tensor) {
	memory.Begin(op, (*memory.Tensor)(x), (*memory.Tensor)(other))
}

func needFloats(op, what string, t *tensor.Tensor) {
	(*memory.Tensor)(t).Validate(op)
	if !t.DType().IsFloat() {
		badArgument(op, "%s must be floats, not %s", what, t.DType())
	}
}

// cast is As without the copy where none is needed.
func cast(t *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if t.DType() == dtype {
		return t
	}
	return t.As(tensor.SameDevice, dtype)
}

// widened turns a half into float32, for a formula of several steps.
func widened(t *tensor.Tensor) *tensor.Tensor {
	if t.DType() == tensor.Float16 || t.DType() == tensor.BFloat16 {
		return cast(t, tensor.Float32)
	}
	return t
}
