package core

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// A Restore gives many tensors new contents at once. Its methods panic with an
// Error, and but for Resize change nothing that is live; then Commit or Abandon ends it.
//
// Sources are compact tensors on the host, which the Restore takes over.
type Restore struct {
	staging
	undo []func()
}

// NewRestore begins the operation op.
func NewRestore(op string) *Restore { return &Restore{staging: staging{op: op}} }

// Commit makes all the changes.
func (r *Restore) Commit() { r.commit() }

// Abandon makes none.
func (r *Restore) Abandon() {
	for _, undo := range slices.Backward(r.undo) {
		undo()
	}
	r.abandon()
}

// Later adds a change that cannot fail.
func (r *Restore) Later(change func()) { r.later(change) }

// adopt returns src's elements as storage at a site, without a copy if they are there.
func (r *Restore) adopt(src *Tensor, at *site, dtype device.DType) *storage {
	if at != host || src.DType() != dtype || src.isView {
		return r.convert(src, at, dtype)
	}
	return src.storage
}

// Create returns src's elements as a new tensor.
func (r *Restore) Create(src *Tensor, where Device, dtype device.DType) *Tensor {
	return over(r.adopt(src, At(r.op, where).site, dtype), nil, 0, src.Shape(), nil)
}

// Fill overwrites t, which becomes dtype. A half parameter gets src as its master,
// at src's own width. Where possible t keeps its storage, so that its views stay
// valid and a device needs no room for a second copy.
func (r *Restore) Fill(t, src *Tensor, dtype device.DType) {
	s := t.storage
	switch {
	case t.IsParam() && s.master != nil:
		if wide := src.DType().Compute(); wide == s.master.DType {
			r.overwrite(s.master, src)
		} else {
			master := r.adopt(src, s.site, wide)
			r.later(func() {
				s.master.retire()
				s.master = master
			})
		}
		checkRange(r.op, src, dtype)
		r.later(func() { t.Written(r.op) })
	case t.IsBase() && dtype == s.DType && slices.Equal(t.Shape(), src.Shape()):
		r.overwrite(s, src)
		r.later(t.Keep)
		r.later(func() { t.settle(s) })
	case t.Owner() != nil:
		checkRange(r.op, src, dtype)
		staged := r.Create(src, t.Device(), t.WideDType())
		r.later(func() { t.Assign(r.op, staged) })
	default:
		heir, shape := r.adopt(src, s.site, dtype), src.Shape()
		r.later(func() {
			t.own(heir, shape)
			heir.written()
		})
	}
}

// Resize gives a parameter another shape, without values, at once: so that what must fit it can be checked before
// Commit. Abandon takes that back, and after Commit its views are stale.
func (r *Restore) Resize(t *Tensor, shape []int) {
	old, oldShape := t.storage, slices.Clone(t.Shape())
	c := Call{Op: r.op, site: old.site}
	heir := c.New(old.DType, shape...).storage
	r.fresh = append(r.fresh, heir)
	if old.master != nil {
		heir.master = c.New(old.master.DType, shape...).storage
		r.fresh = append(r.fresh, heir.master)
	}
	heir.param = t
	t.own(heir, shape)
	r.undo = append(r.undo, func() { t.own(old, oldShape) })
	r.later(old.retire)
}

func (r *Restore) overwrite(s *storage, src *Tensor) {
	staged := r.adopt(src, host, s.DType)
	r.later(func() {
		if s.site == host && s.scope == nil {
			s.exchange(staged)
			return
		}
		Call{Op: r.op, site: s.site}.write(s.whole(), staged.whole())
		staged.free()
		s.written()
	})
}

// SetGrad gives t, once filled, the pending gradient src, or none if src is nil.
func (r *Restore) SetGrad(t, src *Tensor, wide device.DType) {
	if src != nil {
		src = r.Create(src, t.Device(), wide)
	}
	r.later(func() {
		t.SetGrad(r.op, nil)
		t.grad = src
	})
}

// Link makes t, which may be a zero Tensor, a view of base once that is filled.
func (r *Restore) Link(t, base *Tensor, offset int, shape, strides []int) {
	r.later(func() {
		t.point(base.storage, offset, shape, strides)
		t.isView, t.node, t.scope = true, nil, nil
	})
}

// IsBase reports whether t owns its storage, and is all of it in row-major order.
func (t *Tensor) IsBase() bool { return !t.isView && t.compact() }

// StorageID is equal for tensors that share their elements.
func (t *Tensor) StorageID() *device.Buffer { return t.view.Buffer }
