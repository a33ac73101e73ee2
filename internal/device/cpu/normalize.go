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
	batch := func(spec *op.NormalizeKernel) batched {
		if spec.Pass == device.WeightGradient {
			return batched{}
		}
		return batchOf(&spec.X, &spec.Y, &spec.Stats, &spec.Grad)
	}
	like := func(spec *op.NormalizeKernel) *device.View { return spec.X }
	implementFloats(apartIfBetter(inSlabs(normalize[float32], batch)), apartIfBetter(normalize[float64]), like)
}

// apartIfBetter computes the two gradients one after the other if the partial sums would be too few for the threads,
// or if that lets the input's be widened in slabs.
func apartIfBetter(run func(*op.NormalizeKernel)) func(*op.NormalizeKernel) {
	return func(spec *op.NormalizeKernel) {
		fillsThreads := spec.X.Shape[0] >= 2*order.NormRows*parallel.Threads()
		if spec.WeightGrad == nil || fillsThreads && !spec.X.DType.IsHalf() {
			run(spec)
			return
		}
		input, weight := *spec, *spec
		input.WeightGrad = nil
		weight.Pass, weight.Grad, weight.WeightGrad = device.WeightGradient, spec.WeightGrad, nil
		run(&input)
		run(&weight)
	}
}

func normalize[T kernel.Float](spec *op.NormalizeKernel) {
	forward := spec.Pass == device.Forward
	x := input[T](spec.X)
	defer x.close()
	weight := input[T](spec.Weight)
	defer weight.close()
	bias := input[T](spec.Bias)
	defer bias.close()
	y := open[T](spec.Y, forward)
	defer y.close()
	stats := open[T](spec.Stats, forward) // the mean and the inverse deviation of each row
	defer stats.close()
	grad := output[T](spec.Grad)
	defer grad.close()
	weightGrad := output[T](spec.WeightGrad)
	defer weightGrad.close()

	k := kernel.For[T]()
	rows, n := spec.X.Shape[0], spec.X.Shape[1]
	row := func(d dense[T], i int) []T { return d.data[i*n:][:n] }
	// centered returns a row less its mean, which is in space unless it is the row itself.
	centered := func(space []T, i int) []T {
		if !spec.Center {
			return row(x, i)
		}
		k.ScaleShift(space, row(x, i), 1, -stats.data[2*i])
		return space
	}
	standardize := func(dst []T, i int) { k.ScaleShift(dst, centered(dst, i), stats.data[2*i+1], 0) }
	average := func(v []T) T {
		if !spec.Center {
			return 0
		}
		return k.Sum(v) / T(n)
	}
	rowsPerTask := grain / (2*n + 64)
	inputGradient := func(i int, unit []T) {
		dst, g := row(grad, i), row(y, i)
		inverse := stats.data[2*i+1]
		if spec.Weight != nil {
			k.Mul(dst, g, weight.data)
			g = dst
		}
		mean := average(g)
		k.AddScaled(dst, g, unit, -k.Dot(g, unit)/T(n))
		k.ScaleShift(dst, dst, inverse, -mean*inverse)
	}
	// sumWeightGradient also hands each standardized row to visit, while that is in the cache.
	sumWeightGradient := func(dst []T, visit func(i int, unit []T)) {
		blocks := ceilDiv(rows, order.NormRows)
		partial := borrow[T](blocks * n)
		defer giveBack(partial)
		parallel.Range(blocks, rowsPerTask/order.NormRows, func(from, to int) {
			unit := borrow[T](n)
			clear(partial[from*n : to*n])
			for i := from * order.NormRows; i < min(rows, to*order.NormRows); i++ {
				sum := partial[i/order.NormRows*n:][:n]
				standardize(unit, i)
				k.MulAdd(sum, row(y, i), unit, sum)
				visit(i, unit)
			}
			giveBack(unit)
		})
		floatFolder[T]().fold(dst, partial, 1, blocks, n)
	}

	switch {
	case forward:
		parallel.Range(rows, rowsPerTask, func(from, to int) {
			for i := from; i < to; i++ {
				dst := row(y, i)
				stats.data[2*i] = average(row(x, i))
				src := centered(dst, i)
				stats.data[2*i+1] = T(1 / math.Sqrt(float64(k.Dot(src, src)/T(n))+spec.Eps))
				k.ScaleShift(dst, src, stats.data[2*i+1], 0)
				if spec.Weight != nil {
					k.Mul(dst, dst, weight.data)
				}
				if spec.Bias != nil {
					k.Add(dst, dst, bias.data)
				}
			}
		})
	case spec.Pass == device.WeightGradient:
		sumWeightGradient(grad.data, func(int, []T) {})
	case spec.WeightGrad != nil:
		sumWeightGradient(weightGrad.data, inputGradient)
	default:
		parallel.Range(rows, rowsPerTask, func(from, to int) {
			unit := borrow[T](n)
			for i := from; i < to; i++ {
				standardize(unit, i)
				inputGradient(i, unit)
			}
			giveBack(unit)
		})
	}
}
