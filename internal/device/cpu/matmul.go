package cpu

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

// strided returns v as T with whatever strides avoid a copy, and a dense to close.
func strided[T kernel.Float](v *device.View, written bool) (*device.View, dense[T]) {
	last := len(v.Shape) - 1
	if v.DType == dtypeOf[T]() && (!written || v.Strides[last] == 1) {
		return v, dense[T]{}
	}
	if !written && v.Strides[last-1] == 1 && v.Strides[last] != 1 {
		// Converting a transposed matrix as it lies is far faster than transposing it.
		d := input[T](v.Transposed())
		return d.copy.Transposed(), d
	}
	d := open[T](v, written)
	return viewOf(d.data, v.Shape...), d
}

// matrixOffset locates the i-th matrix of v's last two axes.
func matrixOffset(v *device.View, i int) (offset int) {
	for axis := len(v.Shape) - 3; axis >= 0; axis-- {
		offset += i % v.Shape[axis] * v.Strides[axis]
		i /= v.Shape[axis]
	}
	return offset
}

func init() {
	implementFloats(matMul[float32], matMul[float64], func(spec *op.MatMulKernel) *device.View { return spec.A })
}

// asOneRow transposes a matrix times a column, so that its sums fill vectors and the matrix is read as it lies.
func asOneRow(spec *op.MatMulKernel) *op.MatMulKernel {
	row := &op.MatMulKernel{Out: spec.Out.Transposed(), A: spec.B.Transposed(), B: spec.A.Transposed()}
	if bias := spec.Bias; bias != nil {
		cols := row.Out.Shape[len(row.Out.Shape)-1:]
		row.Bias = &device.View{Buffer: bias.Buffer, Offset: bias.Offset, Shape: cols, Strides: []int{0}}
	}
	return row
}

func matMul[T kernel.Float](spec *op.MatMulKernel) {
	if spec.Out.Len() == 0 || multiplySmall[T](spec) {
		return
	}
	if shape := spec.Out.Shape; order.IsLongColumn(shape[len(shape)-2], shape[len(shape)-1]) {
		spec = asOneRow(spec)
	}
	a, aCopy := strided[T](spec.A, false)
	defer aCopy.close()
	row, col := len(a.Shape)-2, len(a.Shape)-1
	// Halves in b are widened as they are packed, if they are contiguous one way or the other.
	b := spec.B
	halves := b.DType.IsHalf() && dtypeOf[T]() == device.Float32 && slices.Contains(b.Strides[row:], 1)
	if !halves {
		var bCopy dense[T]
		b, bCopy = strided[T](b, false)
		defer bCopy.close()
	}
	c, cCopy := strided[T](spec.Out, true)
	defer cCopy.close()
	bias := input[T](spec.Bias)
	defer bias.close()

	p := product[T]{
		a: elements[T](a), c: elements[T](c), bias: bias.data,
		rows: line(c.Shape[row], a.Strides[row]), depth: line(a.Shape[col], a.Strides[col]),
		cRows: line(c.Shape[row], c.Strides[row]),
		cols:  c.Shape[col], bDepth: b.Strides[row], bCol: b.Strides[col],
		batch: device.Count(c.Shape[:row]),
		member: func(i int) offsets {
			if a.Shape[col] == 0 { // a and b are empty
				return offsets{c: matrixOffset(c, i)}
			}
			return offsets{a: matrixOffset(a, i), b: matrixOffset(b, i), c: matrixOffset(c, i)}
		},
	}
	p.setB(b, 0)
	p.run()
}

// setB makes the right operand start at an offset in b, which is T or halves.
func (p *product[T]) setB(b *device.View, offset int) {
	if !b.DType.IsHalf() {
		p.b = elements[T](b)[offset:]
		return
	}
	p.halves = elements[uint16](b)[offset:]
	p.widen = widener(b.DType)
	p.storage = kernel.AsFloat16
	if b.DType == device.BFloat16 {
		p.storage = kernel.AsBFloat16
	}
}
