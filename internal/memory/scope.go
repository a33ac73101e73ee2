package memory

// A result joins the scope of its inputs, and its memory goes back to the pool when that is released.
//
// A scope that records graphs holds its storages firmly, as the graphs do anyway. One that records none would then keep
// every activation of a deep network. So beyond a small budget it holds them weakly: the collector may take each one
// back sooner, as it does outside a scope.
//
// A nested scope owns nothing. It marks what is computed during one call, such as that of Recompute's function, and
// leaves the memory to the outermost scope, or to the collector if there is none. Once it is closed, its tensors count
// as the enclosing scope's.

import (
	"slices"
	"sync"
	"weak"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/plan"
)

// A Scope owns the storage of the results that are computed from its tensors.
type Scope struct {
	// lease is nil for a nested scope, and once released.
	*lease
	noGrad   bool
	released bool
	// number is zero unless the scope may be that of a step.
	number int64
	share  *Share
	// labelMeans is nil unless a trainer has asked for them.
	labelMeans *LabelMeans

	// root owns the memory: the scope itself, unless it is nested. It may then be nil, as may outer.
	root, outer *Scope
	depth       int
	closed      bool
	// forKept marks the scope of a tensor that was kept within a nested one. It is closed, and has no root.
	forKept bool
	// recipe is nil unless the scope's kernels are noted.
	recipe *Recipe
	// differentiating is the operation whose gradient is being computed in this scope, if any.
	differentiating plan.Origin
	// reusable is the one tensor of a Workspace that its next reader may overwrite.
	reusable *Tensor
	// arena is nil but for a Workspace.
	arena *arena

	mu sync.Mutex
	// firmBudget is how many more bytes may be held firmly. It is unlimited unless weakens is set.
	firmBudget int
	weakens    bool
	weak       []weak.Pointer[anchor]
	kept       []*Tensor
}

// A lease is what a scope's blocks are lent to. A released scope has given them all back, and leaves it to the next one,
// since a weak pointer takes longer to make than a small operation does.
type lease struct {
	anchor anchor
	self   weak.Pointer[anchor]
	firm   []*Storage
}

var leases = sync.Pool{New: func() any {
	l := &lease{}
	l.self = weak.Make(&l.anchor)
	return l
}}

const (
	firmBytes = 1 << 20
	// objectBytes is about what the Go objects around a storage take.
	objectBytes = 512
)

// NewScope returns an empty scope. With noGrad its results record no graph.
func NewScope(noGrad bool) *Scope {
	s := &Scope{noGrad: noGrad, weakens: noGrad, firmBudget: firmBytes, lease: leases.Get().(*lease)}
	s.root = s
	s.beginStep()
	return s
}

// Nest returns a scope within that of c, which may have none. It records graphs. The caller must close it.
func (c Call) Nest() *Scope {
	outer := c.scope
	if outer == nil {
		return &Scope{depth: 1}
	}
	return &Scope{
		share: outer.share, labelMeans: outer.labelMeans, recipe: outer.recipe, differentiating: outer.differentiating,
		root: outer.root, outer: outer, depth: outer.depth + 1,
	}
}

// Close ends a nested scope.
func (s *Scope) Close() { s.closed, s.recipe = true, nil }

// owner is the scope that holds the memory of s's results, or nil.
func (s *Scope) owner() *Scope {
	if s == nil {
		return nil
	}
	return s.root
}

// innermostOpen is the scope that s's tensors count as being in, or nil.
func (s *Scope) innermostOpen() *Scope {
	open := s
	for open != nil && open.closed {
		open = open.outer
	}
	if open != nil && s.forKept && open.depth == 0 {
		return nil
	}
	return open
}

func (s *Scope) encloses(other *Scope) bool {
	for other != nil && other.depth > s.depth {
		other = other.outer
	}
	return other == s
}

