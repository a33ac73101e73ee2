package optim

import (
	"math"

	"github.com/ferry/ferry/tensor"
)

// ASGD is SGD with a falling rate, which keeps the average of its iterates as the state ax (Polyak and Juditsky, 1992).
type ASGD struct{ base[asgdState] }

type asgdState struct{ eta, mu, ax *tensor.Tensor }

// NewASGD takes the options Lambda, Alpha (0.75), AverageFrom, WeightDecay, Maximize and Group.
func NewASGD(params any, lr float64, opts ...Option) *ASGD {
	defaults := group{lr: lr, lambda: 1e-4, alpha: 0.75, averageFrom: 1e6}
	return &ASGD{newBase("ASGD", formula[asgdState](asgd), params, defaults, opts, common+" Lambda Alpha AverageFrom")}
}

// Lambda is ASGD's decay term. The default is 1e-4.
func Lambda(l float64) Option {
	return amount("Lambda", l, func(g *group) *float64 { return &g.lambda })
}

// AverageFrom is the step at which ASGD starts to average: PyTorch's t0. The default is a million.
func AverageFrom(step int) Option {
	return amount("AverageFrom", float64(step), func(g *group) *float64 { return &g.averageFrom })
}

func asgd(u Update, s *asgdState) *tensor.Tensor {
	g := u.group
	rateAfter := func(steps *tensor.Tensor) *tensor.Tensor {
		return u.Like(steps.MulScalar(g.lambda * u.LR).AddScalar(1).PowScalar(-g.alpha).MulScalar(u.LR))
	}
	if u.isBlank(s.eta) {
		s.eta = rateAfter(u.Step.AddScalar(-1))
	}
	eta := u.startingAt(u.LR, s.eta)
	next := u.Param.Mul(eta.MulScalar(-g.lambda).AddScalar(1)).Sub(u.Grad.Mul(eta))
	s.ax = s.ax.Add(next.Sub(s.ax).Mul(u.startingAt(1, s.mu)))
	s.eta = rateAfter(u.Step)
	s.mu = u.Like(u.Step.AddScalar(-g.averageFrom).Clamp(1, math.Inf(1)).Reciprocal())
	return next
}

func (*asgdState) dependencies() []dependency {
	return []dependency{{"lr", "eta"}, {"lambda", "eta"}, {"alpha", "eta"}}
}
