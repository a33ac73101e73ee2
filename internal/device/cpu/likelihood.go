package cpu

import (
	"fmt"
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	device.Implement(implementations, func(_ *Backend, spec *op.LikelihoodKernel) error {
		if spec.X.DType == device.Float64 {
			return likelihood[float64](spec)
		}
		return likelihood[float32](spec)
	})
}

// A logitRow is one row of a LikelihoodKernel's X.
type logitRow[T kernel.Float] struct {
	*kernel.Set[T]
	*op.LikelihoodKernel
	row, label int
	scratch    []T
}

func likelihood[T kernel.Float](spec *op.LikelihoodKernel) error {
	forward, classes := spec.Pass == device.Forward, spec.X.Shape[1]
	labels := input[int64](spec.Labels)
	defer labels.close()
	for _, label := range labels.data {
		if label < 0 || label >= int64(classes) {
			return fmt.Errorf("%w: the label %d is not in [0, %d)", fault.ErrIndex, label, classes)
		}
	}
	y := open[T](spec.Y, forward)
	defer y.close()
	stats := open[T](spec.Stats, forward)
	defer stats.close()
	if classes <= order.ShortRow {
		shortLikelihood[T]{LikelihoodKernel: spec, labels: labels.data, y: y.data, stats: stats.data}.run()
		return nil
	}

	parallel.Range(len(labels.data), grain/(4*classes+64), func(from, to int) {
		r := logitRow[T]{Set: kernel.For[T](), LikelihoodKernel: spec, scratch: borrow[T](min(classes, order.ClassesAtOnce))}
		defer giveBack(r.scratch)
		for r.row = from; r.row < to; r.row++ {
			r.label = int(labels.data[r.row])
			own := stats.data[2*r.row:][:2]
			if forward {
				y.data[r.row] = r.forward(own)
			} else {
				r.gradient(y.data[r.row], own[0], own[1])
			}
		}
	})
	return nil
}

// each visits the pieces of the row. work is scratch of the piece's length, and may be the piece itself.
func (r *logitRow[T]) each(visit func(first int, logits, work []T)) {
	classes, step := r.X.Shape[1], r.X.Strides[1]
	for first := 0; first < classes; first += order.ClassesAtOnce {
		work := r.scratch[:min(order.ClassesAtOnce, classes-first)]
		logits, offset := work, r.row*r.X.Strides[0]+first*step
		if r.X.DType == dtypeOf[T]() && step == 1 {
			logits = elements[T](r.X)[offset:][:len(work)]
		} else {
			load(work, r.X, offset, step)
		}
		visit(first, logits, work)
	}
}

func (r *logitRow[T]) forward(stats []T) T {
	peak := T(math.Inf(-1))
	r.each(func(_ int, logits, _ []T) { peak = max(peak, r.Max(logits)) })

	// These are about the peak.
	var atLabel, sum, sumOfExps T
	r.each(func(first int, logits, work []T) {
		r.ScaleShift(work, logits, 1, -peak)
		if at := r.label - first; at >= 0 && at < len(work) {
			atLabel = work[at]
		}
		if r.Smoothing != 0 {
			sum += r.Sum(work)
		}
		r.Exp(work, work)
		sumOfExps += r.Sum(work)
	})
	stats[0], stats[1] = peak, sumOfExps
	r.Log(stats[1:], stats[1:])
	if r.Smoothing == 0 {
		return atLabel - stats[1]
	}
	// The conversions keep the compiler from fusing these products with their sum.
	return T(atLabel*T(1-r.Smoothing)) + T(sum*T(r.Smoothing/float64(r.X.Shape[1]))) - stats[1]
}

// gradient is grad times the target distribution less the softmax.
func (r *logitRow[T]) gradient(grad, peak, logSum T) {
	spread := T(grad * T(r.Smoothing/float64(r.X.Shape[1])))
	r.each(func(first int, logits, work []T) {
		r.ScaleShift(work, logits, 1, -peak)
		r.ScaleShift(work, work, 1, -logSum)
		r.Exp(work, work)
		scale := func(from, to int, shift T) { r.ScaleShift(work[from:to], work[from:], -grad, shift) }
		if at := r.label - first; at >= 0 && at < len(work) {
			scale(0, at, spread)
			scale(at, at+1, spread+T(grad*T(1-r.Smoothing)))
			scale(at+1, len(work), spread)
		} else {
			scale(0, len(work), spread)
		}
		store(r.Grad, r.row*r.Grad.Strides[0]+first*r.Grad.Strides[1], r.Grad.Strides[1], work)
	})
}
