package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

func normalize[T kernel.Float](op *device.Normalize) {
	k, forward := kernel.For[T](), op.Pass == device.Forward
	x, weight, bias := input[T](op.X), input[T](op.Weight), input[T](op.Bias)
	defer x.close()
	defer weight.close()
	defer bias.close()
	y, stats, grad := open[T](op.Y, forward), open[T](op.Stats, forward), output[T](op.Grad)
	defer y.close()
	defer stats.close()
	defer grad.close()

	rows, n := op.X.Shape[0], op.X.Shape[1]
	row := func(d dense[T], i int) []T { return d.data[i*n:][:n] }
	standardize := func(dst []T, i int) {
		k.ScaleShift(dst, row(x, i), 1, -stats.data[2*i])
		k.ScaleShift(dst, dst, stats.data[2*i+1], 0)
	}
	average := func(v []T) T {
		if !op.Center {
			return 0
		}
		return k.Sum(v) / T(n)
	}
	rowsPerTask := grain / (2*n + 64)

	switch op.Pass {
	case device.Forward:
		parallel.Range(rows, rowsPerTask, func(from, to int) {
			for i := from; i < to; i++ {
				dst, mean := row(y, i), average(row(x, i))
				k.ScaleShift(dst, row(x, i), 1, -mean)
				inverse := T(1 / math.Sqrt(float64(k.Dot(dst, dst)/T(n))+op.Eps))
				stats.data[2*i], stats.data[2*i+1] = mean, inverse
				k.ScaleShift(dst, dst, inverse, 0)
				if op.Weight != nil {
					k.Mul(dst, dst, weight.data)
				}
				if op.Bias != nil {
					k.Add(dst, dst, bias.data)
				}
			}
		})
	case device.InputGradient:
		parallel.Range(rows, rowsPerTask, func(from, to int) {
			unit := borrow[T](n)
			for i := from; i < to; i++ {
				dst, g, inverse := row(grad, i), row(y, i), stats.data[2*i+1]
				if op.Weight != nil {
					k.Mul(dst, g, weight.data)
					g = dst
				}
				standardize(unit, i)
				mean := average(g)
				k.AddScaled(dst, g, unit, -k.Dot(g, unit)/T(n))
				k.ScaleShift(dst, dst, inverse, -mean*inverse)
			}
			giveBack(unit)
		})
	case device.WeightGradient:
		const block = 64 // rows in each partial sum
		blocks := ceilDiv(rows, block)
		partial := borrow[T](blocks * n)
		parallel.Range(blocks, rowsPerTask/block, func(from, to int) {
			unit := borrow[T](n)
			clear(partial[from*n : to*n])
			for i := from * block; i < min(rows, to*block); i++ {
				sum := partial[i/block*n:][:n]
				standardize(unit, i)
				k.MulAdd(sum, row(y, i), unit, sum)
			}
			giveBack(unit)
		})
		floatFolder[T]().fold(grad.data, partial, 1, blocks, n)
		giveBack(partial)
	}
}
