package cpu

import (
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A fourStep reads one long line as a matrix. It transforms the columns, multiplies by twiddles, transforms the rows,
// and transposes. Each step has many short lines, which fill vectors, threads and the cache as one line could not.
type fourStep[T kernel.Float] struct {
	height, width int
	down          *stockham[T]
	across        fftPlan[T]
	// twiddles has the conjugates, exp(2πi·row·column/n).
	twiddles planes[T]
}

func newFourStep[T kernel.Float](n int) *fourStep[T] {
	height := order.FourStepHeight(n)
	width := n / height
	f := &fourStep[T]{height, width, fftPlanOf[T](height).(*stockham[T]), fftPlanOf[T](width), newPlanes[T](n)}
	parallel.Range(n, grain/16, func(first, end int) {
		for i := first; i < end; i++ {
			cos, sin := order.RootOfUnity(int64(i/width*(i%width)), int64(n))
			f.twiddles[0][i], f.twiddles[1][i] = T(cos), T(sin)
		}
	})
	return f
}

func (f *fourStep[T]) Rows(dst, src planes[T], count int, scale T) {
	n := f.height * f.width
	inPieces(count, ceilDiv(grain, n), func(first, count int) {
		buffers := borrow[T](4 * n)
		defer giveBack(buffers)
		a, b := halves(buffers[:2*n]), halves(buffers[2*n:])
		for i := first; i < first+count; i++ {
			f.down.columns(a, src.slice(i*n, n), 1, f.width, 1)
			b.setProduct(a, f.twiddles)
			f.finish(dst.slice(i*n, n), b, scale)
		}
	})
}

// finish transforms the rows of a matrix, which it may destroy, into the columns of dst.
func (f *fourStep[T]) finish(dst, matrix planes[T], scale T) {
	if short, ok := f.across.(*stockham[T]); ok {
		short.transform(inColumns(dst, f.width, f.height), inRows(matrix, f.width), 1, f.height, scale)
		return
	}
	f.across.Rows(matrix, matrix, f.height, scale)
	for part, plane := range dst {
		if plane != nil {
			copyView(viewOf(plane, f.width, f.height), viewOf(matrix[part], f.height, f.width).Transposed())
		}
	}
}
