package memory

import (
	"slices"

	"github.com/ferry/ferry/internal/fault"
)

// BecomeParam makes a float t a parameter at this leaf of all graphs. It leaves its scope, and a view gets storage of
// its own.
func (t *Tensor) BecomeParam(op string, leaf Node) {
	c := Begin(op, t).Unscoped()
	if t.isView || !t.Compact() {
		t.point(c.Convert(t, t.DType()).storage, 0, slices.Clone(t.Shape()), nil)
	}
	t.storage.keep()
	t.storage.Origin = nil
	t.storage.Param = t
	t.scope, t.isView, t.node = nil, false, leaf
}

// IsParam reports whether t is a parameter, frozen or not.
func (t *Tensor) IsParam() bool { return t.storage != nil && t.storage.Param == t }

// Owner is the parameter that t is, or is a differentiable view of, if any.
func (t *Tensor) Owner() *Tensor {
	if t.node == nil {
		return nil
	}
	return t.storage.Param
}

// Frozen reports whether t is a parameter that takes no gradients for now.
func (t *Tensor) Frozen() bool { return t.frozen }

// SetFrozen does nothing to a tensor that is not a parameter.
func (t *Tensor) SetFrozen(frozen bool) {
	if t.IsParam() && t.frozen != frozen {
		t.frozen = frozen
	}
}

// NeedsGrad reports whether a gradient can flow from t, which may be nil, to a parameter.
func (t *Tensor) NeedsGrad() bool {
	return t != nil && t.node != nil && (t.storage.Param == nil || !t.storage.Param.frozen)
}

// Grad is the pending gradient, or nil. Only ferry's own packages may hold it.
func (t *Tensor) Grad() *Tensor { return t.grad }

// ExposeGrad is Grad for a user, who may hold the result for good.
func (t *Tensor) ExposeGrad() *Tensor {
	if t.grad != nil {
		t.grad.exposed = true
	}
	return t.grad
}

// OwnGrad is Grad for a caller that will overwrite it. A gradient that a user holds is left to the user.
func (t *Tensor) OwnGrad(op string) *Tensor {
	if t.grad != nil && t.grad.exposed {
		t.SetGrad(op, t.grad)
	}
	return t.grad
}

// SetGrad replaces the pending gradient with a copy of g, or drops it if g is nil.
func (t *Tensor) SetGrad(op string, g *Tensor) {
	if g != nil {
		c := Begin(op, t).Unscoped()
		g.Check(op)
		if !slices.Equal(g.Shape(), t.Shape()) {
			c.Fail(fault.ErrShape, "the gradient is %v and the tensor is %v", g.Shape(), t.Shape())
		}
		g = c.Convert(g, t.WideDType())
	}
	t.AdoptGrad(g)
}

// AdoptGrad is SetGrad without the copy, for a g that is nil or fit to be a pending gradient.
func (t *Tensor) AdoptGrad(g *Tensor) {
	if g == nil && t.grad == nil {
		return // and write nothing, since goroutines may share a frozen parameter
	}
	if t.grad != nil && !t.grad.exposed {
		t.grad.Free()
	}
	t.grad = g
}
