package optim

import "github.com/ferry/ferry/tensor"

// RMSprop divides by the root of an average of squared gradients.
type RMSprop struct{ base[rmspropState] }

type rmspropState struct{ squareAvg, gradAvg, momentumBuffer *tensor.Tensor }

// NewRMSprop takes the options Alpha (0.99), Eps, Momentum, Centered, WeightDecay, Maximize and Group.
func NewRMSprop(params any, lr float64, opts ...Option) *RMSprop {
	defaults := group{lr: lr, alpha: 0.99, eps: 1e-8}
	return &RMSprop{newBase("RMSprop", formula[rmspropState](rmsprop), params, defaults, opts, common+" Alpha Eps Momentum Centered")}
}

// Centered makes RMSprop divide by the gradient's deviation from its average.
func Centered() Option { return option("Centered", func(g *group) { g.centered = true }) }

func rmsprop(u Update, s *rmspropState) *tensor.Tensor {
	g := u.group
	s.squareAvg = lerp(s.squareAvg, u.Grad.Square(), 1-g.alpha)
	variance := s.squareAvg
	if g.centered {
		s.gradAvg = lerp(s.gradAvg, u.Grad, 1-g.alpha)
		variance = variance.Sub(s.gradAvg.Square()).ReLU() // rounding can take it below zero
	}
	update := u.Grad.Div(variance.Sqrt().AddScalar(g.eps))
	if g.momentum > 0 {
		s.momentumBuffer = s.momentumBuffer.MulScalar(g.momentum).Add(update)
		update = s.momentumBuffer
	}
	return u.Param.Sub(update.MulScalar(u.LR))
}

func (*rmspropState) dependencies() []dependency { return []dependency{{"centered", "grad_avg"}} }
