package nn

import (
	"math"

	"github.com/ferry/ferry/internal/autograd"
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/op"
	"github.com/ferry/ferry/internal/random"
	"github.com/ferry/ferry/tensor"
)

// A parameter's first values are a formula of one random number for each element. The stream moves past those numbers
// at once, but they are drawn only when the parameter is first read, so weights that a file replaces cost nothing.

// A distribution is such a formula.
type distribution struct {
	// normal is set if the numbers are standard normal, and not uniform in [0, 1).
	normal bool
	// of is nil if the numbers are the values.
	of func(numbers *tensor.Tensor) *tensor.Tensor
	// bound is at least the largest magnitude of a value.
	bound float64
}

// normalBound is beyond what the Box-Muller transform makes of 24 bits.
const normalBound = 6

// take moves rng past the numbers for a shape.
func (d distribution) take(name string, rng *tensor.RNG, shape []int) memory.Initializer {
	stream := (*random.Stream)(rng)
	stream.Check(name)
	count := memory.Count(name, shape)
	stretch := stream.Advance(count, nil)
	values := func(scope *memory.Scope) *memory.Tensor {
		c := memory.At(name, memory.CPU).In(scope)
		numbers := c.New(device.Float32, count)
		c.Run(&op.RandomKernel{Out: numbers.View(), Key: stretch.Key, Block: stretch.Block, Normal: d.normal})
		if d.of == nil {
			return numbers
		}
		return (*memory.Tensor)(d.of((*tensor.Tensor)(numbers)))
	}
	const roundingSlack = 1.001
	return memory.Initializer{Values: values, Bound: d.bound * roundingSlack}
}

// param returns a parameter on rng's device.
func (d distribution) param(name string, rng *tensor.RNG, shape []int) *tensor.Tensor {
	init := d.take(name, rng, shape)
	c := memory.At(name, (*random.Stream)(rng).Device())
	return (*tensor.Tensor)(c.NewLazyParam(shape, init, autograd.Leaf))
}

// fill overwrites w.
func (d distribution) fill(name string, rng *tensor.RNG, w *tensor.Tensor) {
	init := d.take(name, rng, w.Shape())
	if (*memory.Tensor)(w).Reinitialize(init) {
		return
	}
	scope := memory.NewScope(true)
	defer scope.Release()
	(*memory.Tensor)(w).Assign(name, init.Values(scope).Alias(0, w.Shape(), nil))
}

// uniform returns a parameter drawn from [-bound, bound).
func uniform(rng *tensor.RNG, bound float64, shape ...int) *tensor.Tensor {
	centred := func(u *tensor.Tensor) *tensor.Tensor { return u.AddScalar(-0.5).MulScalar(2 * bound) }
	return distribution{of: centred, bound: bound}.param("Uniform", rng, shape)
}

func uniformBetween(low, high float64) distribution {
	stretched := func(u *tensor.Tensor) *tensor.Tensor { return u.MulScalar(high - low).AddScalar(low) }
	return distribution{of: stretched, bound: max(math.Abs(low), math.Abs(high))}
}

func normalAround(mean, std float64) distribution {
	shifted := func(z *tensor.Tensor) *tensor.Tensor { return z.MulScalar(std).AddScalar(mean) }
	return distribution{normal: true, of: shifted, bound: math.Abs(mean) + float64(normalBound*std)}
}

// zerosBeside returns a parameter of zeros on the device and in the dtype of another, whose values it does not read.
func zerosBeside(other *tensor.Tensor, shape ...int) *tensor.Tensor {
	raw := (*memory.Tensor)(other)
	return tensor.Param((*tensor.Tensor)(memory.Beside("Zeros", raw.Storage()).Full(0, raw.DType(), shape...)))
}
