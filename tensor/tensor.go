package tensor

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/move"
)

// A Tensor is an array of up to twelve axes on a device. Always use it by pointer:
// the pointer is its identity, and stays the same through To and updates.
type Tensor memory.Tensor

func (t *Tensor) raw() *memory.Tensor { return (*memory.Tensor)(t) }

// reinterpret converts between a public type and the internal one that has the same layout, where Go cannot: within a
// slice, a struct or a function.
func reinterpret[To, From any](value From) To { return *(*To)(unsafe.Pointer(&value)) }

// made panics for a nil or zero tensor. The shape and placement of a stale or
// released one can still be read.
func (t *Tensor) made(op string) *memory.Tensor {
	if t == nil || t.raw().Storage() == nil {
		t.raw().Check(op)
	}
	return t.raw()
}

// Shape returns the size of each axis, in a slice that is the caller's own.
func (t *Tensor) Shape() []int { return slices.Clone(t.made("Shape").Shape()) }

// Rank is the number of axes.
func (t *Tensor) Rank() int { return t.made("Rank").Rank() }

// Size is the length of one axis.
func (t *Tensor) Size(axis int) int {
	axis = memory.Axis("Size", axis, t.made("Size").Rank())
	return t.raw().Size(axis)
}

// Len is the number of elements.
func (t *Tensor) Len() int { return t.made("Len").Len() }

// Device is where the elements are.
func (t *Tensor) Device() Device { return Device(t.made("Device").Device()) }

// DType is the type of the elements.
func (t *Tensor) DType() DType { return DType(t.made("DType").DType()) }

// To moves t to device and casts it to dtype, in place, with its gradient. Only
// floats are cast. A parameter that becomes a half keeps a master of its earlier
// width, so casting back loses nothing; a frozen one is rounded for good. On an
// error nothing has changed.
//
// Views of t panic when used afterwards, unless ferry.To moved them along. If t is
// itself a view it gets a copy of its own, and the tensor behind it stays; but a
// view through which gradients reach a parameter takes that parameter along.
func (t *Tensor) To(device Device, dtype DType) error {
	return move.To([]move.Item{{Tensor: t.raw()}}, memory.Device(device), dtype.raw())
}

// Assign overwrites t's elements with those of src, which is broadcast, moved and
// cast as needed. No gradient flows through the write. For a half parameter the
// values go to its master.
func (t *Tensor) Assign(src *Tensor) { t.raw().Assign("Assign", src.raw()) }

// Modify replaces t's elements with f of them. For a half parameter, f gets the
// master's values, so that a clamp or a projection keeps what rounding would lose.
// No gradient flows through it, and f's tensors are released when it returns.
func (t *Tensor) Modify(f func(values *Tensor) *Tensor) {
	t.raw().Check("Modify")
	scope := memory.NewScope(true)
	defer scope.Release()
	values := (*Tensor)(scope.Attach(t.raw().Wide()))
	t.raw().Assign("Modify", f(values).raw())
}
