package optim

import (
	"math"

	"github.com/ferry/ferry/tensor"
)

// Rprop follows the sign of the gradient, with a step for each element that grows while that
// sign holds (Riedmiller and Braun, 1993). The rate is only the first step.
type Rprop struct{ base[rpropState] }

type rpropState struct{ prev, stepSize *tensor.Tensor }

// NewRprop takes the options Etas, StepSizes, Maximize and Group.
func NewRprop(params any, lr float64, opts ...Option) *Rprop {
	defaults := group{lr: lr, etas: [2]float64{0.5, 1.2}, stepSizes: [2]float64{1e-6, 50}}
	return &Rprop{newBase("Rprop", formula[rpropState](rprop), params, defaults, opts, "Group Maximize Etas StepSizes")}
}

// Etas are the factors by which Rprop's steps shrink and grow. The defaults are 0.5 and 1.2.
func Etas(shrink, grow float64) Option {
	return option("Etas", func(g *group) { g.etas = [2]float64{shrink, grow} }).within(0, 1, shrink).within(1, math.Inf(1), grow)
}

// StepSizes bound Rprop's steps. The defaults are 1e-6 and 50.
func StepSizes(least, most float64) Option {
	return option("StepSizes", func(g *group) { g.stepSizes = [2]float64{least, most} }).within(max(least, 0), math.Inf(1), least, most)
}

func rprop(u Update, s *rpropState) *tensor.Tensor {
	g, zero, agreement := u.group, u.Grad.NewFull(0), u.Grad.Mul(s.prev)
	turned := agreement.Less(zero)
	factor := tensor.Where(turned, zero.NewFull(g.etas[0]), tensor.Where(agreement.Greater(zero), zero.NewFull(g.etas[1]), zero.NewFull(1)))
	s.stepSize = u.startingAt(u.LR, s.stepSize).Mul(factor).Clamp(g.stepSizes[0], g.stepSizes[1])
	s.prev = tensor.Where(turned, zero, u.Grad)
	return u.Param.Sub(s.prev.Sign().Mul(s.stepSize))
}

// The step sizes have grown from the rate.
func (*rpropState) dependencies() []dependency { return []dependency{{config: "lr"}} }
