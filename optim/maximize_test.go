package optim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func TestAStepLeavesAGradientThatTheUserHolds(t *testing.T) {
	maximize, decay := optim.Maximize(), optim.WeightDecay(0.1)
	for name, build := range map[string]func(any) optim.Optimizer{
		"Adam":    func(w any) optim.Optimizer { return optim.NewAdam(w, 0.1, maximize, decay) },
		"AdamW":   func(w any) optim.Optimizer { return optim.NewAdamW(w, 0.1, maximize) },
		"SGD":     func(w any) optim.Optimizer { return optim.NewSGD(w, 0.1, maximize, decay, optim.Momentum(0.9)) },
		"RMSprop": func(w any) optim.Optimizer { return optim.NewRMSprop(w, 0.1, maximize, decay) },
	} {
		w := tensor.Param(tensor.Ones(2))
		opt := build(w)
		var held []*tensor.Tensor
		update := func(data.Batch) (*tensor.Tensor, error) {
			w.Mul(tensor.Of([]float32{3, -4})).Sum().Backward()
			held = append(held, w.Grad())
			return nil, opt.Step()
		}
		_, err := update(nil)
		require.NoError(t, err)
		clipping := &train.Trainer{Model: w, State: opt, Update: update, ClipNorm: 1, ClipValue: 0.1}
		require.NoError(t, clipping.Fit(t.Context(), 1))

		for _, gradient := range held {
			assert.Equal(t, []float32{3, -4}, tensor.Values[float32](gradient), name)
		}
		assert.Greater(t, tensor.Values[float32](w)[0], float32(1), name)
	}
}
