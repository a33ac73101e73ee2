package memory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

// A Guard is a trainer's part in the updates of its parameters.
type Guard interface {
	// BeforeUpdate may change the gradients. It returns nil, or one bool that is true if the update must have no effect.
	BeforeUpdate(params []*Tensor) (skip *Tensor)
	// Warn tells the user of something that is not an error.
	Warn(message string)
}

// A Journal keeps what Assign overwrites in the tensors that it watches, such as running statistics, so that a
// training step that fails can be taken back.
//
// It also leads an optimizer to the guard of its parameters. They are the only link between a trainer and an
// optimizer that a closure holds, or that a step has just made.
//
// A tensor has one journal at a time, which follows it through moves. A trainer that runs within another's hook
// takes the tensors over, and gives them back when it closes its journal.
type Journal struct {
	// Updates counts those since Forget or Undo, which cannot be taken back.
	Updates int

	guard  Guard
	closed atomic.Bool
	// lenders has the open journal that each borrowed tensor had before.
	lenders map[*Tensor]*Journal

	mu     sync.Mutex
	writes []write
}

// A write is a view of what was overwritten, and a copy of its earlier values.
type write struct{ place, before *Tensor }

// NewJournal watches nothing yet.
func NewJournal(guard Guard) *Journal {
	return &Journal{guard: guard, lenders: map[*Tensor]*Journal{}}
}

// Watch adds t.
func (j *Journal) Watch(t *Tensor) {
	if t.storage == nil {
		return
	}
	lender := t.storage.journal.Swap(j)
	if lender != nil && lender != j && !lender.closed.Load() {
		j.lenders[t] = lender
	}
}

// Close ends the watching.
func (j *Journal) Close() {
	j.Forget()
	j.closed.Store(true)
	for t, lender := range j.lenders {
		t.storage.journal.CompareAndSwap(j, lender)
	}
	j.guard, j.lenders = nil, nil
}

// openJournal is the one that watches s, or nil.
func (s *Storage) openJournal() *Journal {
	j := s.journal.Load()
	if j == nil || j.closed.Load() {
		return nil
	}
	return j
}

func (j *Journal) note(c Call, t *Tensor) {
	place := t.Detach()
	place.scope = nil
	before := c.Convert(t.Exact(), t.WideDType())
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writes = append(j.writes, write{place, before})
}

// Forget lets the writes so far stand.
func (j *Journal) Forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, w := range j.writes {
		w.before.Free()
	}
	clear(j.writes)
	j.writes, j.Updates = j.writes[:0], 0
}

// Undo takes the writes so far back.
func (j *Journal) Undo() {
	j.revert(func(c Call, now, before *device.View) { c.Copy(now, before) })
	j.Forget()
}

// UndoIf takes the writes so far back if condition, which is one bool, is true. It does not wait for the device.
func (j *Journal) UndoIf(condition *Tensor) {
	j.revert(func(c Call, now, before *device.View) {
		local := c.Convert(condition, device.Bool)
		defer local.Free()
		c.Run(&device.Map{Func: device.Where, Out: now, In: [4]*device.View{local.View(), before, now}})
	})
}

func (j *Journal) revert(restore func(c Call, now, before *device.View)) {
	const op = "Undo"
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, w := range slices.Backward(j.writes) {
		// A device that has failed for good has been reported already.
		_ = fault.Try(func() {
			restore(Begin(op, w.place), w.place.Wide().View(), w.before.View())
			w.place.Written(op)
		})
	}
}

func journalOf(params []*Tensor) *Journal {
	for _, p := range params {
		if j := p.storage.openJournal(); j != nil {
			return j
		}
	}
	return nil
}

// GuardOf returns the guard of the trainer that has any of params, or nil.
func GuardOf(params []*Tensor) Guard {
	if j := journalOf(params); j != nil {
		return j.guard
	}
	return nil
}

// AfterUpdate follows an optimizer's writes to the masters of params.
func AfterUpdate(op string, params []*Tensor) {
	if j := journalOf(params); j != nil {
		j.Updates++
	}
	for _, p := range params {
		p.Written(op)
	}
}
