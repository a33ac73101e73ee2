package cpu

// A Fourier transform along an axis is many independent lines of one length n, and n alone chooses the method. So a
// line's bits depend neither on the lines beside it, nor on the layout or the threads.
//
//	no prime factor above device.LargestRadix, and short   stockham, with vectors across the lines
//	the same, and long                                      fourStep, with vectors and threads within a line
//	any other                                               bluestein, through two transforms of the kinds above

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/hostmem"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	like := func(spec *op.FourierKernel) *device.View { return cmp.Or(spec.XRe, spec.XIm) }
	implementFloats(fft[float32], fft[float64], like)
}

func fft[T kernel.Float](spec *op.FourierKernel) {
	shape := cmp.Or(spec.XRe, spec.XIm).Shape
	if device.Count(shape) == 0 {
		return
	}
	n := shape[spec.Axis]
	outer, inner := device.Count(shape[:spec.Axis]), device.Count(shape[spec.Axis+1:])
	plan := fftPlanOf[T](n)

	short, isShort := plan.(*stockham[T])
	asColumns := isShort && inner >= fewestColumns
	xRe := input[T](arranged(spec.XRe, spec.Axis, asColumns))
	defer xRe.close()
	xIm := input[T](arranged(spec.XIm, spec.Axis, asColumns))
	defer xIm.close()
	outRe := output[T](arranged(spec.OutRe, spec.Axis, asColumns))
	defer outRe.close()
	outIm := output[T](arranged(spec.OutIm, spec.Axis, asColumns))
	defer outIm.close()

	dst, src := planes[T]{outRe.data, outIm.data}, planes[T]{xRe.data, xIm.data}
	if asColumns {
		short.columns(dst, src, outer, inner, T(spec.Scale))
	} else {
		plan.Rows(dst, src, outer*inner, T(spec.Scale))
	}
}

// Lines that lie side by side are already as stockham wants them, if there are enough to fill vectors.
const fewestColumns = 8

// arranged puts the axis last, unless its lines are transformed as columns.
func arranged(v *device.View, axis int, asColumns bool) *device.View {
	if v == nil || asColumns {
		return v
	}
	order := line(len(v.Shape), 1).table()
	return v.Permute(append(slices.Delete(order, axis, axis+1), axis)...)
}

// planes are the real and the imaginary parts of complex numbers. A nil plane reads as zeros, and is not written.
type planes[T kernel.Float] [2][]T

func halves[T kernel.Float](both []T) planes[T] {
	return planes[T]{both[:len(both)/2], both[len(both)/2:]}
}

func (p planes[T]) slice(first, count int) planes[T] {
	for part, plane := range p {
		if plane != nil {
			p[part] = plane[first:][:count]
		}
	}
	return p
}

func (p planes[T]) from(first int) planes[T] {
	for part, plane := range p {
		if plane != nil {
			p[part] = plane[first:]
		}
	}
	return p
}

// exchanged planes turn a transform into the unscaled inverse, if both its input and its output are.
func (p planes[T]) exchanged() planes[T] { return planes[T]{p[1], p[0]} }

// setProduct makes p the product of x with the conjugate of w. All have one length, and no plane is nil.
func (p planes[T]) setProduct(x, w planes[T]) {
	inPieces(len(p[0]), grain, func(first, count int) {
		p, x, w := p.slice(first, count), x.slice(first, count), w.slice(first, count)
		clear(p[0])
		clear(p[1])
		kernel.For[T]().Correlate(p[0], p[1], x[0], x[1], w[0], w[1])
	})
}

// inPieces covers [0, n) with pieces of at most size. A sole piece is no task, so it can use the threads itself.
func inPieces(n, size int, run func(first, count int)) {
	if n <= size {
		run(0, n)
		return
	}
	parallel.For(ceilDiv(n, size), func(task int) { run(task*size, min(size, n-task*size)) })
}

// An fftPlan has the tables for lines of one length.
type fftPlan[T kernel.Float] interface {
	// Rows transforms count lines that follow each other, and scales them. dst may be src.
	Rows(dst, src planes[T], count int, scale T)
}

// fftPlanLimit bounds the bytes of the plans that are kept, apart from the latest.
const fftPlanLimit = 64 << 20

type fftPlanKey struct {
	n     int
	dtype device.DType
}

var fftPlans struct {
	sync.Mutex
	byKey map[fftPlanKey]any
	bytes int
}

func fftPlanOf[T kernel.Float](n int) fftPlan[T] {
	key := fftPlanKey{n, dtypeOf[T]()}
	fftPlans.Lock()
	plan, ok := fftPlans.byKey[key].(fftPlan[T])
	fftPlans.Unlock()
	if ok {
		return plan
	}

	// One plan asks for others, so the lock is not held meanwhile.
	plan, elements := newFFTPlan[T](n)
	fftPlans.Lock()
	defer fftPlans.Unlock()
	if fftPlans.byKey == nil || fftPlans.bytes > fftPlanLimit {
		fftPlans.byKey, fftPlans.bytes = map[fftPlanKey]any{}, 0
	}
	fftPlans.byKey[key] = plan
	fftPlans.bytes += elements * sizeOf[T]()
	return plan
}

// newFFTPlan also returns about how many elements the plan's own tables have.
func newFFTPlan[T kernel.Float](n int) (plan fftPlan[T], elements int) {
	switch {
	case device.Radices(n) == nil:
		return newBluestein[T](n), 2*n + 2*device.BluesteinLength(n)
	case n > device.LongestPanelLine:
		return newFourStep[T](n), 2 * n
	}
	short := newStockham[T](n)
	return short, short.elements()
}

// newPlanes returns zeros that the collector owns.
func newPlanes[T kernel.Float](n int) planes[T] {
	both, err := hostmem.Make[T](2 * n)
	fault.Must("the tables of a Fourier transform", err)
	return halves(both)
}
