package core

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// MakeParam marks t trainable. It leaves its graph and scope, and a view gets
// storage of its own. A half gets a float32 master.
func (t *Tensor) MakeParam() {
	c := Begin("Param", t).Unscoped()
	if !t.DType().IsFloat() {
		c.Fail(ErrArgument, "only floats can be trained, and this is %s", t.DType())
	}
	if !t.IsParam() {
		if t.isView || !t.compact() {
			t.point(c.Convert(t, t.DType()).storage, 0, slices.Clone(t.Shape()), nil)
		}
		if t.DType().IsHalf() {
			t.storage.master = c.Convert(t, device.Float32).storage
		}
		t.storage.keep()
		t.storage.origin = nil
		t.storage.param, t.scope, t.isView, t.node = t, nil, false, &node{leaf: t}
	}
	t.frozen = false
}

// IsParam reports whether t is a parameter, frozen or not.
func (t *Tensor) IsParam() bool { return t.storage != nil && t.storage.param == t }

// Owner is the parameter that t is, or is a differentiable view of, if any.
func (t *Tensor) Owner() *Tensor {
	if t.node == nil {
		return nil
	}
	return t.storage.param
}

// Frozen reports whether t is a parameter that takes no gradients for now.
func (t *Tensor) Frozen() bool { return t.frozen }

// SetFrozen does nothing to a tensor that is not a parameter.
func (t *Tensor) SetFrozen(frozen bool) {
	if t.IsParam() && t.frozen != frozen {
		t.frozen = frozen
	}
}

// NeedsGrad reports whether a gradient can flow from t to a parameter.
func (t *Tensor) NeedsGrad() bool {
	return t != nil && t.node != nil && (t.storage.param == nil || !t.storage.param.frozen)
}

// Wide is t's values in full: a view of its master, or else t.
func (t *Tensor) Wide() *Tensor {
	if t.storage.master == nil {
		return t
	}
	view := over(t.storage.master, t.scope, t.view.Offset, t.view.Shape, t.view.Strides)
	view.isView = true
	return view
}

// WideDType is the dtype of t's master, or else of t.
func (t *Tensor) WideDType() device.DType { return t.storage.wide().DType }

// Written follows a write to t.Wide(): it rounds the master's values into t, and
// ends the graphs that read the earlier ones.
func (t *Tensor) Written(op string) {
	if t.storage.master != nil {
		Call{Op: op, site: t.storage.site}.Copy(t.View(), t.Wide().View())
	}
	t.storage.written()
}

// Assign overwrites t with src, which broadcasts and may be placed anywhere.
func (t *Tensor) Assign(op string, src *Tensor) {
	c := Begin(op, t).Unscoped()
	src.Check(op)
	if t.node != nil && t.Owner() == nil {
		c.Fail(ErrArgument, "the tensor is the result of a recorded operation; write to a Detach of it")
	}
	for i, size := range t.Shape() {
		if size > 1 && t.view.Strides[i] == 0 && t.view.Len() > 0 {
			c.Fail(ErrArgument, "the tensor is an expanded view, whose elements share memory")
		}
	}
	if !Broadcasts(src.Shape(), t.Shape()) {
		c.Fail(ErrShape, "%v does not broadcast to %v", src.Shape(), t.Shape())
	}
	if src.storage.site != c.site || src.storage == t.storage.wide() {
		src = c.Convert(src, src.DType())
		defer src.Free()
	}
	if j := t.storage.openJournal(); j != nil {
		j.note(c, t)
	}
	t.Keep()
	c.Copy(t.Wide().View(), src.View())
	t.Written(op)
}

// Take gives t's master, or else t, the elements of next without a copy. Both are all of
// their storage, and alike. next is freed.
func (t *Tensor) Take(next *Tensor) { t.storage.wide().exchange(next.storage) }

// Broadcasts reports whether shape from can be expanded to shape to.
func Broadcasts(from, to []int) bool {
	extra := len(to) - len(from)
	for i, size := range from {
		if extra < 0 || size != 1 && size != to[extra+i] {
			return false
		}
	}
	return true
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
	if g == nil && t.grad == nil {
		return // and write nothing, since goroutines may share a frozen parameter
	}
	if g != nil {
		c := Begin(op, t).Unscoped()
		if g.Check(op); !slices.Equal(g.Shape(), t.Shape()) {
			c.Fail(ErrShape, "the gradient is %v and the tensor is %v", g.Shape(), t.Shape())
		}
		g = c.Convert(g, t.WideDType())
	}
	if t.grad != nil && !t.grad.exposed {
		t.grad.Free()
	}
	t.grad = g
}
