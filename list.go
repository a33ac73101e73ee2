package ferry

import (
	"iter"

	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// Tensors yields each tensor that root reaches, once, under its first name. It panics
// with a *tensor.Error if root holds something that [To] would refuse.
func Tensors(root any) iter.Seq2[string, *tensor.Tensor] {
	return func(yield func(string, *tensor.Tensor) bool) {
		for _, t := range walk.Must("Tensors", root).Tensors {
			if !yield(t.Name, (*tensor.Tensor)(t.Tensor)) {
				return
			}
		}
	}
}

// Params returns the parameters among [Tensors], frozen ones included.
func Params(root any) []*tensor.Tensor {
	var params []*tensor.Tensor
	for _, t := range walk.Must("Params", root).Params() {
		params = append(params, (*tensor.Tensor)(t.Tensor))
	}
	return params
}
