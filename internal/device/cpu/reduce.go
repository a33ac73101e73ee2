package cpu

import (
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A reduction sees its input as [outer, n, inner], and combines the n rows of each matrix. Bytes, bools and halves are
// widened a piece at a time, just before they are combined, so the order of a sum is that of the wide type.

func init() { implement(runReduce) }

func runReduce(spec *device.Reduce) {
	switch spec.In.DType.Compute() {
	case device.Float32:
		reduce(spec, floatFolder[float32]())
	case device.Float64:
		reduce(spec, floatFolder[float64]())
	default:
		reduce(spec, folder[int64]{fn: device.Add})
	}
}

// foldShape is the reduction's input as [outer, n, inner].
func foldShape(spec *device.Reduce) (outer, n, inner int) {
	shape := spec.In.Shape
	return device.Count(shape[:spec.From]), device.Count(shape[spec.From:spec.To]), device.Count(shape[spec.To:])
}

func reduce[T number](spec *device.Reduce, f folder[T]) {
	_, n, inner := foldShape(spec)
	source := compactInput(spec.In)
	defer source.close()
	in := piecesOf[T](source)
	switch spec.Func {
	case device.ArgMax, device.ArgMin:
		out := output[int64](spec.Out)
		defer out.close()
		argExtreme(out.data, in, n, inner, spec.Func == device.ArgMin)
	case device.MaxFinite:
		out := output[T](spec.Out)
		defer out.close()
		maxFinite(out.data, in, n, inner)
	default:
		foldReduction(spec, f, in)
	}
}

// foldReduction does a reduction that IsFold, with in for its input.
func foldReduction[T number](spec *device.Reduce, f folder[T], in pieces[T]) {
	outer, n, inner := foldShape(spec)
	switch spec.Func {
	case device.Prod:
		f.fn = device.Mul
	case device.Max:
		f.fn = device.Maximum
	case device.Min:
		f.fn = device.Minimum
	case device.Mean:
		f.mean, f.terms = true, T(n)
	}
	out := compactOutput(spec.Out)
	defer out.close()
	f.foldPieces(piecesOf[T](out), in, outer, n, inner)
}

// argExtreme finds the row of each column's first maximum or minimum, or of its first NaN.
func argExtreme[T number](dst []int64, src pieces[T], n, inner int, smallest bool) {
	parallel.Range(len(dst), grain/4/max(n, 1), func(from, to int) {
		staging := src.staging(chunk)
		defer giveBack(staging)
		for i := from; i < to; i++ {
			top := i/inner*n*inner + i%inner
			var best T
			bestRow := 0
			for first := 0; first < n && !isNaN(best); first += chunk {
				rows := min(chunk, n-first)
				column, step := src.readStrided(top+first*inner, inner, rows, staging)
				if first == 0 {
					best = column[0]
				}
				for j := 0; j < rows && !isNaN(best); j++ {
					x := column[j*step]
					if smallest && x < best || !smallest && x > best || isNaN(x) {
						best, bestRow = x, first+j
					}
				}
			}
			dst[i] = int64(bestRow)
		}
	})
}

func isNaN[T number](x T) bool { return math.IsNaN(float64(x)) }

func maxFinite[T number](dst []T, src pieces[T], n, inner int) {
	staging := src.staging(chunk)
	defer giveBack(staging)
	for i := range dst {
		top := i/inner*n*inner + i%inner
		best := 0.0
		for first := 0; first < n; first += chunk {
			rows := min(chunk, n-first)
			column, step := src.readStrided(top+first*inner, inner, rows, staging)
			for j := range rows {
				if x := math.Abs(float64(column[j*step])); x > best && x <= math.MaxFloat64 {
					best = x
				}
			}
		}
		dst[i] = T(best)
	}
}

func init() {
	implementFloats(squares[float32], squares[float64], func(spec *device.Squares) *device.View { return spec.In[0] })
}

// squares adds up stretches of a fixed length on any thread, and then their sums in order, in float64.
func squares[T kernel.Float](spec *device.Squares) {
	type stretch struct {
		input  int
		values []T
		sum    T
	}
	var stretches []stretch
	for i, v := range spec.In {
		for values := range slices.Chunk(elements[T](v)[:v.Len()], order.SquaresStretch) {
			stretches = append(stretches, stretch{input: i, values: values})
		}
	}
	dot := kernel.For[T]().Dot
	parallel.Range(len(stretches), 8, func(from, to int) {
		for i := from; i < to; i++ {
			stretches[i].sum = dot(stretches[i].values, stretches[i].values)
		}
	})
	out := output[float64](spec.Out)
	defer out.close()
	clear(out.data)
	for _, s := range stretches {
		out.data[s.input] += float64(s.sum)
	}
}
