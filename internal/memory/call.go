package memory

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/plan"
)

// A Call is one operation in progress: where it runs, and whose its results are.
type Call struct {
	Op     string
	device *openDevice
	scope  *Scope
}

// Begin checks that the inputs can be read and are placed alike.
func Begin(op string, inputs ...*Tensor) Call {
	c := Call{Op: op}
	var firstFloat *Tensor
	for _, t := range inputs {
		c = c.Join(t)
		if t.storage.device != inputs[0].storage.device {
			c.Mismatch(inputs[0], t)
		}
		c.device = t.storage.device
		switch {
		case !t.DType().IsFloat():
		case firstFloat == nil:
			firstFloat = t
		case t.DType() != firstFloat.DType():
			c.Mismatch(firstFloat, t)
		}
	}
	return c
}

// Join checks that t can be read, and returns c in t's scope if that has the better claim.
func (c Call) Join(t *Tensor) Call {
	t.Check(c.Op)
	if scope := t.scope.innermostOpen(); scope != nil && scope != c.scope && scope.outranks(c.scope) {
		c.scope = scope
	}
	return c
}

// At begins an operation that has no inputs.
func At(op string, where Device) Call { return Call{Op: op, device: host()}.On(where) }

// Beside begins an operation on the device of a storage, outside any scope.
func Beside(op string, s *Storage) Call { return Call{Op: op, device: s.device} }

// On returns c with its results on another device.
func (c Call) On(where Device) Call {
	if where != (Device{}) && where != c.device.name {
		var err error
		c.device, err = open(where)
		fault.Must(c.Op, err)
	}
	return c
}

// In returns c with its results in another scope.
func (c Call) In(scope *Scope) Call {
	c.scope = scope
	return c
}

// Unscoped returns c with its results outside any scope.
func (c Call) Unscoped() Call { return c.In(nil) }

// Device is where c's results go.
func (c Call) Device() Device { return c.device.name }

// Scope is the one that c's results join, or nil.
func (c Call) Scope() *Scope { return c.scope }

// NoGrad reports whether c's scope records no graph.
func (c Call) NoGrad() bool { return c.scope != nil && c.scope.noGrad }

// Fail panics with an Error that names the operation.
func (c Call) Fail(kind error, format string, args ...any) { fault.Fail(c.Op, kind, format, args...) }

// Mismatch panics because t and u are not placed alike.
func (c Call) Mismatch(t, u *Tensor) {
	c.Fail(fault.ErrPlacement, "one tensor is %s and another is %s; bring them together with To or As",
		t.Placement(), u.Placement())
}

// Origin is what observers ascribe c's work to.
func (c Call) Origin() plan.Origin {
	if c.scope != nil && c.scope.differentiating.Gradient {
		return c.scope.differentiating
	}
	return plan.Origin{Op: c.Op}
}

// New returns an uninitialised row-major tensor.
func (c Call) New(dtype device.DType, shape ...int) *Tensor { return c.NewStrided(dtype, shape, nil) }

// NewStrided is New for another dense layout.
func (c Call) NewStrided(dtype device.DType, shape, strides []int) *Tensor {
	if dtype == device.SameDType || dtype > device.Bool {
		c.Fail(fault.ErrArgument, "%s is not a dtype of elements", dtype)
	}
	storage := newStorage(c.Op, c.device, c.scope, dtype, Count(c.Op, shape))
	if plan.Observed() {
		plan.Allocated(c.Origin(), storage.bytes())
	}
	t := c.scope.newTensor()
	t.point(storage, 0, shape, strides)
	t.scope = c.scope
	return t
}

// Full returns a row-major tensor of one value.
func (c Call) Full(value float64, dtype device.DType, shape ...int) *Tensor {
	t := c.New(dtype, shape...)
	c.Copy(t.View(), &device.View{Value: value})
	return t
}

// Run queues a kernel, which the caller must not change afterwards.
func (c Call) Run(kernel device.Kernel) {
	if c.fuse(kernel) {
		return
	}
	fault.Must(c.Op, c.device.queue.Submit(c.Origin(), kernel))
	if c.scope != nil && c.scope.recipe != nil {
		origin := c.Origin()
		origin.Line = cmp.Or(origin.Line, plan.ObservedLine())
		c.scope.recipe.noteKernel(c.device.queue, origin, kernel)
	}
}

// Copy converts and broadcasts src into dst.
func (c Call) Copy(dst, src *device.View) {
	if from := storageOf(src); from != nil {
		from.materialize(c.Op)
	}
	c.Run(&device.Map{Func: device.Copy, Out: dst, In: [4]*device.View{src}})
}

// AddTo adds src to dst in place.
func (c Call) AddTo(dst, src *device.View) {
	c.Run(&device.Map{Func: device.Add, Out: dst, In: [4]*device.View{dst, src}})
}
