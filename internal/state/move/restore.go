package move

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/memory"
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

// adopt returns src's elements as storage on the device of at, without a copy if they are there.
func (r *Restore) adopt(src *memory.Tensor, at memory.Call, dtype device.DType) *memory.Storage {
	if at.Device() == memory.CPU && src.DType() == dtype && !src.IsView() {
		return src.Storage()
	}
	defer src.Free()
	return r.convert(src, at, dtype)
}

// Create returns src's elements as a new tensor.
func (r *Restore) Create(src *memory.Tensor, where memory.Device, dtype device.DType) *memory.Tensor {
	return r.adopt(src, memory.At(r.op, where), dtype).Tensor(0, src.Shape(), nil)
}

// Fill overwrites t, which becomes dtype. Where possible t keeps its storage, so that its views stay valid and a device
// needs no room for a second copy. A half parameter gets src as its master, at src's own width, unless it is to be
// rounded for good.
func (r *Restore) Fill(t, src *memory.Tensor, dtype device.DType, rounds bool) {
	s := t.Storage()
	switch {
	case t.IsParam() && dtype.IsHalf() && dtype != src.DType() && !rounds:
		checkRange(r.op, src, dtype)
		r.fillMaster(s, src)
		s.Reserve(r.op)
		r.later(s.EndLaziness)
		r.later(func() { t.Written(r.op) })
	case t.IsParam() && s.IsLazy() && s.Device() == memory.CPU && dtype == device.Float32 && isWholeHalves(src):
		r.later(func() { s.WidenLater(src.Storage()) })
	case t.IsParam():
		r.overwrite(s, src)
		r.later(s.DropMaster)
	case t.IsBase() && dtype == s.DType && slices.Equal(t.Shape(), src.Shape()):
		r.overwrite(s, src)
		r.later(t.Keep)
		r.later(func() { t.Settle(s) })
	case t.Owner() != nil:
		checkRange(r.op, src, dtype)
		staged := r.Create(src, t.Device(), t.WideDType())
		t.Wide() // so that Assign has nothing to allocate
		r.later(func() { t.Assign(r.op, staged) })
	default:
		heir, shape := r.adopt(src, r.beside(s), dtype), src.Shape()
		r.later(func() {
			t.Own(heir, shape)
			heir.Written()
		})
	}
}

func isWholeHalves(t *memory.Tensor) bool { return t.DType().IsHalf() && !t.IsView() }

func (r *Restore) fillMaster(s *memory.Storage, src *memory.Tensor) {
	wide := src.DType().Compute()
	if s.Master != nil && wide == s.Master.DType {
		r.overwrite(s.Master, src)
		return
	}
	master := r.adopt(src, r.beside(s), wide)
	r.later(func() {
		s.DropMaster()
		s.Master = master
	})
}

// Resize gives a parameter another shape, without values, at once: so that what must fit it can be checked before
// Commit. Abandon takes that back, and after Commit its views are stale.
func (r *Restore) Resize(t *memory.Tensor, shape []int) {
	old, oldShape := t.Storage(), slices.Clone(t.Shape())
	heir := r.allocate(r.beside(old), old.DType, shape).Storage()
	if old.Master != nil {
		heir.Master = r.allocate(r.beside(old), old.Master.DType, shape).Storage()
	}
	heir.Param = t
	t.Own(heir, shape)
	r.undo = append(r.undo, func() { t.Own(old, oldShape) })
	r.later(old.Retire)
}

func (r *Restore) overwrite(s *memory.Storage, src *memory.Tensor) {
	staged := r.adopt(src, r.onHost(), s.DType)
	if s.IsLazy() && s.Device() != memory.CPU {
		// Its memory holds nothing yet, so the host need not keep the elements until the commit.
		s.Reserve(r.op)
		r.beside(s).Write(s.Unwrapped(), staged.Whole())
		staged.Free()
		r.later(s.EndLaziness)
		r.later(s.Written)
		return
	}
	r.later(func() {
		if s.Device() == memory.CPU && !s.Scoped() {
			s.Exchange(staged)
			return
		}
		r.beside(s).Write(s.Whole(), staged.Whole())
		staged.Free()
		s.Written()
	})
}

// SetGrad gives t, once filled, the pending gradient src, or none if src is nil.
func (r *Restore) SetGrad(t, src *memory.Tensor, wide device.DType) {
	if src != nil {
		src = r.Create(src, t.Device(), wide)
	}
	r.later(func() { t.AdoptGrad(src) })
}

// Link makes t, which may be a zero Tensor, a view of base once that is filled.
func (r *Restore) Link(t, base *memory.Tensor, offset int, shape, strides []int) {
	r.later(func() { t.Link(base, offset, shape, strides) })
}