// outranks reports whether a result of tensors from both scopes belongs to s, although other came first.
// A nested scope comes before its enclosing ones, then one that records no graph, and then the deeper one.
func (s *Scope) outranks(other *Scope) bool {
	switch {
	case other == nil:
		return true
	case s.encloses(other):
		return false
	case other.encloses(s):
		return true
	case s.noGrad != other.noGrad:
		return s.noGrad
	}
	return s.depth > other.depth
}

// Released is false for nil.
func (s *Scope) Released() bool { return s != nil && s.root != nil && s.root.released }

// Differentiating has observers ascribe the scope's kernels to the gradient of an operation, unless op is empty.
func (s *Scope) Differentiating(op string, line fault.Line) {
	s.differentiating = plan.Origin{Op: op, Gradient: op != "", Line: line}
}

// enlist adds a new storage to s, which may be nil, and returns whom its block is to be lent to.
func (s *Scope) enlist(op string, owned *Storage) weak.Pointer[anchor] {
	if s == nil {
		return weak.Make(&owned.anchor)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		failReleased(op)
	}
	if cost := owned.bytes() + objectBytes; !s.weakens || cost <= s.firmBudget {
		s.firmBudget -= cost
		s.firm = append(s.firm, owned)
		return s.self
	}
	if len(s.weak) == cap(s.weak) {
		s.weak = slices.DeleteFunc(s.weak, func(p weak.Pointer[anchor]) bool { return p.Value() == nil })
		s.weak = slices.Grow(s.weak, len(s.weak))
	}
	owned.anchor.storage = owned
	pointer := weak.Make(&owned.anchor)
	s.weak = append(s.weak, pointer)
	return pointer
}

// Attach returns a view of t that belongs to s. The scope does not own t's storage.
func (s *Scope) Attach(t *Tensor) *Tensor {
	t.Check("Attach")
	if s.Released() {
		fault.Fail("Attach", fault.ErrReleased, "the scope has been released; make a new one")
	}
	if !s.noGrad {
		return s.View(t, t.node)
	}
	if t.scope != nil && t.scope.share != nil {
		s.share = t.scope.share
	}
	view := s.View(t, nil)
	view.provenance = t.detachedProvenance()
	return view
}

// View is Attach without its checks, for a given place in a graph. s and node may be nil.
func (s *Scope) View(t *Tensor, node Node) *Tensor {
	view := t.aliasIn(s, t.view.Offset, t.view.Shape, t.view.Strides)
	view.node = node
	return view
}

// Release returns the scope's storage to the pool. A second call does nothing.
func (s *Scope) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return
	}
	// Readers go before what they read, so that no block has to be left to a value.
	for _, owned := range slices.Backward(s.firm) {
		s.free(owned)
	}
	for _, pointer := range slices.Backward(s.weak) {
		if alive := pointer.Value(); alive != nil {
			s.free(alive.storage)
		}
	}
	for _, t := range s.kept {
		if t.storage.Param == nil {
			t.node = nil
		}
	}
	s.released = true
	clear(s.firm)
	s.firm = s.firm[:0]
	leases.Put(s.lease)
	s.lease, s.weak, s.kept = nil, nil, nil
	s.endStep()
}

// free leaves alone a storage that has been kept.
func (s *Scope) free(owned *Storage) {
	if owned.scope == s {
		owned.Free()
	}
}

// Keep takes t out of its scope. Its graph lasts until the scope is released.
func (t *Tensor) Keep() {
	t.Check("Keep")
	t.storage.keep()
	if root := t.scope.owner(); root != nil && t.node != nil {
		root.mu.Lock()
		root.kept = append(root.kept, t)
		root.mu.Unlock()
	}
	switch open := t.scope.innermostOpen(); {
	case t.scope == nil:
		// Goroutines may share such a tensor, so it is not written to.
	case open != nil && open.depth > 0:
		// What is computed from it still belongs to the call that the nested scope marks.
		t.scope = &Scope{outer: open, closed: true, forKept: true}
	default:
		t.scope = nil
	}
}
