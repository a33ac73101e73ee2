package move

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
)

// To moves and casts the items in place, or else changes nothing.
func To(items []Item, where memory.Device, dtype device.DType) error {
	if err := checkTarget(where, dtype); err != nil {
		return refusal("", where, dtype, err)
	}
	s := staging{op: "To"}
	for _, item := range items {
		if err := item.Tensor.Usable(s.op); err != nil && !item.Host {
			return refusal(item.Name, where, dtype, err)
		}
	}
	for _, f := range families(items) {
		if err := fault.Try(func() { s.move(f, where, dtype) }); err != nil {
			s.abandon()
			return refusal(f.name, where, dtype, err)
		}
	}
	s.commit()
	return nil
}

func checkTarget(where memory.Device, dtype device.DType) error {
	if dtype != device.SameDType && !dtype.IsFloat() {
		return fmt.Errorf("%w: To casts between float dtypes, and %s is not one (As makes a copy in any dtype)",
			fault.ErrArgument, dtype)
	}
	if where == (memory.Device{}) {
		return nil
	}
	_, err := where.Backend()
	return err
}

// refusal says that the tensor of this name, which may be empty, could not be moved.
func refusal(name string, where memory.Device, dtype device.DType, err error) error {
	target := where.String() + ", " + dtype.String()
	switch {
	case dtype == device.SameDType:
		target = where.String()
	case where == memory.Device{}:
		target = dtype.String()
	}
	if e, ok := err.(*fault.Error); ok { //nolint:errorlint // only the outermost layer is dropped
		err = e.Err
	}
	if name != "" {
		name += " "
	}
	return fmt.Errorf("move %sto %s: %w; nothing was changed", name, target, err)
}

// castTo is the dtype that a tensor takes when the run is cast to want.
func castTo(have, want device.DType, wide bool) device.DType {
	switch {
	case !have.IsFloat() || want == device.SameDType:
		return have
	case wide && want.IsHalf():
		return have.Compute()
	}
	return want
}

func (s *staging) move(f *family, where memory.Device, dtype device.DType) {
	old := f.old
	to := s.beside(old).On(where)
	dtype = castTo(old.DType, dtype, f.wide)
	if to.Device() == old.Device() && dtype == old.DType {
		return
	}

	wide := dtype
	switch {
	case !f.hasBase && len(f.members) == 1:
		// A lone view leaves its storage to the tensor that owns it.
		t := f.members[0]
		exact := leastRounded(old).Tensor(t.View().Offset, t.Shape(), t.Strides())
		s.replace(t, s.recast(f, exact, to, dtype))
	case !f.hasBase:
		s.repoint(f.members, s.recast(f, leastRounded(old).Whole(), to, dtype))
	default:
		for _, t := range f.staying {
			if !slices.Contains(f.members, t) {
				s.replace(t, s.convert(t, s.beside(old), t.DType()))
			}
		}
		if old.Param != nil {
			wide = s.succeedParam(f, to, dtype)
		} else {
			s.succeed(f, to, dtype)
		}
	}

	for _, t := range f.members {
		if g := t.Grad(); g != nil && (g.Device() != to.Device() || g.DType() != wide) {
			s.succeed(&family{old: g.Storage(), members: []*memory.Tensor{g}}, to, wide)
		}
	}
}

func leastRounded(s *memory.Storage) *memory.Storage {
	if s.Origin != nil {
		return s.Origin
	}
	return s.Exact()
}

// recast is convert for a family's elements. If those of a derived tensor are rounded, the result keeps an origin.
func (s *staging) recast(f *family, exact *memory.Tensor, to memory.Call, dtype device.DType) *memory.Storage {
	heir := s.convert(exact, to, dtype)
	rounds := dtype != exact.DType() && dtype.Size() <= exact.DType().Size()
	keepsOrigin := f.old.Origin != nil || f.derived && f.old.Param == nil
	switch {
	case !rounds || !keepsOrigin:
	case exact.Storage() == f.old.Origin && exact.Compact():
		heir.Origin = f.old.Origin
	default:
		heir.Origin = s.convert(exact, s.onHost(), exact.DType())
	}
	return heir
}

// succeed stages new storage for a whole family that is no parameter's.
func (s *staging) succeed(f *family, to memory.Call, dtype device.DType) {
	heir := s.recast(f, leastRounded(f.old).Whole(), to, dtype)
	s.later(func() { f.settle(heir) })
}

// settle puts the members on heir, and makes whatever else views their old storage stale.
func (f *family) settle(heir *memory.Storage) {
	heir.Param = f.old.Param
	for _, t := range f.members {
		t.Settle(heir)
	}
	f.old.Retire()
}

// repoint puts views on another storage, and leaves theirs to the tensor that owns it.
func (s *staging) repoint(members []*memory.Tensor, heir *memory.Storage) {
	s.later(func() {
		for _, t := range members {
			t.Settle(heir)
		}
	})
}

// replace gives t a compact storage of its own.
func (s *staging) replace(t *memory.Tensor, heir *memory.Storage) {
	s.later(func() { t.Own(heir, slices.Clone(t.Shape())) })
}
