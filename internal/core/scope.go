package core

import (
	"sync"
	"weak"
)

// A Scope owns the storage of the results that are computed from its tensors.
type Scope struct {
	anchor   anchor
	self     weak.Pointer[anchor]
	noGrad   bool
	released bool
	share    *Share
	// labelMeans is nil unless a trainer has asked for them.
	labelMeans *LabelMeans
	// spent is for the scope of a backward pass.
	spent *Tensor

	mu       sync.Mutex
	storages []*storage
	kept     []*Tensor
}

// NewScope returns an empty scope. With noGrad its results record no graph.
func NewScope(noGrad bool) *Scope {
	s := &Scope{noGrad: noGrad, storages: make([]*storage, 0, 16)}
	s.self = weak.Make(&s.anchor)
	return s
}

func (s *Scope) add(owned *storage) {
	s.mu.Lock()
	s.storages = append(s.storages, owned)
	s.mu.Unlock()
}

// Attach returns a view of t that belongs to s. The scope does not own t's storage.
func (s *Scope) Attach(t *Tensor) *Tensor {
	t.Check("Attach")
	if s.released {
		Fail("Attach", ErrReleased, "the scope has been released; make a new one")
	}
	view := over(t.storage, s, t.view.Offset, t.view.Shape, t.view.Strides)
	view.isView = true
	if !s.noGrad {
		view.node = t.node
	} else if t.scope != nil && t.scope.share != nil {
		s.share = t.scope.share
	}
	return view
}

// Release returns the scope's storage to the pool. A second call does nothing.
func (s *Scope) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, owned := range s.storages {
		if owned.scope == s {
			owned.free()
		}
	}
	for _, t := range s.kept {
		if t.storage.param == nil {
			t.node = nil
		}
	}
	s.released, s.storages, s.kept = true, nil, nil
}

// freeFrom frees the storages, from the given one on, in which no gradient waits.
func (s *Scope) freeFrom(first int) {
	for _, owned := range s.storages[first:] {
		if owned.scope == s && owned.holds == 0 {
			owned.free()
		}
	}
}

// Keep takes t out of its scope. Its graph lasts until the scope is released.
func (t *Tensor) Keep() {
	t.Check("Keep")
	t.storage.keep()
	if s := t.scope; s != nil {
		if t.node != nil {
			s.mu.Lock()
			s.kept = append(s.kept, t)
			s.mu.Unlock()
		}
		t.scope = nil
	}
}
