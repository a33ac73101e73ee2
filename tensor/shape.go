package tensor

import (
	"slices"

	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/device"
)

// alias views t's storage from shift elements past t's first. Nil strides are row-major.
func (t *Tensor) alias(shift int, shape, strides []int) *Tensor {
	return (*Tensor)(t.core().Alias(t.view().Offset+shift, shape, strides))
}

func (c call) recordView(out *Tensor, r core.Rule, t *Tensor) *Tensor {
	c.RecordView(out.core(), r, t.core())
	return out
}

// Reshape returns t's elements, in row-major order, in another shape. One size may
// be -1, for whatever is left. The result is a view if t's layout allows it.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	c, asked := begin("Reshape", t), slices.Clone(shape)
	shape = slices.Clone(shape)
	if free := slices.Index(shape, -1); free >= 0 {
		shape[free] = 1
		shape[free] = t.Len() / max(1, core.Count(c.Op, shape))
	}
	if core.Count(c.Op, shape) != t.Len() {
		c.Fail(ErrShape, "the %d elements of %v do not fill %v", t.Len(), t.shape(), asked)
	}
	return c.reshape(t, shape)
}

func (c call) reshape(t *Tensor, shape []int) *Tensor {
	undo := rule(func(g *Tensor, _ int) *Tensor { return c.back(g).reshape(g, t.shape()) })
	if t.view().Contiguous() {
		return c.recordView(t.alias(0, shape, nil), undo, t)
	}
	if strides, ok := restride(t.view(), shape); ok {
		return c.recordView(t.alias(0, shape, strides), undo, t)
	}
	return c.record(c.copyOf(t).alias(0, shape, nil), undo, t)
}

// restride finds the strides that read a non-empty v in another shape. They exist
// if each new axis lies within a run of old axes that is evenly spaced.
func restride(v *device.View, shape []int) (strides []int, ok bool) {
	strides = make([]int, len(shape))
	old, left, step := len(v.Shape)-1, 1, 1 // the run has left places, step apart
	for i := len(shape) - 1; i >= 0; i-- {
		for ; left%shape[i] != 0; old-- {
			switch {
			case v.Shape[old] == 1:
			case left == 1:
				step = v.Strides[old]
			case v.Strides[old] != step*left:
				return nil, false
			}
			left *= v.Shape[old]
		}
		strides[i] = step
		left, step = left/shape[i], step*shape[i]
	}
	return strides, true
}

// Flatten joins the axes from the given one to the last.
func (t *Tensor) Flatten(from int) *Tensor {
	c := begin("Flatten", t)
	from = resolve(c.Op, from, t.Rank())
	return c.reshape(t, append(slices.Clone(t.shape()[:from]), device.Count(t.shape()[from:])))
}

// Unsqueeze returns a view with new axes of size one at the given places of the result.
func (t *Tensor) Unsqueeze(axes ...int) *Tensor {
	c := begin("Unsqueeze", t)
	shape, rest := make([]int, t.Rank()+len(axes)), t.shape()
	core.Count(c.Op, shape)
	set := c.axisSet(axes, len(shape))
	for axis := range shape {
		if shape[axis] = 1; !set.has(axis) {
			shape[axis], rest = rest[0], rest[1:]
		}
	}
	return c.reshape(t, shape)
}

// Squeeze returns a view without the given axes, which must have size one. With
// none given it drops all that do.
func (t *Tensor) Squeeze(axes ...int) *Tensor {
	c := begin("Squeeze", t)
	set, shape := c.reduced(t, axes), []int{}
	for axis, size := range t.shape() {
		if size != 1 && set.has(axis) && len(axes) > 0 {
			c.Fail(ErrShape, "axis %d of %v does not have size one", axis, t.shape())
		}
		if size != 1 || !set.has(axis) {
			shape = append(shape, size)
		}
	}
	return c.reshape(t, shape)
}

// Permute returns the view whose axis i is axis axes[i] of t.
func (t *Tensor) Permute(axes ...int) *Tensor {
	c := begin("Permute", t)
	if len(axes) != t.Rank() {
		c.Fail(ErrShape, "%d axes were given for %v", len(axes), t.shape())
	}
	c.axisSet(axes, t.Rank())
	shape, strides, inverse := make([]int, len(axes)), make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		axis = resolve(c.Op, axis, len(axes))
		shape[i], strides[i], inverse[axis] = t.shape()[axis], t.view().Strides[axis], i
	}
	return c.recordView(t.alias(0, shape, strides), rule(func(g *Tensor, _ int) *Tensor { return g.Permute(inverse...) }), t)
}

// Transpose returns a view with two axes swapped.
func (t *Tensor) Transpose(a, b int) *Tensor {
	c := begin("Transpose", t)
	a, b = resolve(c.Op, a, t.Rank()), resolve(c.Op, b, t.Rank())
	return c.recordView(t.swapped(a, b), rule(func(g *Tensor, _ int) *Tensor { return g.swapped(a, b) }), t)
}

// T is Transpose of the last two axes.
func (t *Tensor) T() *Tensor { return t.Transpose(-2, -1) }

func (t *Tensor) swapped(a, b int) *Tensor {
	out := (*Tensor)(t.core().Detach())
	v := out.view()
	v.Shape[a], v.Shape[b], v.Strides[a], v.Strides[b] = v.Shape[b], v.Shape[a], v.Strides[b], v.Strides[a]
	return out
}

// Expand returns a view of t broadcast to shape.
func (t *Tensor) Expand(shape ...int) *Tensor {
	c := begin("Expand", t)
	if core.Count(c.Op, shape); !core.Broadcasts(t.shape(), shape) {
		c.Fail(ErrShape, "%v does not broadcast to %v", t.shape(), shape)
	}
	return c.recordView(t.expanded(shape), rule(func(g *Tensor, _ int) *Tensor {
		return c.back(g).sumTo(g, t.shape(), g.DType())
	}), t)
}

func (t *Tensor) expanded(shape []int) *Tensor {
	strides := make([]int, len(shape))
	for i, size := range t.shape() {
		if axis := len(shape) - t.Rank() + i; size == shape[axis] {
			strides[axis] = t.view().Strides[i]
		}
	}
	return t.alias(0, shape, strides)
}
