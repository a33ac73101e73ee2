package tensor

import (
	"math"
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// reduce combines the axes in set, and leaves them out of the result. Axes that are
// not neighbours are brought to the front, which costs nothing for a channels-last
// image. The order of the sum depends on the shape, and never on the layout.
func (c call) reduce(fn device.Reduction, t *Tensor, set axisSet, dtype DType) *Tensor {
	var room [3][device.MaxRank]int
	gone, kept, shape := room[0][:0], room[1][:0], room[2][:0]
	for axis, size := range t.shape() {
		if set.has(axis) {
			gone = append(gone, axis)
		} else {
			kept, shape = append(kept, axis), append(shape, size)
		}
	}
	out := c.empty(dtype, shape...)
	op := &device.Reduce{Func: fn, Out: out.view(), In: t.view()}
	if len(gone) > 0 && gone[len(gone)-1]-gone[0] == len(gone)-1 {
		op.From = gone[0]
	} else {
		op.In = t.view().Permute(append(gone, kept...)...)
	}
	op.To = op.From + len(gone)
	if out.Len() > 0 {
		c.Run(op)
	}
	return out
}

// reduced is the set of the given axes, or of all if there are none.
func (c call) reduced(t *Tensor, axes []int) axisSet {
	if len(axes) == 0 {
		return 1<<t.Rank() - 1
	}
	return c.axisSet(axes, t.Rank())
}

// spread views a reduction's result with the shape that it was reduced from.
func spread(result *Tensor, set axisSet, shape []int) *Tensor {
	strides, rest := make([]int, len(shape)), result.view().Strides
	for axis := range shape {
		if !set.has(axis) {
			strides[axis], rest = rest[0], rest[1:]
		}
	}
	return result.alias(0, shape, strides)
}

// sumLike sums g over the axes along which input was broadcast.
func (c call) sumLike(g, input *Tensor) *Tensor {
	return c.sumTo(g, input.shape(), input.wideDType())
}

func (c call) sumTo(g *Tensor, shape []int, dtype DType) *Tensor {
	if slices.Equal(g.shape(), shape) {
		return g
	}
	extra := g.Rank() - len(shape)
	set := axisSet(1<<extra - 1)
	for axis, size := range shape {
		if size == 1 {
			set |= 1 << (extra + axis)
		}
	}
	sum := c.reduce(device.Sum, g, set, dtype)
	if sum.Rank() == len(shape) {
		return sum
	}
	return sum.alias(0, shape, nil)
}

func count(t *Tensor, set axisSet) int {
	n := 1
	for axis, size := range t.shape() {
		if set.has(axis) {
			n *= size
		}
	}
	return n
}

// total is the dtype of a sum or a product.
func total(dtype DType) DType {
	if dtype.IsFloat() {
		return dtype
	}
	return Int64
}

// Sum adds up the given axes, or all if none is given, and leaves them out of the
// result; Unsqueeze puts them back. Integers and bools add up as Int64.
func (t *Tensor) Sum(axes ...int) *Tensor {
	c := begin("Sum", t)
	set := c.reduced(t, axes)
	return c.record(c.reduce(device.Sum, t, set, total(t.DType())), func(g *Tensor, _ int) *Tensor {
		return spread(g, set, t.shape())
	}, t)
}

// Mean is Sum for the mean of floats.
func (t *Tensor) Mean(axes ...int) *Tensor {
	c := beginFloat("Mean", 1, t)
	set := c.reduced(t, axes)
	return c.record(c.reduce(device.Mean, t, set, t.DType()), func(g *Tensor, _ int) *Tensor {
		return spread(g.DivScalar(float64(count(t, set))), set, t.shape())
	}, t)
}

// Prod is Sum for the product.
func (t *Tensor) Prod(axes ...int) *Tensor {
	c := begin("Prod", t)
	set := c.reduced(t, axes)
	return c.record(c.reduce(device.Prod, t, set, total(t.DType())), func(g *Tensor, _ int) *Tensor {
		// The product of the others is zero if one of them is, and else a quotient.
		b, wide := c.back(g), t.DType().compute()
		isZero := b.apply(device.Equal, wide, t.view(), zero)
		safe := b.apply(device.Add, wide, t.view(), isZero.view())
		otherZeros := spread(b.reduce(device.Sum, isZero, set, wide), set, t.shape()).Sub(isZero)
		others := spread(b.reduce(device.Prod, safe, set, wide), set, t.shape()).Div(safe)
		return spread(g, set, t.shape()).Mul(b.apply(device.Where, t.DType(), otherZeros.view(), zero, others.view()))
	}, t)
}

// Max is Sum for the largest value, or NaN if there is one. Ties share the gradient.
func (t *Tensor) Max(axes ...int) *Tensor { return t.extreme("Max", device.Max, axes) }

// Min is Max for the smallest.
func (t *Tensor) Min(axes ...int) *Tensor { return t.extreme("Min", device.Min, axes) }

func (c call) nonEmpty(t *Tensor, set axisSet) axisSet {
	if count(t, set) == 0 {
		c.Fail(ErrShape, "%v has no elements to choose from", t.shape())
	}
	return set
}

func (t *Tensor) extreme(op string, fn device.Reduction, axes []int) *Tensor {
	c := begin(op, t)
	set := c.nonEmpty(t, c.reduced(t, axes))
	out := c.reduce(fn, t, set, t.DType())
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		b := c.back(g)
		won := b.apply(device.Equal, t.DType(), t.view(), spread(out, set, t.shape()).view())
		return won.Mul(spread(g.Div(b.reduce(device.Sum, won, set, t.DType())), set, t.shape()))
	}, t)
}

// ArgMax returns the int64 position of the first largest value along axis.
func (t *Tensor) ArgMax(axis int) *Tensor { return t.locate("ArgMax", device.ArgMax, axis) }

// ArgMin is ArgMax for the smallest.
func (t *Tensor) ArgMin(axis int) *Tensor { return t.locate("ArgMin", device.ArgMin, axis) }

func (t *Tensor) locate(op string, fn device.Reduction, axis int) *Tensor {
	c := begin(op, t)
	return c.reduce(fn, t, c.nonEmpty(t, 1<<resolve(op, axis, t.Rank())), Int64)
}

// list returns the axes in s, in order.
func (s axisSet) list() (axes []int) {
	for ; s != 0; s &= s - 1 {
		axes = append(axes, bits.TrailingZeros32(uint32(s)))
	}
	return axes
}

// Var is Sum for the sample variance, which divides by n-1 as PyTorch's does.
func (t *Tensor) Var(axes ...int) *Tensor {
	set := beginFloat("Var", 1, t).reduced(t, axes)
	x := t.cast(t.DType().compute())
	centered := x.Sub(x.Mean(axes...).Unsqueeze(set.list()...))
	return centered.Square().Sum(axes...).DivScalar(float64(max(0, count(t, set)-1))).cast(t.DType())
}

// LogSumExp is Sum for log Σ eᵗ, without overflow.
func (t *Tensor) LogSumExp(axes ...int) *Tensor {
	c := beginFloat("LogSumExp", 1, t)
	set := c.nonEmpty(t, c.reduced(t, axes))
	x := t.cast(t.DType().compute())
	peak := x.Detach().Max(axes...)
	peak = Where(peak.Abs().Less(peak.NewFull(math.Inf(1))), peak, peak.NewFull(0))
	return x.Sub(spread(peak, set, t.shape())).Exp().Sum(axes...).Log().Add(peak).cast(t.DType())
}
