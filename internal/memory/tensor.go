package memory

import (
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

// A Tensor is a view of a storage, with its place in a graph and a scope.
type Tensor struct {
	view    device.View
	dims    [8]int // holds the shape and strides of up to four axes
	storage *Storage
	scope   *Scope
	node    Node
	// grad is contiguous, has its storage to itself, and is as wide as t's master.
	grad       *Tensor
	provenance Provenance
	isView     bool
	frozen     bool
	// exposed marks a gradient that a user may still hold after it is consumed.
	exposed bool
}

// A Node is a tensor's place in a graph.
type Node interface {
	// Severed takes the node's place when its tensor has been moved away from the graph.
	Severed() Node
}

func (t *Tensor) point(s *Storage, offset int, shape, strides []int) {
	rank, dims := len(shape), t.dims[:]
	if 2*rank > len(dims) {
		dims = make([]int, 2*rank)
	}
	t.storage = s
	t.view = device.View{Buffer: &s.Buffer, Offset: offset, Shape: dims[:rank:rank], Strides: dims[rank : 2*rank]}
	copy(t.view.Shape, shape)
	if strides == nil {
		device.RowMajor(t.view.Strides, shape)
	} else {
		copy(t.view.Strides, strides)
	}
}

// Viewing returns a kernel's operand as a tensor, outside any scope or graph.
func Viewing(v *device.View) *Tensor { return storageOf(v).Tensor(v.Offset, v.Shape, v.Strides) }

// Usable returns the reason why t cannot be read, if there is one. A lazy tensor stays lazy.
func (t *Tensor) Usable(op string) error { return fault.Try(func() { t.checkUnlessLazy(op) }) }

// Check panics unless t can be read. It computes lazy elements, and evicted ones again.
func (t *Tensor) Check(op string) {
	t.checkUnlessLazy(op)
	t.storage.materialize(op)
}

func (t *Tensor) checkUnlessLazy(op string) {
	t.Validate(op)
	if recipe := t.storage.recipe; recipe != nil {
		recipe.bringBack(op, t.storage)
	}
}

// Validate is Check that leaves evicted elements as they are.
func (t *Tensor) Validate(op string) {
	switch {
	case t == nil || t.storage == nil:
		fault.Fail(op, fault.ErrArgument, "the tensor is nil or was not made by package tensor")
	case t.storage.moved:
		fault.Fail(op, fault.ErrStale, "this view was taken before its tensor was moved or cast; "+
			"take it again, or keep it in the struct that is moved")
	case t.storage.isGone(), t.scope.Released():
		failReleased(op)
	}
}

func failReleased(op string) {
	fault.Fail(op, fault.ErrReleased, "its scope has been released; "+
		"call Keep on a tensor that must outlive its scope or its training step")
}

// View is t as an operand, or nil for a nil t. The caller must not change it.
func (t *Tensor) View() *device.View {
	if t == nil {
		return nil
	}
	return &t.view
}

// Shape and Strides are not copies.
func (t *Tensor) Shape() []int   { return t.view.Shape }
func (t *Tensor) Strides() []int { return t.view.Strides }

func (t *Tensor) Rank() int           { return len(t.view.Shape) }
func (t *Tensor) Len() int            { return t.view.Len() }
func (t *Tensor) DType() device.DType { return t.storage.DType }
func (t *Tensor) Device() Device      { return t.storage.device.name }
func (t *Tensor) Storage() *Storage   { return t.storage }

// Size is the length of an axis that exists. A negative one counts from the end.
func (t *Tensor) Size(axis int) int {
	if axis < 0 {
		axis += t.Rank()
	}
	return t.view.Shape[axis]
}

// Node is nil for a constant.
func (t *Tensor) Node() Node { return t.node }

// SetNode is for a tensor that nobody else has seen yet.
func (t *Tensor) SetNode(node Node) { t.node = node }

// Placement describes t for an error message.
func (t *Tensor) Placement() string { return t.DType().String() + " on " + t.Device().String() }

// Alias returns a view of t's storage that is outside any graph. Nil strides mean row-major order.
func (t *Tensor) Alias(offset int, shape, strides []int) *Tensor {
	return t.aliasIn(t.scope, offset, shape, strides)
}

func (t *Tensor) aliasIn(scope *Scope, offset int, shape, strides []int) *Tensor {
	if device.Count(shape) == 0 {
		offset = 0
	}
	view := scope.newTensor()
	view.point(t.storage, offset, shape, strides)
	view.scope, view.provenance, view.isView = scope, t.provenance, true
	return view
}

// Restrided is Alias from t's first element on.
func (t *Tensor) Restrided(shape, strides []int) *Tensor {
	return t.Alias(t.view.Offset, shape, strides)
}

// Detach returns a view of all of t that is outside any graph.
func (t *Tensor) Detach() *Tensor { return t.Restrided(t.view.Shape, t.view.Strides) }

// Narrow returns the view of the positions from up to to along an axis, outside any graph.
func (t *Tensor) Narrow(axis, from, to int) *Tensor {
	shape := slices.Clone(t.view.Shape)
	shape[axis] = to - from
	return t.Alias(t.view.Offset+from*t.view.Strides[axis], shape, t.view.Strides)
}

// Dense reports whether t's elements fill a stretch of memory, in some order of its axes.
func (t *Tensor) Dense() bool {
	span := 1
	for i, size := range t.view.Shape {
		if size > 1 && t.view.Strides[i] == 0 {
			return false
		}
		span += (size - 1) * t.view.Strides[i]
	}
	return span == t.view.Len()
}

// Compact reports whether t is all of its storage, in row-major order.
func (t *Tensor) Compact() bool { return t.view.Len() == t.storage.count && t.view.Contiguous() }

// IsView reports whether t's storage belongs to another tensor.
func (t *Tensor) IsView() bool { return t.isView }

// IsBase reports whether t owns its storage, and is all of it in row-major order.
func (t *Tensor) IsBase() bool { return !t.isView && t.Compact() }

// Free returns t's storage to the pool at once. The caller must be its only user.
func (t *Tensor) Free() { t.storage.Free() }

// A Mark stands for the values that a tensor had at one time. It follows them through moves, casts and clones, and no
// other values ever get it. Zero is none.
type Mark uint64

var lastMark atomic.Uint64

// MarkUnwritten gives t a mark, unless it has one, until its elements are written to.
func (t *Tensor) MarkUnwritten() Mark {
	t.storage.mark.CompareAndSwap(0, lastMark.Add(1))
	return Mark(t.storage.mark.Load())
}

// Unwritten reports whether t is as it was at the last MarkUnwritten.
func (t *Tensor) Unwritten() bool { return t.storage.mark.Load() != 0 }

// HasMark reports whether t has the values for which MarkUnwritten returned m.
func (t *Tensor) HasMark(m Mark) bool { return m != 0 && Mark(t.storage.mark.Load()) == m }

// Version grows with each write to t's elements.
func (t *Tensor) Version() uint64 { return t.storage.version }
