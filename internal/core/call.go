package core

import (
	"runtime"

	"github.com/ferry/ferry/internal/device"
)

// A Call is one operation in progress: where it runs, and whose its results are.
type Call struct {
	Op    string
	site  *site
	scope *Scope
}

// Begin checks that the inputs can be read and are placed alike.
func Begin(op string, inputs ...*Tensor) Call {
	c := Call{Op: op}
	var float *Tensor
	for _, t := range inputs {
		c = c.Join(t)
		if float == nil && t.DType().IsFloat() {
			float = t
		}
		if t.storage.site != inputs[0].storage.site {
			c.Mismatch(inputs[0], t)
		}
		if t.DType().IsFloat() && t.DType() != float.DType() {
			c.Mismatch(float, t)
		}
		c.site = t.storage.site
	}
	return c
}

// Join checks that t can be read, and returns c in t's scope if that has the better
// claim: a scope that records no graph comes first, and then the earlier input's.
func (c Call) Join(t *Tensor) Call {
	t.Check(c.Op)
	if t.scope != nil && (c.scope == nil || t.scope.noGrad && !c.scope.noGrad) {
		c.scope = t.scope
	}
	return c
}

// At begins an operation that has no inputs.
func At(op string, device Device) Call { return Call{Op: op, site: host}.On(device) }

// On returns c with its results on another device.
func (c Call) On(device Device) Call {
	if device != (Device{}) && device != c.site.name {
		var err error
		c.site, err = open(device)
		Must(c.Op, err)
	}
	return c
}

// Unscoped returns c with its results outside any scope.
func (c Call) Unscoped() Call {
	c.scope = nil
	return c
}

// Fail panics with an Error that names the operation.
func (c Call) Fail(kind error, format string, args ...any) { Fail(c.Op, kind, format, args...) }

// Mismatch panics because t and u are not placed alike.
func (c Call) Mismatch(t, u *Tensor) {
	c.Fail(ErrPlacement, "one tensor is %s and another is %s; bring them together with To or As", t.Placement(), u.Placement())
}

// New returns an uninitialised row-major tensor.
func (c Call) New(dtype device.DType, shape ...int) *Tensor { return c.NewStrided(dtype, shape, nil) }

// NewStrided is New for another dense layout.
func (c Call) NewStrided(dtype device.DType, shape, strides []int) *Tensor {
	if dtype == device.SameDType || dtype > device.Bool {
		c.Fail(ErrArgument, "%s is not a dtype of elements", dtype)
	}
	return over(newStorage(c.Op, c.site, c.scope, dtype, Count(c.Op, shape)), c.scope, 0, shape, strides)
}

// Full returns a row-major tensor of one value.
func (c Call) Full(value float64, dtype device.DType, shape ...int) *Tensor {
	t := c.New(dtype, shape...)
	c.Copy(t.View(), &device.View{Value: value})
	return t
}

// Run queues op, which keeps the storage of its operands alive until then.
func (c Call) Run(op device.Op) {
	err := c.site.backend.Run(op)
	runtime.KeepAlive(op)
	Must(c.Op, err)
}

// Copy converts and broadcasts src into dst.
func (c Call) Copy(dst, src *device.View) {
	c.Run(&device.Map{Func: device.Copy, Out: dst, In: [4]*device.View{src}})
}

// AddTo adds src to dst in place.
func (c Call) AddTo(dst, src *device.View) {
	c.Run(&device.Map{Func: device.Add, Out: dst, In: [4]*device.View{dst, src}})
}

// Device is where c's results go.
func (c Call) Device() Device { return c.site.name }

// Adopt returns a view of t that is in c's scope and outside any graph.
func (c Call) Adopt(t *Tensor) *Tensor {
	view := t.Detach()
	view.scope = c.scope
	return view
}
