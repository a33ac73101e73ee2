package core

import (
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// A Tensor is a view of a storage, with its place in a graph and a scope.
type Tensor struct {
	view    device.View
	dims    [8]int // room for the shape and strides of up to four axes
	storage *storage
	scope   *Scope
	node    *node
	// grad is contiguous, has its storage to itself, and is as wide as t's master.
	grad   *Tensor
	isView bool
	frozen bool
	// exposed marks a gradient that a user may still hold after it is consumed.
	exposed bool
}

// over makes a tensor on s. Nil strides mean row-major order.
func over(s *storage, scope *Scope, offset int, shape, strides []int) *Tensor {
	t := &Tensor{scope: scope}
	t.point(s, offset, shape, strides)
	return t
}

func (t *Tensor) point(s *storage, offset int, shape, strides []int) {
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

// MaxElements bounds a tensor, far above any memory, so that sizes cannot overflow.
const MaxElements = min(1<<40, math.MaxInt/8)

// Count checks a shape and returns its number of elements.
func Count(op string, shape []int) int {
	if len(shape) > device.MaxRank {
		Fail(op, ErrShape, "%d axes are more than the limit of %d", len(shape), device.MaxRank)
	}
	room := MaxElements
	for _, size := range shape {
		if size < 0 {
			Fail(op, ErrShape, "%v has a negative size", slices.Clone(shape))
		}
		if room /= max(size, 1); room == 0 {
			Fail(op, ErrShape, "%v has more than %d elements", slices.Clone(shape), MaxElements)
		}
	}
	return device.Count(shape)
}

// Usable returns the reason why t cannot be read, if there is one.
func (t *Tensor) Usable(op string) error { return Try(func() { t.Check(op) }) }

// Check panics unless t can be read.
func (t *Tensor) Check(op string) {
	switch {
	case t == nil || t.storage == nil:
		Fail(op, ErrArgument, "the tensor is nil or was not made by package tensor")
	case t.storage.moved:
		Fail(op, ErrStale, "this view was taken before its tensor was moved or cast; take it again, or keep it in the struct that is moved")
	case t.storage.block == nil || t.scope != nil && t.scope.released:
		Fail(op, ErrReleased, "its scope has been released; call Keep on a tensor that must outlive its scope or its training step")
	}
}

// View is t as an operand, or nil for a nil t. The caller must not change it.
func (t *Tensor) View() *device.View {
	if t == nil {
		return nil
	}
	return &t.view
}

// Shape is not a copy.
func (t *Tensor) Shape() []int        { return t.view.Shape }
func (t *Tensor) DType() device.DType { return t.storage.DType }
func (t *Tensor) Device() Device      { return t.storage.site.name }

// Placement describes t for an error message.
func (t *Tensor) Placement() string { return t.DType().String() + " on " + t.Device().String() }

// Alias returns a view of t's storage that is outside any graph.
func (t *Tensor) Alias(offset int, shape, strides []int) *Tensor {
	if device.Count(shape) == 0 {
		offset = 0
	}
	view := over(t.storage, t.scope, offset, shape, strides)
	view.isView = true
	return view
}

// Detach returns a view of all of t that is outside any graph.
func (t *Tensor) Detach() *Tensor { return t.Alias(t.view.Offset, t.view.Shape, t.view.Strides) }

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

// compact reports whether t is all of its storage, in row-major order.
func (t *Tensor) compact() bool { return t.view.Len() == t.storage.count && t.view.Contiguous() }

// Free returns t's storage to the pool at once. The caller must be its only user.
func (t *Tensor) Free() { t.storage.free() }
