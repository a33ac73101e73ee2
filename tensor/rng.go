package tensor

import (
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/device"
)

// An RNG is a stream of random numbers from the Philox4x32-10 generator. Its whole
// state is a seed and a position, which are saved with any struct that points to
// it, and it gives the same numbers on every device. Always use it by pointer.
type RNG core.RNG

// NewRNG returns a stream on the CPU.
func NewRNG(seed uint64) *RNG { return (*RNG)(core.NewRNG(seed)) }

func (r *RNG) core(op string) *core.RNG {
	if r == nil {
		core.Fail(op, ErrArgument, "the RNG is nil; make one with tensor.NewRNG")
	}
	return (*core.RNG)(r)
}

// Device is where the stream puts its tensors. ferry.To changes it.
func (r *RNG) Device() Device { return Device(r.core("Device").Device()) }

func (r *RNG) draw(op string, normal bool, shape []int) *Tensor {
	return (*Tensor)(r.core(op).Draw(core.At(op, r.core(op).Device()), normal, shape))
}

// Normal returns standard normal float32 values, on the stream's device.
func (r *RNG) Normal(shape ...int) *Tensor { return r.draw("Normal", true, shape) }

// Uniform returns float32 values in [0, 1), on the stream's device.
func (r *RNG) Uniform(shape ...int) *Tensor { return r.draw("Uniform", false, shape) }

// Integers returns int64 values in [0, n), on the stream's device. n is at most 2³².
func (r *RNG) Integers(n int, shape ...int) *Tensor {
	if n < 1 || int64(n) > 1<<32 {
		core.Fail("Integers", ErrArgument, "n is %d, and must be from 1 to 2³²", n)
	}
	// Two draws of 24 bits make a fraction that is fine enough for any such n.
	high, low := r.draw("Integers", false, shape), r.draw("Integers", false, shape)
	fraction := begin("Integers", high).apply(device.MulAdd, Float64, low.view(), constant(0x1p-24), high.view())
	return fraction.MulScalar(float64(n)).As(SameDevice, Int64)
}

// Dropout zeroes each element of x with probability p, and divides the others by 1-p.
// The choice is made on x's device, and is the same in every dtype.
func (r *RNG) Dropout(x *Tensor, p float64) *Tensor {
	c := beginFloat("Dropout", 1, x)
	if !(p >= 0 && p <= 1) {
		c.Fail(ErrArgument, "the probability is %g, and must be from 0 to 1", p)
	}
	if p == 0 {
		return x
	}
	draws := r.core(c.Op).Draw(c.Call, false, x.shape())
	threshold, scale := constant(float64(float32(p))), constant(1/(1-p))
	drop := func(c call, t *Tensor) *Tensor {
		return c.apply(device.Drop, t.DType(), t.view(), draws.View(), threshold, scale)
	}
	return c.record(drop(c, x), func(g *Tensor, _ int) *Tensor { return drop(c.back(g), g) }, x)
}
