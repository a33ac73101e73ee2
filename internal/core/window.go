package core

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// A Window is the Rule of a view of the positions From up to To along an axis of its one input. The engine
// adds the gradient to that part of the input's. So n slices of a tensor cost one buffer, and not n.
type Window struct{ Axis, From, To int }

// Of returns the view, outside any graph.
func (w Window) Of(whole *Tensor) *Tensor {
	shape := slices.Clone(whole.Shape())
	shape[w.Axis] = w.To - w.From
	return whole.Alias(whole.view.Offset+w.From*whole.view.Strides[w.Axis], shape, whole.view.Strides)
}

// Gradient implements Rule.
func (w Window) Gradient(whole *Tensor, _ int) *Tensor { return w.Of(whole) }

// addWindow copies for as long as each window adjoins the earlier ones, so that the parts of a split are written once.
func (p *pass) addWindow(s *stop, w Window, g, input *Tensor) {
	c := Begin(backward, g)
	if s.grad == nil {
		p.own(s, input, g)
		s.written = &Window{w.Axis, w.From, w.From}
	}
	if done := s.written; done != nil && done.Axis == w.Axis && (done.To == w.From || done.From == w.To) {
		done.From, done.To = min(done.From, w.From), max(done.To, w.To)
		c.Copy(w.Of(s.grad).View(), g.View())
		return
	}
	p.own(s, input, g)
	c.AddTo(w.Of(s.grad).View(), g.View())
}

// finish zeroes what no window has written.
func (p *pass) finish(s *stop) {
	if w := s.written; w != nil {
		for _, rest := range []Window{{w.Axis, 0, w.From}, {w.Axis, w.To, s.grad.Shape()[w.Axis]}} {
			if rest.From < rest.To {
				Begin(backward, s.grad).Copy(rest.Of(s.grad).View(), &device.View{})
			}
		}
		s.written = nil
	}
}
