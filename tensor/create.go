package tensor

import (
	"unsafe"

	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/device"
)

// An Element is a Go type that tensors are made from and read into. An int is
// stored as Int64. The half dtypes have no Go type: use To or As, and float32.
type Element interface {
	float32 | float64 | int64 | int | uint8 | bool
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case float32:
		return Float32
	case float64:
		return Float64
	case uint8:
		return Uint8
	case bool:
		return Bool
	}
	return Int64
}

func bytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

// Of returns a tensor on the CPU with a copy of values, in row-major order. With no
// shape it has one axis.
func Of[T Element](values []T, shape ...int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	if n := core.Count("Of", shape); n != len(values) {
		core.Fail("Of", ErrShape, "%v holds %d values, and %d were given", shape, n, len(values))
	}
	src := bytesOf(values)
	if ints, ok := any(values).([]int); ok {
		wide := make([]int64, len(ints))
		for i, x := range ints {
			wide[i] = int64(x)
		}
		src = bytesOf(wide)
	}
	return (*Tensor)(core.FromBytes("Of", dtypeOf[T]().raw(), shape, func(dst []byte) { copy(dst, src) }))
}

// Values copies t's elements to the host in row-major order, converting them as As does.
func Values[T Element](t *Tensor) []T {
	t.core().Check("Values")
	values := make([]T, t.Len())
	if ints, ok := any(values).([]int); ok {
		for i, x := range Values[int64](t) {
			ints[i] = int(x)
		}
		return values
	}
	t.core().Read("Values", dtypeOf[T]().raw(), func(src []byte) { copy(bytesOf(values), src) })
	return values
}

// Item returns the value of a tensor of one element.
func (t *Tensor) Item() float64 {
	if t.core().Check("Item"); t.Len() != 1 {
		core.Fail("Item", ErrShape, "%v is not one value; use Values", t.shape())
	}
	return Values[float64](t)[0]
}

// Zeros returns float32 zeros on the CPU. With no shape it is a scalar, which has no axes.
func Zeros(shape ...int) *Tensor { return Full(0, shape...) }

// Ones is Zeros for ones.
func Ones(shape ...int) *Tensor { return Full(1, shape...) }

// Full is Zeros for any value.
func Full(value float64, shape ...int) *Tensor {
	return call{core.At("Full", core.CPU)}.full(value, Float32, shape...)
}

// NewFull is Full with the device, dtype and scope of t. Constants inside a
// Forward method come from here, so that they follow the model.
func (t *Tensor) NewFull(value float64, shape ...int) *Tensor {
	c := begin("NewFull", t)
	return c.full(c.scalar(value, t.DType()).Value, t.DType(), shape...)
}

// Arange returns the int64 values 0 to n-1, on the CPU.
func Arange(n int) *Tensor {
	return call{core.At("Arange", core.CPU)}.indices(n, func(i int) int { return i })
}

// indices returns the int64 list of at(0) to at(n-1).
func (c call) indices(n int, at func(i int) int) *Tensor {
	list := c.On(core.CPU).New(device.Int64, n)
	values := unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(list.HostBytes()))), n)
	for i := range values {
		values[i] = int64(at(i))
	}
	if c.Device() == core.CPU {
		return (*Tensor)(list)
	}
	return (*Tensor)(c.Convert(list, device.Int64))
}
