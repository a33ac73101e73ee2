package memory

import (
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

// A Storage is the elements that a tensor and its views share.
type Storage struct {
	// Buffer comes first, so that storageOf can go from a view to its storage.
	device.Buffer

	// Param is the parameter that is all of this storage, if there is one.
	Param *Tensor
	// Master is the same elements at full width, for a parameter that is a half. master.go says when there is none.
	Master *Storage
	// Origin is the same elements on the host, as they were before a cast rounded them. A tensor that a constructor
	// computes keeps one until it is written to, since no checkpoint could give them back. It is never changed.
	Origin *Storage

	anchor anchor
	device *openDevice
	block  *block // nil while deferred or lazy, and once released, moved or evicted
	count  int
	// version counts the writes, so that a graph can tell when it is out of date.
	version uint64
	// scope owns the memory. If it is nil, the collector does.
	scope *Scope
	// value is nil unless the elements are deferred, or deferred ones are to be computed from them.
	value atomic.Pointer[value]
	// lazy is nil unless the elements are a parameter's, and nothing has read them yet.
	lazy atomic.Pointer[lazySource]
	// found is nil unless all the elements have been read for a checkpoint's sake.
	found atomic.Pointer[findings]
	// recipe, if there is one, can compute the elements again.
	recipe  *Recipe
	journal atomic.Pointer[Journal]
	// watchers is nil for most storages.
	watchers *watchers
	// gradHome is nil unless a pending gradient of these elements has come from a backward pass.
	gradHome *gradHome
	// firstRead is when Go code first saw the present values, or zero.
	firstRead atomic.Uint64
	// mark is set by MarkUnwritten, and is zero again after the next write.
	mark atomic.Uint64

	// holds counts what a backward pass still needs the elements for.
	holds    int32
	deferred atomic.Bool
	moved    bool
	// stays is set once the program has read elements that have a recipe, so that they are not evicted any more.
	stays bool
}

// The watchers of a storage hear of the next write to it.
type watchers struct {
	dependents []Dependent
	// readers are the recipes that have the elements as an input.
	readers []weak.Pointer[Recipe]
}

func (s *Storage) watched() *watchers {
	if s.watchers == nil {
		s.watchers = &watchers{}
	}
	return s.watchers
}

// A Dependent is something that is of no use once a storage has been written to, such as the graph of a loss.
type Dependent interface{ Invalidate() }

func newStorage(op string, at *openDevice, scope *Scope, dtype device.DType, count int) *Storage {
	s := scope.newStorage()
	s.DType, s.device, s.count, s.scope = dtype, at, count, scope.owner()
	owner := s.scope.enlist(op, s)
	s.allocate(op, owner)
	if scope != nil && scope.recipe != nil {
		scope.recipe.noteStorage(s)
	}
	return s
}

func (s *Storage) allocate(op string, owner weak.Pointer[anchor]) {
	b, err := s.device.pool.take(s.bytes(), s.fit(), owner)
	fault.Must(op, err)
	s.block, s.Memory = b, b.memory
}

func (s *Storage) fit() fit {
	if s.Scoped() {
		return loose
	}
	return tight
}

// storageOf is nil for an absent operand or a constant.
func storageOf(v *device.View) *Storage {
	if v == nil {
		return nil
	}
	return (*Storage)(unsafe.Pointer(v.Buffer))
}

func (s *Storage) bytes() int { return s.count * s.DType.Size() }

// Device is where the elements are.
func (s *Storage) Device() Device { return s.device.name }

// Scoped reports whether a scope owns s.
func (s *Storage) Scoped() bool { return s.scope != nil }

// Free returns the memory to the pool at once. Any later use panics.
func (s *Storage) Free() {
	s.evict()
	s.EndLaziness()
	s.recipe = nil
}

// evict is Free for a storage whose recipe may bring it back.
func (s *Storage) evict() {
	if s.value.Load() != nil {
		valuesLock.Lock()
		s.leaveValue()
		valuesLock.Unlock()
	}
	s.giveBlock()
}

func (s *Storage) giveBlock() {
	if s.block != nil {
		s.device.pool.give(s.block)
		s.block, s.Memory = nil, nil
	}
}

// keep takes s out of its scope and its recipe.
func (s *Storage) keep() {
	s.ensure("Keep")
	s.retain()
	if s.scope != nil {
		s.device.pool.reassign(s.block, &s.anchor)
		s.scope = nil
	}
}

// HandOver moves s's memory to a new storage, which s's views do not see.
func (s *Storage) HandOver() *Storage {
	heir := &Storage{Buffer: s.Buffer, device: s.device, count: s.count}
	heir.lazy.Store(s.lazy.Swap(nil))
	if heir.IsLazy() && s.block == nil {
		return heir
	}
	s.ensure("To")
	heir.takeMemory(s, weak.Make(&heir.anchor))
	return heir
}

// Exchange gives s the memory of another storage of its size, and frees that one. Both are in no scope.
func (s *Storage) Exchange(other *Storage) {
	if !s.IsLazy() && s.isShared() {
		copy(s.Whole().HostBytes(), other.Whole().HostBytes())
	} else {
		s.evict()
		s.takeMemory(other, weak.Make(&s.anchor))
		s.EndLaziness()
	}
	other.Free()
	s.Written()
}

// Retire makes every tensor that is left on s panic when it is used.
func (s *Storage) Retire() {
	if s.Master != nil {
		s.Master.Retire()
	}
	s.moved = true
	s.Written()
	s.Free()
}

// Written follows a write. It ends the graphs that read the earlier values.
func (s *Storage) Written() {
	s.retain()
	s.version++
	s.Origin = nil
	if s.mark.Load() != 0 {
		s.mark.Store(0)
	}
	if s.firstRead.Load() != 0 {
		s.firstRead.Store(0)
	}
	if w := s.watchers; w != nil {
		for _, dependent := range w.dependents {
			dependent.Invalidate()
		}
		w.dependents = w.dependents[:0]
	}
}

// AddDependent has the next write invalidate d, unless very many are waiting for that.
func (s *Storage) AddDependent(d Dependent) {
	const most = 1024
	if w := s.watched(); len(w.dependents) < most {
		w.dependents = append(w.dependents, d)
	}
}

// Whole is a tensor of all the elements.
func (s *Storage) Whole() *Tensor { return s.Tensor(0, []int{s.count}, nil) }

// Tensor returns a new tensor on s, outside any scope or graph. Nil strides mean row-major order.
func (s *Storage) Tensor(offset int, shape, strides []int) *Tensor {
	t := &Tensor{}
	t.point(s, offset, shape, strides)
	return t
}

// Clone copies the elements, and leaves the master and the parameter to the caller.
func (s *Storage) Clone(op string) *Storage {
	var twin *Storage
	if init := s.Initializer(); init != nil && s.device == host() {
		twin = Beside(op, s).newLazy(s.DType, s.count, init)
	} else {
		twin = Beside(op, s).Convert(s.Whole(), s.DType).storage
	}
	twin.Origin = s.Origin
	twin.mark.Store(s.mark.Load())
	return twin
}

// A Stamp is the state of a storage when it was read. The zero value is never outdated.
type Stamp struct {
	storage *Storage
	version uint64
}

// Stamp returns the present state.
func (s *Storage) Stamp() Stamp { return Stamp{s, s.version} }

// Storage is nil for the zero value.
func (s Stamp) Storage() *Storage { return s.storage }

// Outdated reports whether the storage has been written to or moved since.
func (s Stamp) Outdated() bool { return s.storage != nil && s.storage.version != s.version }
