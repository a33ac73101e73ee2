package core

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

// An Item is a tensor to be moved, and what its field's tag says about it.
type Item struct {
	Name                string
	Tensor              *Tensor
	Wide, Host, Derived bool
}

// A family is the items that share one storage.
type family struct {
	name          string
	old           *storage
	members, host []*Tensor
	wide, derived bool
	// based is set if the tensor that owns the storage is among the members.
	based bool
}

// A staging holds new storage until all of it is ready. Nothing live has changed
// until commit.
type staging struct {
	op      string
	fresh   []*storage
	changes []func()
}

func (s *staging) later(change func()) { s.changes = append(s.changes, change) }

func (s *staging) commit() {
	for _, change := range s.changes {
		change()
	}
}

func (s *staging) abandon() {
	for _, fresh := range s.fresh {
		fresh.free()
	}
}

// convert stages a row-major copy of t.
func (s *staging) convert(t *Tensor, to *site, dtype device.DType) *storage {
	checkRange(s.op, t, dtype)
	c := Call{Op: s.op, site: to}
	out := c.New(dtype, t.Shape()...)
	s.fresh = append(s.fresh, out.storage)
	c.write(out, t)
	return out.storage
}

// roundsToInfinity is the least magnitude that overflows each dtype.
var roundsToInfinity = map[device.DType]float64{
	device.Float16:  65520,
	device.BFloat16: 0x1.ffp127,
	device.Float32:  0x1.ffffffp127,
	device.Float64:  math.Inf(1),
}

// checkRange panics if a finite value of t would become infinite in dtype.
func checkRange(op string, t *Tensor, dtype device.DType) {
	limit := roundsToInfinity[dtype]
	if !dtype.IsFloat() || limit >= roundsToInfinity[t.DType()] || t.view.Len() == 0 {
		return
	}
	c := Call{Op: op, site: t.storage.site}
	largest := c.New(device.Float64)
	defer largest.Free()
	c.Run(&device.Reduce{Func: device.MaxFinite, Out: largest.View(), In: t.View(), To: len(t.Shape())})
	largest.Read(op, device.Float64, func(bytes []byte) {
		if x := *(*float64)(unsafe.Pointer(&bytes[0])); x >= limit {
			Fail(op, ErrOverflow, "%g does not fit in %s", x, dtype)
		}
	})
}

// Move moves and casts the items in place, or else changes nothing.
func Move(items []Item, where Device, dtype device.DType) error {
	target := where.String() + ", " + dtype.String()
	switch {
	case dtype == device.SameDType:
		target = where.String()
	case where == Device{}:
		target = dtype.String()
	}
	refuse := func(name string, err error) error {
		if e, ok := err.(*Error); ok { //nolint:errorlint // only the outermost layer is dropped
			err = e.Err
		}
		if name != "" {
			name += " "
		}
		return fmt.Errorf("move %sto %s: %w; nothing was changed", name, target, err)
	}
	if err := CheckPlacement(where, dtype); err != nil {
		return refuse("", err)
	}
	s := staging{op: "To"}
	for _, item := range items {
		if err := item.Tensor.Usable(s.op); err != nil && !item.Host {
			return refuse(item.Name, err)
		}
	}
	for _, f := range families(items) {
		if err := Try(func() { s.move(f, where, dtype) }); err != nil {
			s.abandon()
			return refuse(f.name, err)
		}
	}
	s.commit()
	return nil
}

