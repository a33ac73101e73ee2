package memory

// Most large models are built only to be given somebody's weights. So a layer's parameter starts lazy: its storage
// knows where its elements come from, and has no memory for them until they are first read. A load that comes before
// that replaces them unseen, and a cast hands the source on.
//
// No program can tell, but by its memory and time. An initialiser is a pure function, since the constructor has already
// taken its stretch of the random stream.
//
// Check, ensure and Call.Copy end the laziness, so every operation sees an ordinary storage. Goroutines may share a
// fresh model, and the first to read a parameter fills it for all.

import (
	"sync"
	"weak"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/hostmem"
	"github.com/ferry/ferry/internal/plan"
)

// An Initializer computes a parameter's first values.
type Initializer struct {
	// Values returns them on the host, in the scope that it is given.
	Values func(*Scope) *Tensor
	// Bound is at least their largest magnitude.
	Bound float64
}

// roundedTo is i for values that have been through a narrower dtype.
func (i *Initializer) roundedTo(dtype device.DType) *Initializer {
	const mostGrowth = 1 + 0x1p-7 // of a bfloat16
	rounded := func(scope *Scope) *Tensor { return At("To", CPU).In(scope).Convert(i.Values(scope), dtype) }
	return &Initializer{Values: rounded, Bound: i.Bound * mostGrowth}
}

// A lazySource has either an initialiser or halves.
type lazySource struct {
	mu          sync.Mutex
	initializer *Initializer
	// halves are a file's elements, on the host, for a float32 parameter that may yet be cast to their dtype.
	halves *Storage
}

// NewLazyParam returns a float32 parameter. leaf gives it its place in all graphs.
func (c Call) NewLazyParam(shape []int, init Initializer, leaf func(*Tensor) Node) *Tensor {
	s := c.newLazy(device.Float32, Count(c.Op, shape), &init)
	if c.device == host() {
		fault.Must(c.Op, hostmem.Probe(s.bytes())) // an impossible size is the constructor's fault
	}
	t := s.Tensor(0, shape, nil)
	s.Param, t.node = t, leaf(t)
	return t
}

func (c Call) newLazy(dtype device.DType, count int, init *Initializer) *Storage {
	s := &Storage{Buffer: device.Buffer{DType: dtype}, device: c.device, count: count}
	s.lazy.Store(&lazySource{initializer: init})
	return s
}

// IsLazy reports whether s's elements have yet to be put in its memory.
func (s *Storage) IsLazy() bool { return s.lazy.Load() != nil }

// Initializer is nil unless s's elements have yet to be computed.
func (s *Storage) Initializer() *Initializer {
	if source := s.lazy.Load(); source != nil {
		return source.initializer
	}
	return nil
}

// Halves is nil unless s's elements have yet to be widened.
func (s *Storage) Halves() *Storage {
	if source := s.lazy.Load(); source != nil {
		return source.halves
	}
	return nil
}

// ConvertLazily is Convert for a storage that has an Initializer.
func (c Call) ConvertLazily(s *Storage, dtype device.DType) *Storage {
	init := s.Initializer()
	if s.DType.IsHalf() && dtype != s.DType {
		init = init.roundedTo(s.DType)
	}
	return c.newLazy(dtype, s.count, init)
}

// Reinitialize is Assign for a parameter whose values nothing has read yet. It reports whether t is one.
func (t *Tensor) Reinitialize(init Initializer) bool {
	s := t.storage
	if !t.IsParam() || !s.IsLazy() || s.openJournal() != nil {
		return false
	}
	wide := s.WideDType()
	s.DropMaster()
	if s.DType.IsHalf() {
		s.Master = Beside("", s).newLazy(wide, s.count, &init)
	}
	s.setLazy(&lazySource{initializer: &init})
	s.Written()
	return true
}

// WidenLater gives a lazy storage the elements of halves on the host, which it takes over.
func (s *Storage) WidenLater(halves *Storage) {
	s.setLazy(&lazySource{halves: halves})
	s.Written()
}

// Reserve gives a lazy storage its memory, and leaves it lazy. That memory may be written to at will: it counts only
// from EndLaziness on.
func (s *Storage) Reserve(op string) {
	if !s.IsLazy() || s.block != nil {
		return
	}
	s.allocate(op, weak.Make(&s.anchor))
	if plan.Observed() {
		plan.Allocated(plan.Origin{Op: op}, s.bytes())
	}
}

// Unwrapped is a tensor on the memory of a lazy storage, through which that can be written to. It must not be freed.
func (s *Storage) Unwrapped() *Tensor {
	bare := &Storage{Buffer: s.Buffer, device: s.device, count: s.count, block: s.block}
	return bare.Whole()
}

// EndLaziness forgets where s's elements were to come from.
func (s *Storage) EndLaziness() {
	if s.IsLazy() {
		s.setLazy(nil)
	}
}

func (s *Storage) setLazy(source *lazySource) {
	if former := s.lazy.Swap(source); former != nil && former.halves != nil {
		former.halves.Free()
	}
}

// materialize puts the elements of a lazy storage in its memory. If that fails, it stays lazy.
func (s *Storage) materialize(op string) {
	if source := s.lazy.Load(); source != nil {
		s.fillFrom(op, source)
	}
}

func (s *Storage) fillFrom(op string, source *lazySource) {
	source.mu.Lock()
	defer source.mu.Unlock()
	if !s.IsLazy() {
		return
	}
	scope := NewScope(true)
	defer scope.Release()
	var values *Tensor
	if source.halves != nil {
		values = source.halves.Whole()
	} else {
		values = source.initializer.Values(scope).Alias(0, []int{s.count}, nil)
	}
	s.Reserve(op)
	Beside(op, s).Write(s.Unwrapped(), values)
	s.EndLaziness()
}
