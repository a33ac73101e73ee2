package core

import (
	"sync/atomic"
	"weak"

	"github.com/ferry/ferry/internal/device"
)

// A storage is the elements that a tensor and its views share.
type storage struct {
	device.Buffer
	anchor anchor
	site   *site
	block  *block // nil once released or moved
	count  int
	moved  bool
	// version counts the writes, so that a graph can tell when it is out of date.
	version uint64
	scope   *Scope
	// holds counts the gradients that wait in it during Backward.
	holds int

	param *Tensor
	// master is the same elements at full width, for a parameter that is a half.
	master *storage
	// losses are graphs that die at the next write.
	losses  []weak.Pointer[node]
	journal atomic.Pointer[Journal]
	// origin is the same elements on the host, as they were before a cast rounded them. A tensor that a constructor
	// computes keeps one until it is written to, since no checkpoint could give them back. It is never changed.
	origin *storage
	// unwritten is set by MarkUnwritten, until the next write.
	unwritten atomic.Bool
}

func newStorage(op string, at *site, scope *Scope, dtype device.DType, count int) *storage {
	s := &storage{site: at, count: count, scope: scope}
	var owner weak.Pointer[anchor]
	if scope != nil {
		owner = scope.self
	} else {
		owner = weak.Make(&s.anchor)
	}
	b, err := at.pool.take(count*dtype.Size(), owner)
	Must(op, err)
	s.block, s.Buffer = b, device.Buffer{Memory: b.memory, DType: dtype}
	if scope != nil {
		scope.add(s)
	}
	return s
}

// free returns the memory to the pool at once. Any later use panics.
func (s *storage) free() {
	if s != nil && s.block != nil {
		s.site.pool.give(s.block)
		s.block, s.Memory = nil, nil
	}
}

// keep takes s out of its scope.
func (s *storage) keep() {
	if s.scope != nil {
		s.site.pool.reassign(s.block, &s.anchor)
		s.scope = nil
	}
}

// handOver moves s's memory to a new storage, which s's views do not see.
func (s *storage) handOver() *storage {
	heir := &storage{Buffer: s.Buffer, site: s.site, block: s.block, count: s.count}
	s.site.pool.reassign(s.block, &heir.anchor)
	s.block, s.Memory = nil, nil
	return heir
}

// exchange swaps the memory of two storages of one size, which are in no scope, and frees the other.
func (s *storage) exchange(other *storage) {
	if s.block.shared {
		copy(s.whole().HostBytes(), other.whole().HostBytes())
	} else {
		s.block, s.Memory, other.block, other.Memory = other.block, other.Memory, s.block, s.Memory
		s.site.pool.reassign(s.block, &s.anchor)
	}
	other.free()
	s.written()
}

// written ends the graphs that read the earlier values.
func (s *storage) written() {
	s.version++
	s.origin = nil
	if s.unwritten.Load() {
		s.unwritten.Store(false)
	}
	for _, loss := range s.losses {
		if n := loss.Value(); n != nil {
			n.cut()
		}
	}
	s.losses = s.losses[:0]
}

// inherit gives s what is known of the elements that have moved to it.
func (s *storage) inherit(old *storage) {
	s.journal.Store(old.journal.Load())
	s.unwritten.Store(old.unwritten.Load())
}

// wide is where s's values are held in full.
func (s *storage) wide() *storage {
	if s.master != nil {
		return s.master
	}
	return s
}

// whole is a tensor of all the elements.
func (s *storage) whole() *Tensor { return over(s, nil, 0, []int{s.count}, nil) }

// MarkUnwritten makes Unwritten true until t's elements are written to. Moves and casts do not count.
func (t *Tensor) MarkUnwritten() { t.storage.unwritten.Store(true) }

// Unwritten reports whether t is as it was at MarkUnwritten.
func (t *Tensor) Unwritten() bool { return t.storage.unwritten.Load() }

// Version grows with each write to t's elements.
func (t *Tensor) Version() uint64 { return t.storage.version }
