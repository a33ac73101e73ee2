package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	batch := func(spec *op.SoftmaxKernel) batched {
		if rank := len(spec.X.Shape); rank < 2 || rank == 2 && spec.Causal {
			return batched{}
		}
		return batchOf(&spec.X, &spec.Grad, &spec.Out)
	}
	like := func(spec *op.SoftmaxKernel) *device.View { return spec.X }
	implementFloats(inSlabs(softmax[float32], batch), softmax[float64], like)
}

func softmax[T kernel.Float](spec *op.SoftmaxKernel) {
	if spec.X.Len() == 0 {
		return
	}
	x := input[T](spec.X)
	defer x.close()
	grad := input[T](spec.Grad)
	defer grad.close()
	out := output[T](spec.Out)
	defer out.close()

	k := kernel.For[T]()
	shape := spec.X.Shape
	n := shape[len(shape)-1]
	rows := len(x.data) / n
	if order.IsShortSoftmax(spec) {
		parallel.Range(rows, grain/(4*n), func(from, to int) {
			scratch := borrow[T](2 * (n + 1) * min(shortRows, to-from))
			defer giveBack(scratch)
			for row := from; row < to; row += shortRows {
				s := newShortSoftmax(k, scratch, min(shortRows, to-row), n)
				if spec.Grad == nil {
					s.forward(out.data[row*n:], x.data[row*n:], spec.Log)
				} else {
					s.gradient(out.data[row*n:], x.data[row*n:], grad.data[row*n:], spec.Log)
				}
			}
		})
		return
	}
	parallel.Range(rows, grain/(4*n+64), func(from, to int) {
		scratch := borrow[T](n)
		defer giveBack(scratch)
		for row := from; row < to; row++ {
			width := n
			if spec.Causal {
				width = min(n, row%shape[len(shape)-2]+1)
				clear(out.data[row*n+width : (row+1)*n])
			}
			dst, src := out.data[row*n:][:width], x.data[row*n:][:width]
			if spec.Grad != nil {
				softmaxGradient(k, dst, src, grad.data[row*n:][:width], T(spec.Scale), spec.Log)
			} else {
				softmaxRow(k, dst, src, scratch, spec)
			}
		}
	})
}

// Short rows would not fill vectors, so they are transposed, shortRows at a time.
const shortRows = 64

// A shortSoftmax works on a matrix of n rows, with a column for each softmax.
type shortSoftmax[T kernel.Float] struct {
	*kernel.Set[T]
	n, cols int
	// a and b are such matrices, and peak and sum are single rows.
	a, b, peak, sum []T
}

func newShortSoftmax[T kernel.Float](k *kernel.Set[T], scratch []T, cols, n int) shortSoftmax[T] {
	size := n * cols
	s := shortSoftmax[T]{
		Set: k, n: n, cols: cols,
		a: scratch[:size], b: scratch[size:][:size],
		peak: scratch[2*size:][:cols], sum: scratch[2*size+cols:][:cols],
	}
	clear(s.sum)
	return s
}

func (s *shortSoftmax[T]) load(matrix, src []T)  { s.Transpose(matrix, src, s.cols, s.n, s.cols, s.n) }
func (s *shortSoftmax[T]) store(dst, matrix []T) { s.Transpose(dst, matrix, s.n, s.cols, s.n, s.cols) }

// subtract takes one row from each of a matrix.
func (s *shortSoftmax[T]) subtract(matrix, row []T) {
	s.PoolAdd(matrix, row, -1, s.cols, s.n, s.cols, 0)
}

func (s *shortSoftmax[T]) forward(dst, src []T, log bool) {
	n, cols := s.n, s.cols
	exps, logits := s.a, s.b
	s.load(exps, src)
	copy(logits, exps)
	copy(s.peak, logits)
	s.MaxRows(s.peak, logits, cols, n, 0, cols)
	s.ExpRows(exps, s.peak, s.sum, 1, cols, n, cols, 0, 0)
	if log {
		s.Log(s.sum, s.sum)
		s.subtract(logits, s.peak)
		s.subtract(logits, s.sum)
		s.store(dst, logits)
		return
	}
	ones := s.peak
	fill(ones, 1)
	s.Div(s.sum, ones, s.sum)
	s.MulRows(exps, s.sum, cols, n, cols, 0)
	s.store(dst, exps)
}

// gradient is g - exp(y)·Σg for the logarithm, and else (g - Σg·y)·y.
func (s *shortSoftmax[T]) gradient(dst, result, grad []T, log bool) {
	n, cols := s.n, s.cols
	y, g := s.a, s.b
	s.load(y, result)
	s.load(g, grad)
	if log {
		s.Exp(y, y)
		s.PoolAdd(s.sum, g, -1, cols, n, 0, cols)
		s.MulAddRows(g, y, s.sum, cols, n, cols, cols, 0)
	} else {
		s.MulAddRows(s.sum, g, y, cols, n, 0, cols, cols)
		s.SoftmaxGradRows(g, y, s.sum, 1, cols, n, cols, cols, 0)
	}
	s.store(dst, g)
}

// softmaxRow needs scratch only for the logarithm.
func softmaxRow[T kernel.Float](k *kernel.Set[T], dst, src, scratch []T, spec *op.SoftmaxKernel) {
	if spec.Scale != 1 {
		k.ScaleShift(dst, src, T(spec.Scale), 0)
		src = dst
	}
	peak := k.Max(src)
	if spec.Masked && math.IsInf(float64(peak), -1) && !math.IsNaN(float64(k.Sum(src))) {
		clear(dst)
		return
	}
	k.ScaleShift(dst, src, 1, -peak)
	if spec.Log {
		k.Exp(scratch[:len(dst)], dst)
		scratch[0] = k.Sum(scratch[:len(dst)])
		k.Log(scratch[:1], scratch)
		k.ScaleShift(dst, dst, 1, -scratch[0])
	} else {
		k.Exp(dst, dst)
		k.ScaleShift(dst, dst, 1/k.Sum(dst), 0)
	}
}

func softmaxGradient[T kernel.Float](k *kernel.Set[T], dst, y, g []T, scale T, log bool) {
	if log {
		k.Exp(dst, y)
		k.AddScaled(dst, g, dst, -k.Sum(g))
	} else {
		k.ScaleShift(dst, g, 1, -k.Dot(g, y))
		k.Mul(dst, dst, y)
	}
	if scale != 1 {
		k.ScaleShift(dst, dst, scale, 0)
	}
}
