package tensor

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
)

func (c call) index(mode device.IndexMode, table, picked, indices *Tensor, axis int) {
	c.Run(&device.Index{Mode: mode, Table: table.view(), Picked: picked.view(), Indices: indices.view(), Axis: axis})
}

func (c call) integers(indices *Tensor) {
	if indices.DType() != Int64 && indices.DType() != Uint8 {
		c.Fail(ErrArgument, "indices must be integers, and these are %s", indices.DType())
	}
}

// gather fills a tensor of the given shape from the places of t that indices name.
func (c call) gather(t, indices *Tensor, axis int, shape []int) *Tensor {
	out := c.empty(t.DType(), shape...)
	c.index(device.Gather, t, out, indices, axis)
	return c.record(out, func(g *Tensor, _ int) *Tensor {
		b := c.back(g)
		sums := b.full(0, t.wideDType(), t.shape()...)
		b.index(device.ScatterAdd, sums, g, indices, axis)
		return sums
	}, t, indices)
}

// IndexSelect picks whole slices along axis, in the order of a list of indices.
func (t *Tensor) IndexSelect(axis int, indices *Tensor) *Tensor {
	c := begin("IndexSelect", t, indices)
	if c.integers(indices); indices.Rank() != 1 {
		c.Fail(ErrShape, "the indices must have one axis, and are %v", indices.shape())
	}
	axis = resolve(c.Op, axis, t.Rank())
	shape := t.Shape()
	shape[axis] = indices.Len()
	return c.gather(t, indices, axis, shape)
}

func (c call) elementIndices(t, indices *Tensor, axis int) int {
	axis = resolve(c.Op, axis, t.Rank())
	if c.integers(indices); !equalBut(axis, t.shape(), indices.shape()) {
		c.Fail(ErrShape, "the tensor %v and the indices %v differ outside axis %d", t.shape(), indices.shape(), axis)
	}
	return axis
}

// Gather picks single elements along axis: for axis 1, out[i][j] = t[i][indices[i][j]].
// The other axes of t and indices must be equal.
func (t *Tensor) Gather(axis int, indices *Tensor) *Tensor {
	c := begin("Gather", t, indices)
	return c.gather(t, indices, c.elementIndices(t, indices, axis), indices.shape())
}

// Scatter is the inverse of Gather. It returns a copy of t in which, for axis 1,
// out[i][indices[i][j]] = src[i][j]. Where an index repeats, the last wins.
func (t *Tensor) Scatter(axis int, indices, src *Tensor) *Tensor {
	return t.scatter("Scatter", device.Scatter, axis, indices, src)
}

// ScatterAdd is Scatter, but adds to t.
func (t *Tensor) ScatterAdd(axis int, indices, src *Tensor) *Tensor {
	return t.scatter("ScatterAdd", device.ScatterAdd, axis, indices, src)
}

func (t *Tensor) scatter(op string, mode device.IndexMode, axis int, indices, src *Tensor) *Tensor {
	c := begin(op, t, indices, src)
	axis = c.elementIndices(t, indices, axis)
	if c.alike(t, src); !slices.Equal(src.shape(), indices.shape()) {
		c.Fail(ErrShape, "the source %v and the indices %v differ", src.shape(), indices.shape())
	}
	out := c.copyOf(t)
	c.index(mode, out, src, indices, axis)
	return c.record(out, func(g *Tensor, input int) *Tensor {
		switch b := c.back(g); {
		case mode == device.ScatterAdd && input == 0:
			return g
		case mode == device.ScatterAdd:
			return g.Gather(axis, indices)
		case input == 0:
			return g.Scatter(axis, indices, g.NewFull(0, src.shape()...))
		default:
			// Scattering each source's own position shows which of them was written last.
			positions := spread(b.indices(src.shape()[axis], func(i int) int { return i }), ^axisSet(1<<axis), src.shape())
			last := b.full(0, Int64, t.shape()...).Scatter(axis, indices, positions).Gather(axis, indices)
			return Where(last.Equal(positions), g.Gather(axis, indices), g.NewFull(0))
		}
	}, t, src, indices)
}
