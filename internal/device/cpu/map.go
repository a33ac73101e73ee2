package cpu

import (
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// chunk is how many elements of each operand are staged at once: all fit in L1.
const chunk = 1024

// A mapping is a Map in progress.
type mapping struct {
	loop
	fn    device.Func
	views [operands]*device.View
}

var mappings = sync.Pool{New: func() any { return new(mapping) }}

func runMap(op *device.Map) {
	if op.Out.Len() == 0 {
		return
	}
	m := mappings.Get().(*mapping)
	defer mappings.Put(m)
	defer clear(m.views[:])
	m.Rank, m.fn, m.views = 0, op.Func, [operands]*device.View{op.Out, op.In[0], op.In[1], op.In[2], op.In[3]}
	m.Plan(&m.views)
	switch op.Compute() {
	case device.Float32:
		mapFloats[float32](m)
	case device.Float64:
		mapFloats[float64](m)
	default:
		mapAs(m, applyExact[int64])
	}
}

// mapFloats first transposes any input whose layout crosses the output's, which
// is several times faster than reading it an element at a time.
func mapFloats[T kernel.Float](m *mapping) {
	out, in := m.views[0], m.views[1]
	if m.fn == device.Copy && in.Buffer != nil && m.Stride[0][0] == 1 && m.Stride[0][1] == 1 {
		switch dtype := dtypeOf[T](); {
		case m.Size[1] == 1 && out.DType == dtype && (dtype == device.Float32 || !in.DType.IsHalf()):
			parallel.Range(m.Size[0], grain, func(from, to int) { load(elements[T](out)[from:to], in, from, 1) })
			return
		case m.Size[1] == 1 && in.DType == dtype && (dtype == device.Float32 || !out.DType.IsHalf()):
			parallel.Range(m.Size[0], grain, func(from, to int) { store(out, from, 1, elements[T](in)[from:to]) })
			return
		case in.DType == dtype && out.DType == dtype:
			copyRows(elements[T](out), elements[T](in), &m.loop)
			return
		}
	}
	for i, v := range m.views {
		axis := m.acrossAxis(i)
		if axis == 0 || v.DType != dtypeOf[T]() {
			continue
		}
		if m.fn == device.Copy && out.DType == v.DType {
			transposeInto(elements[T](out), elements[T](v), m.loop, i, axis)
			return
		}
		aligned, l := borrow[T](out.Len()), m.loop
		defer giveBack(aligned)
		for a, step := 0, 1; a < l.Rank; a, step = a+1, step*l.Size[a] {
			l.Stride[a][0], m.Stride[a][i] = step, step
		}
		transposeInto(aligned, elements[T](v), l, i, axis)
		m.views[i] = viewOf(aligned, len(aligned))
	}
	mapAs(m, applyFloat[T])
}

// copyRows copies operand 1 of l to operand 0, where the rows of both are contiguous.
func copyRows[T kernel.Float](dst, src []T, l *loop) {
	parallel.Range(device.Count(l.Size[1:l.Rank]), grain/l.Size[0], func(from, to int) {
		for from < to {
			at, rows := l.offsets(from), min(to-from, l.Size[1]-from%l.Size[1])
			kernel.For[T]().CopyMatrix(dst[at[0]:], src[at[1]:], l.Size[0], rows, l.Stride[1][0], l.Stride[1][1])
			from += rows
		}
	})
}

// transposeInto copies operand i of l, which is contiguous along axis, to operand 0.
func transposeInto[T kernel.Float](dst, src []T, l loop, i, axis int) {
	const side = 64
	rows, cols, dstStep, srcStep := l.Size[0], l.Size[axis], l.Stride[axis][0], l.Stride[0][i]
	l.Size[axis] = 1
	bands, transpose := ceilDiv(rows, side), kernel.For[T]().Transpose
	parallel.Range(device.Count(l.Size[1:l.Rank])*bands, grain/(min(rows, side)*cols), func(from, to int) {
		for task := from; task < to; task++ {
			at, row := l.offsets(task/bands), task%bands*side
			for col := 0; col < cols; col += side {
				transpose(dst[at[0]+col*dstStep+row:], src[at[i]+row*srcStep+col:],
					min(side, rows-row), min(side, cols-col), dstStep, srcStep)
			}
		}
	})
}

// An applier computes a Func on contiguous slices of one length.
type applier[T number] func(fn device.Func, dst, x, y, z, w []T)

// mapAs cuts the loop into pieces: part of a long row, or several short rows. An
// operand that is contiguous T within a piece is used in place; others are staged.
func mapAs[T number](m *mapping, apply applier[T]) {
	width := m.Size[0]
	parallel.Range(m.views[0].Len(), grain/cost(m.fn), func(from, to int) {
		var (
			staging []T
			data    [operands][]T
			staged  [operands]piece
		)
		room := min(chunk, to-from)
		for from < to {
			row, col := from/width, from%width
			p := piece{rows: 1, cols: min(width-col, to-from, chunk)}
			if p.cols == width {
				p.rows = min(chunk/width, (to-from)/width, m.Size[1]-row%m.Size[1])
			}
			at, n := m.offsets(row), p.rows*p.cols
			inPlace := true
			for i, v := range m.views {
				if v == nil {
					break
				}
				p.offset, p.colStep, p.rowStep = at[i]+col*m.Stride[0][i], m.Stride[0][i], m.Stride[1][i]
				if v.Buffer != nil && v.DType == dtypeOf[T]() && p.contiguous() {
					data[i] = elements[T](v)[p.offset:][:n]
					continue
				}
				if staging == nil {
					staging = borrow[T](operands * room)
				}
				data[i] = staging[i*room:][:n]
				if i == 0 {
					inPlace = false
				} else if staged[i] != p { // a constant or a broadcast row is still there
					gatherPiece(data[i], v, p)
				}
				staged[i] = p
			}
			apply(m.fn, data[0], data[1], data[2], data[3], data[4])
			if !inPlace {
				scatterPiece(m.views[0], staged[0], data[0])
			}
			from += n
		}
		giveBack(staging)
	})
}

// A piece is a small matrix of an operand's elements.
type piece struct{ offset, rows, cols, rowStep, colStep int }

func (p piece) contiguous() bool { return p.colStep == 1 && (p.rows == 1 || p.rowStep == p.cols) }

// flat joins the rows where one step leads through all of them.
func (p piece) flat() piece {
	if p.rowStep == p.cols*p.colStep {
		p.rows, p.cols = 1, p.rows*p.cols
	}
	return p
}

func gatherPiece[T number](dst []T, v *device.View, p piece) {
	if v.Buffer == nil {
		fill(dst, T(v.Value))
		return
	}
	p = p.flat()
	for r := range p.rows {
		load(dst[r*p.cols:][:p.cols], v, p.offset+r*p.rowStep, p.colStep)
	}
}

func scatterPiece[T number](v *device.View, p piece, src []T) {
	p = p.flat()
	for r := range p.rows {
		store(v, p.offset+r*p.rowStep, p.colStep, src[r*p.cols:][:p.cols])
	}
}
