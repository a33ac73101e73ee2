package tensor

import (
	"slices"

	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/device"
)

// A Tensor is an array of up to twelve axes on a device. Always use it by pointer:
// the pointer is its identity, and stays the same through To and updates.
type Tensor core.Tensor

func (t *Tensor) core() *core.Tensor { return (*core.Tensor)(t) }
func (t *Tensor) view() *device.View { return t.core().View() }
func (t *Tensor) shape() []int       { return t.core().Shape() }

// made panics for a nil or zero tensor. The shape and placement of a stale or
// released one can still be read.
func (t *Tensor) made(op string) *core.Tensor {
	if t == nil || t.view().Buffer == nil {
		t.core().Check(op)
	}
	return t.core()
}

// Shape returns the size of each axis, in a slice that is the caller's own.
func (t *Tensor) Shape() []int { return slices.Clone(t.made("Shape").Shape()) }

// Rank is the number of axes.
func (t *Tensor) Rank() int { return len(t.made("Rank").Shape()) }

// Size is the length of one axis.
func (t *Tensor) Size(axis int) int { return t.shape()[resolve("Size", axis, t.Rank())] }

// Len is the number of elements.
func (t *Tensor) Len() int { return t.made("Len").View().Len() }

// Device is where the elements are.
func (t *Tensor) Device() Device { return Device(t.made("Device").Device()) }

// DType is the type of the elements.
func (t *Tensor) DType() DType { return DType(t.made("DType").DType()) }

// To moves t to device and casts it to dtype, in place, with its gradient. Only
// floats are cast. A parameter that becomes a half keeps a master of its earlier
// width, so casting back loses nothing. On an error nothing has changed.
//
// Views of t panic when used afterwards, unless ferry.To moved them along. If t is
// itself a view it gets a copy of its own, and the tensor behind it stays; but a
// view through which gradients reach a parameter takes that parameter along.
func (t *Tensor) To(device Device, dtype DType) error {
	return core.Move([]core.Item{{Tensor: t.core()}}, core.Device(device), dtype.raw())
}

// As returns a copy of t on the given device and in dtype, through which gradients flow back.
// It converts between any dtypes: a float is truncated to an integer, and anything
// but zero is true.
func (t *Tensor) As(where Device, dtype DType) *Tensor {
	c := begin("As", t)
	if dtype == SameDType {
		dtype = t.DType()
	}
	var out *Tensor
	if where == SameDevice || where == t.Device() {
		out = c.apply(device.Copy, dtype, t.view())
	} else {
		out = (*Tensor)(c.On(core.Device(where)).Convert(t.core(), dtype.raw()))
	}
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		if g.Device() == t.Device() && g.DType() == t.wideDType() {
			return g
		}
		return g.As(t.Device(), t.wideDType())
	}, t)
}

// cast is As without the copy where none is needed.
func (t *Tensor) cast(dtype DType) *Tensor {
	if t.DType() == dtype {
		return t
	}
	return t.As(SameDevice, dtype)
}

// wideDType is the dtype in which t's gradient is summed.
func (t *Tensor) wideDType() DType { return DType(t.core().WideDType()) }

// Assign overwrites t's elements with those of src, which is broadcast, moved and
// cast as needed. No gradient flows through the write. For a half parameter the
// values go to its master.
func (t *Tensor) Assign(src *Tensor) { t.core().Assign("Assign", src.core()) }

// Modify replaces t's elements with f of them. For a half parameter, f gets the
// master's values, so that a clamp or a projection keeps what rounding would lose.
// No gradient flows through it, and f's tensors are released when it returns.
func (t *Tensor) Modify(f func(values *Tensor) *Tensor) {
	t.core().Check("Modify")
	scope := core.NewScope(true)
	defer scope.Release()
	t.core().Assign("Modify", f((*Tensor)(scope.Attach(t.core().Wide()))).core())
}