func families(items []Item) []*family {
	var all []*family
	byStorage, seen := map[*storage]*family{}, map[*Tensor]bool{}
	var add func(Item)
	add = func(item Item) {
		t := item.Tensor
		f := byStorage[t.storage]
		if f == nil {
			f = &family{name: item.Name, old: t.storage}
			byStorage[t.storage], all = f, append(all, f)
		}
		if item.Host {
			f.host = append(f.host, t)
			return
		}
		f.wide = f.wide || item.Wide
		f.derived = f.derived || item.Derived
		if !seen[t] {
			seen[t] = true
			f.members, f.based = append(f.members, t), f.based || !t.isView
			if owner := t.Owner(); owner != nil {
				add(Item{Name: item.Name, Tensor: owner})
			}
		}
	}
	for _, item := range items {
		add(item)
	}
	// A gradient moves with its tensor, even where a field holds it too.
	for t := range seen {
		if t.grad != nil {
			if f := byStorage[t.grad.storage]; f != nil {
				f.members = nil
			}
		}
	}
	return slices.DeleteFunc(all, func(f *family) bool { return len(f.members) == 0 })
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

func (s *staging) move(f *family, where Device, dtype device.DType) {
	old := f.old
	to := Call{Op: s.op, site: old.site}.On(where).site
	dtype = castTo(old.DType, dtype, f.wide)
	if to == old.site && dtype == old.DType {
		return
	}
	wide := dtype
	switch {
	case !f.based && len(f.members) == 1:
		// A lone view leaves its storage to the tensor that owns it.
		t := f.members[0]
		exact := over(old.exact(), nil, t.view.Offset, t.view.Shape, t.view.Strides)
		s.replace(t, s.recast(f, exact, to, dtype))
	case !f.based:
		s.repoint(f.members, s.recast(f, old.exact().whole(), to, dtype))
	default:
		if old.param != nil {
			wide = castTo(old.wide().DType, dtype, true)
		}
		for _, t := range f.host {
			if !slices.Contains(f.members, t) {
				s.replace(t, s.convert(t, old.site, t.DType()))
			}
		}
		s.succeed(f, to, dtype, wide)
	}
	for _, t := range f.members {
		if g := t.grad; g != nil && (g.storage.site != to || g.DType() != wide) {
			s.succeed(&family{old: g.storage, members: []*Tensor{g}}, to, wide, wide)
		}
	}
}

// exact is where s's values have been rounded least.
func (s *storage) exact() *storage {
	if s.origin != nil {
		return s.origin
	}
	return s.wide()
}

// recast is convert for a family's elements. If those of a derived tensor are rounded, the result keeps an origin.
func (s *staging) recast(f *family, exact *Tensor, to *site, dtype device.DType) *storage {
	heir := s.convert(exact, to, dtype)
	rounds := dtype != exact.DType() && dtype.Size() <= exact.DType().Size()
	keepsOrigin := f.old.origin != nil || f.derived && f.old.param == nil
	switch {
	case !rounds || !keepsOrigin:
	case exact.storage == f.old.origin && exact.compact():
		heir.origin = f.old.origin
	default:
		heir.origin = s.convert(exact, host, exact.DType())
	}
	return heir
}

// succeed stages new storage for a whole family, with a master if wide differs from dtype.
func (s *staging) succeed(f *family, to *site, dtype, wide device.DType) {
	old, source := f.old, f.old.wide()
	var full, rounded *storage
	if source.site != to || source.DType != wide {
		full = s.recast(f, old.exact().whole(), to, wide)
	}
	if dtype != wide {
		rounded = s.convert(source.whole(), to, dtype)
	}
	s.later(func() {
		if full == nil {
			full = source.handOver()
		}
		heir := full
		if rounded != nil {
			heir, rounded.master = rounded, full
		}
		heir.param = old.param
		for _, t := range f.members {
			t.settle(heir)
		}
		old.retire()
	})
}

// retire makes every tensor that is left on s panic when it is used.
func (s *storage) retire() {
	if s.master != nil {
		s.master.retire()
	}
	s.moved = true
	s.written()
	s.free()
}

func (s *staging) repoint(members []*Tensor, heir *storage) {
	s.later(func() {
		for _, t := range members {
			t.settle(heir)
		}
	})
}

// replace gives t a compact storage of its own.
func (s *staging) replace(t *Tensor, heir *storage) {
	s.later(func() { t.own(heir, slices.Clone(t.Shape())) })
}

// own makes t all of heir, in row-major order.
func (t *Tensor) own(heir *storage, shape []int) {
	t.settle(heir)
	t.point(heir, 0, shape, nil)
	t.isView = false
}

// settle puts t on heir, outside any scope. A graph behind t does not survive.
func (t *Tensor) settle(heir *storage) {
	heir.inherit(t.storage)
	t.storage, t.view.Buffer, t.scope = heir, &heir.Buffer, nil
	if t.node != nil && heir.param == nil {
		t.node = &node{op: t.node.op}
		t.node.cut()
	}
}
