package memory

// A large element-wise result in a scope is not computed when it is asked for. Its storage gets a deferred value: the
// function and its inputs, and no memory. A chain of those is computed in one pass once somebody needs the last one's
// elements. The others stay deferred, and are computed again if anybody asks for them after all.
//
// A value never changes, and a storage may. So a deferred value holds the values of its inputs, and not their storages.
// A storage that is freed meanwhile leaves its block to its value. One that is written to first gets a copy. That is all
// that the rest of the package has to do: call ensure before a read, own before a write, and evict to let go.
//
// Holders are counted, so that a block goes back to the pool as early as it can. If a holder is only ever found by the
// collector, so is the block.

import (
	"sync"
	"sync/atomic"
	"weak"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

// A value is the elements that a storage has at one time. A storage has one only while it is deferred or has other holders.
type value struct {
	// buffer has no memory while the value is deferred. whole is all of it, as a link's operand.
	buffer device.Buffer
	whole  device.View
	dims   [4]int
	device *openDevice

	// holders counts the storage, the deferred values that read this one, and the passes that are using it.
	holders int
	// storage is nil once that has let go. The value then owns block, through its anchor.
	storage *Storage
	block   *block
	anchor  anchor

	// formula is nil once the elements are known.
	formula *formula
}

// A formula is how a deferred value is computed.
type formula struct {
	function device.Func
	compute  device.DType
	cost     int
	// inputs has nil for a constant, and views has the operands in the order of the result's memory.
	inputs [4]*value
	views  [4]*device.View
	// owner is whom the storage's block will be lent to.
	owner weak.Pointer[anchor]
	// extent is at least that of the chain which ends here.
	extent extent
	// wanted is set once a graph has saved the elements, or they have been computed and thrown away.
	wanted bool
	// private is set if only one goroutine can ever ask for the elements, and none will if that fails.
	private bool
	mark    mark
}

var (
	// valuesLock guards all values, and the memory of storages that have one. It is never held while a kernel runs.
	valuesLock sync.Mutex
	// storagesWithValues lets a program that defers nothing skip the look at each kernel's operands.
	storagesWithValues atomic.Int64
)

// newValue has one holder.
func newValue(s *Storage) *value {
	v := &value{buffer: device.Buffer{DType: s.DType}, device: s.device, holders: 1}
	v.dims = [4]int{1, s.count, 0, 1}
	v.whole = device.View{Buffer: &v.buffer, Shape: v.dims[:2], Strides: v.dims[2:]}
	return v
}

func (v *value) len() int { return v.dims[1] }

func (s *Storage) attach(v *value) {
	v.storage = s
	s.value.Store(v)
	storagesWithValues.Add(1)
}

func (s *Storage) detach() *value {
	v := s.value.Swap(nil)
	v.storage = nil
	storagesWithValues.Add(-1)
	return v
}

// capture returns s's present value, with one more holder.
func (s *Storage) capture() *value {
	v := s.value.Load()
	if v == nil {
		v = newValue(s)
		v.buffer.Memory = s.Memory
		s.attach(v)
	}
	v.holders++
	return v
}

// drop takes one holder away.
func (v *value) drop() {
	v.holders--
	switch {
	case v.holders == 1 && v.storage != nil && v.formula == nil:
		v.storage.detach()
	case v.holders > 0:
	case v.formula != nil:
		v.dropFormula()
	case v.block != nil:
		v.device.pool.give(v.block)
	}
}

func (v *value) dropFormula() {
	f := v.formula
	v.formula = nil
	for _, input := range f.inputs {
		if input != nil {
			input.drop()
		}
	}
}

// settle gives a deferred value the block that has its elements.
func (v *value) settle(b *block) {
	v.buffer.Memory = b.memory
	if s := v.storage; s != nil {
		v.device.pool.lendTo(b, v.formula.owner)
		s.block, s.Memory = b, b.memory
		s.deferred.Store(false)
	} else {
		v.adopt(b)
	}
	v.dropFormula()
}

func (v *value) adopt(b *block) {
	v.block = b
	v.device.pool.reassign(b, &v.anchor)
}

// leaveValue parts s from its value, if it has one. That takes the block along. The lock must be held.
func (s *Storage) leaveValue() {
	if s.value.Load() == nil {
		return
	}
	v := s.detach()
	if s.block != nil {
		v.adopt(s.block)
		s.block, s.Memory = nil, nil
	}
	s.deferred.Store(false)
	v.drop()
}

// ensure computes s's elements if they are deferred or lazy.
func (s *Storage) ensure(op string) {
	s.materialize(op)
	if s.deferred.Load() {
		computeStorage(op, s)
	}
}

// own is ensure before a write. If deferred values hold s's elements, it gives s a copy of them.
func (s *Storage) own(op string) {
	s.ensure(op)
	if s.value.Load() == nil {
		return
	}
	twin, err := s.device.pool.take(s.bytes(), s.fit(), s.device.pool.ownerOf(s.block))
	fault.Must(op, err)
	if err := s.device.queue.Duplicate(twin.memory, s.Memory, s.bytes()); err != nil {
		s.device.pool.give(twin)
		fault.Must(op, err)
	}
	s.evict()
	s.block, s.Memory = twin, twin.memory
}

// takeMemory moves the elements of other, which are not deferred, to s, which has none. owner points to s's anchor.
func (s *Storage) takeMemory(other *Storage, owner weak.Pointer[anchor]) {
	if other.value.Load() != nil {
		valuesLock.Lock()
		defer valuesLock.Unlock()
	}
	s.block, s.Memory = other.block, other.Memory
	other.block, other.Memory = nil, nil
	s.device.pool.lendTo(s.block, owner)
	if other.value.Load() != nil {
		s.attach(other.detach())
	}
}

// Ensure computes t's elements now if they are deferred, for a caller that must not fail later.
func (t *Tensor) Ensure(op string) { t.storage.ensure(op) }

// MarkSaved says that a gradient will read t, which may be nil. If that is costly to compute, it is computed only once.
func (t *Tensor) MarkSaved() {
	if t == nil || !t.storage.deferred.Load() {
		return
	}
	valuesLock.Lock()
	defer valuesLock.Unlock()
	if v := t.storage.value.Load(); v != nil && v.formula != nil {
		v.formula.wanted = true
	}
}
