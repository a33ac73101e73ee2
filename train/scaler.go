package train

import (
	"cmp"

	"github.com/ferry/ferry/tensor"
)

// A scaler is the state of dynamic loss scaling. It has int64 tensors, so that a GPU need not wait and a cast leaves
// them alone. Below zero, goodSteps counts the steps in a row whose loss has overflowed.
type scaler struct{ scale, goodSteps *tensor.Tensor }

const (
	largestScale = 1 << 40
	// mostSkips is the number of overflowing losses in a row that ends a run.
	mostSkips = 10
)

func (s *scaler) prepare(first int, device tensor.Device) error {
	if first == 0 {
		return nil
	}
	if s.scale == nil || s.goodSteps == nil {
		s.scale = tensor.Of([]int{first}).Squeeze().As(device, tensor.Int64)
		s.goodSteps = tensor.Zeros().As(device, tensor.Int64)
	}
	if s.scale.Device() == device && s.goodSteps.Device() == device {
		return nil
	}
	return cmp.Or(s.scale.To(device, tensor.SameDType), s.goodSteps.To(device, tensor.SameDType))
}

// apply scales a loss, if scaling is on.
func (s *scaler) apply(first int, loss *tensor.Tensor) *tensor.Tensor {
	if first == 0 {
		return loss
	}
	return loss.As(tensor.SameDevice, tensor.Float64).Mul(s.scale.As(loss.Device(), tensor.Float64))
}

// A verdict is what the scaler says of a step.
type verdict struct {
	// unscale undoes the step's scale.
	unscale *tensor.Tensor
	// skip and giveUp are each one bool. giveUp is nil unless the loss may overflow.
	skip, giveUp *tensor.Tensor
}

// update moves on to the next scale. lossOverflow is nil unless such a step is to be skipped.
func (s *scaler) update(scope *tensor.Scope, gradientOverflow, lossOverflow *tensor.Tensor, every int) verdict {
	scale, streak := scope.Attach(s.scale).As(tensor.SameDevice, tensor.Float64), scope.Attach(s.goodSteps)
	zero := streak.NewFull(0)
	// At a scale of 1 there is nothing left to blame on the scale.
	v := verdict{unscale: scale.Reciprocal(), skip: gradientOverflow.And(scale.Greater(scale.NewFull(1)))}

	good := tensor.Where(streak.Less(zero), zero, streak).AddScalar(1)
	grown := good.GreaterEqual(good.NewFull(float64(cmp.Or(every, 2000))))
	nextScale := tensor.Where(v.skip, scale.DivScalar(2), tensor.Where(grown, scale.MulScalar(2), scale))
	nextStreak := tensor.Where(v.skip.Or(grown), zero, good)

	// The scale has no part in the forward pass, so it stays.
	if lossOverflow != nil {
		nextScale = tensor.Where(lossOverflow, scale, nextScale)
		nextStreak = tensor.Where(lossOverflow, tensor.Where(streak.Less(zero), streak, zero).AddScalar(-1), nextStreak)
		v.skip = v.skip.Or(lossOverflow)
		v.giveUp = zero.NewFull(-mostSkips).GreaterEqual(nextStreak)
	}
	s.scale.Assign(nextScale.Clamp(1, largestScale))
	s.goodSteps.Assign(nextStreak)
	return v
}
