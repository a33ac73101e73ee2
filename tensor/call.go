package tensor

import (
	"math"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/device"
)

// A call is an operation in progress. Its methods work on operands as they are:
// they check no dtypes and record nothing unless told to.
type call struct{ core.Call }

func cores(ts []*Tensor) []*core.Tensor { return *(*[]*core.Tensor)(unsafe.Pointer(&ts)) }

func begin(op string, inputs ...*Tensor) call { return call{core.Begin(op, cores(inputs)...)} }

// beginFloat is begin for an operation on floats, whose inputs may be nil after the
// first required ones.
func beginFloat(op string, required int, inputs ...*Tensor) call {
	present := append(make([]*Tensor, 0, 4), inputs[:required]...)
	for _, t := range inputs[required:] {
		if t != nil {
			present = append(present, t)
		}
	}
	c := begin(op, present...)
	for _, t := range present {
		if !t.DType().IsFloat() {
			c.Fail(ErrArgument, "it needs floats, and got %s; convert with As", t.DType())
		}
	}
	return c
}

// alike panics unless t and u have one dtype.
func (c call) alike(t, u *Tensor) {
	if t.DType() != u.DType() {
		c.Mismatch(t.core(), u.core())
	}
}

func (c call) empty(dtype DType, shape ...int) *Tensor {
	return (*Tensor)(c.New(dtype.raw(), shape...))
}

func (c call) full(value float64, dtype DType, shape ...int) *Tensor {
	return (*Tensor)(c.Full(value, dtype.raw(), shape...))
}

// copyOf returns a row-major copy.
func (c call) copyOf(t *Tensor) *Tensor { return (*Tensor)(c.Convert(t.core(), t.DType().raw())) }

// A rule is the core.Rule of an operation.
type rule func(g *Tensor, input int) *Tensor

func (r rule) Gradient(g *core.Tensor, input int) *core.Tensor { return r((*Tensor)(g), input).core() }

func (c call) record(out *Tensor, r rule, inputs ...*Tensor) *Tensor {
	c.Record(out.core(), r, cores(inputs)...)
	return out
}

// back begins the part of c that computes gradients from g.
func (c call) back(g *Tensor) call { return begin(c.Op, g) }

func constant(value float64) *device.View { return &device.View{Value: value} }

var zero, one = constant(0), constant(1)

// scalar is a constant that dtype holds without truncation.
func (c call) scalar(value float64, dtype DType) *device.View {
	if !dtype.IsFloat() && (value != math.Trunc(value) || math.Abs(value) >= 1<<63) {
		c.Fail(ErrArgument, "%g is not a value of %s; convert the tensor to a float with As", value, dtype)
	}
	return constant(value)
}

// broadcast returns the shape to which the shapes a and b expand. It may be either.
func (c call) broadcast(a, b []int) []int {
	if len(a) < len(b) {
		return c.widen(b, a, a, b)
	}
	return c.widen(a, b, a, b)
}

func (c call) widen(long, short, first, second []int) []int {
	if core.Broadcasts(short, long) {
		return long
	}
	shape := slices.Clone(long)
	tail := shape[len(long)-len(short):]
	for i, size := range short {
		if tail[i] == 1 {
			tail[i] = size
		} else if size != 1 && size != tail[i] {
			c.Fail(ErrShape, "%v and %v do not broadcast", first, second)
		}
	}
	return shape
}

// apply maps fn over its inputs. The result is laid out like the first input that
// has its whole shape, so that a channels-last image stays so.
func (c call) apply(fn device.Func, dtype DType, in ...*device.View) *Tensor {
	op := &device.Map{Func: fn}
	var shape, strides []int
	for i, v := range in {
		op.In[i], shape = v, c.broadcast(shape, v.Shape)
	}
	for _, v := range in {
		if slices.Equal(v.Shape, shape) && !slices.Contains(v.Strides, 0) {
			if !v.Contiguous() {
				strides = packed(v)
			}
			break
		}
	}
	out := c.NewStrided(dtype.raw(), shape, strides)
	op.Out = out.View()
	c.Run(op)
	return (*Tensor)(out)
}

// packed returns dense strides that keep the order of v's axes in memory.
func packed(v *device.View) []int {
	strides := make([]int, len(v.Shape))
	for i, own := range v.Strides {
		strides[i] = 1
		for j, other := range v.Strides {
			if other < own || other == own && j > i {
				strides[i] *= v.Shape[j]
			}
		}
	}
	return strides
}

// resolve turns a negative axis into a positive one, and checks it.
func resolve(op string, axis, rank int) int {
	if axis < -rank || axis >= rank {
		core.Fail(op, ErrShape, "there is no axis %d among %d axes", axis, rank)
	}
	return (axis + rank) % rank
}

// An axisSet has one bit for each axis.
type axisSet uint32

func (s axisSet) has(axis int) bool { return s>>axis&1 == 1 }

func (c call) axisSet(axes []int, rank int) (set axisSet) {
	for _, axis := range axes {
		at := resolve(c.Op, axis, rank)
		if set.has(at) {
			c.Fail(ErrShape, "axis %d is named twice", axis)
		}
		set |= 1 << at
	}
	return set
}
