package cuda

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
)

// spectral applies a large filter by overlap-save, as cpu/spectral.go describes it, some pairs of squares at a time.
func (j *job) spectral(c order.Correlation) {
	n, _ := c.FourierSize()
	groups, out, in, h, w := c.Sizes()
	samples, dtype := c.To.Shape[0], c.From.DType.Compute()
	valid := [2]int{n - h + 1, n - w + 1}
	across := ceilDiv(c.To.Shape[4], valid[1])
	squares := ceilDiv(c.To.Shape[3], valid[0]) * across

	least := j.temporary(dtype, 2)
	for i, v := range [...]*device.View{c.From, c.Filter} {
		j.reduce(&device.Reduce{Func: device.Min, Out: narrowed(least, 0, i, 1), In: inMemoryOrder(v), To: len(v.Shape)})
	}
	common := spectralArgs{
		filters: j.filterSpectra(c, n), least: addressOf(least), bias: arrayOf(j.contiguous(c.Bias)),
		n: divisorOf(n), samples: divisorOf(samples), across: divisorOf(across), valid: pair(valid),
		squares: int64(squares), groups: int64(groups), in: int64(in),
	}
	const planesEach = 6 // the parts of a square, and of two more in a transform
	atOnce := max(1, scratchElements/(planesEach*samples*groups*(in+out)*n*n))
	for first, pairs := 0, ceilDiv(squares, 2); first < pairs; first += atOnce {
		loans, images := len(j.loans), min(atOnce, pairs-first)*samples
		stage := func(name string, v *device.View, args spectralArgs) {
			args.volume, args.firstPair, args.count = volumeOf(v), int64(first), int64(images*v.Shape[1]*n*n)
			launch(j, name, dtype, gridFor(int(args.count)), &args)
		}
		inputs, outputs := signals{dtype, images * groups * in, n, n}, signals{dtype, images * groups * out, n, n}
		read, correlate, write := common, common, common
		read.out, read.padding = j.temporaryPlanes(inputs), pair([2]int(c.Padding[1:]))
		correlate.x, correlate.out = read.out, j.temporaryPlanes(outputs)
		write.x = correlate.out

		stage("readSquares", c.From, read)
		j.transformSquares(read.out, inputs, inputs.asRows())
		stage("correlateSquares", c.To, correlate)
		j.transformSquares(correlate.out.exchanged(), outputs.asRows(), outputs)
		stage("writeSquares", c.To, write)
		j.release(loans)
	}
}

// inMemoryOrder permutes v's axes so that a dense one is row-major.
func inMemoryOrder(v *device.View) *device.View {
	axes := make([]int, len(v.Shape))
	for i := range axes {
		axes[i] = i
	}
	slices.SortStableFunc(axes, func(a, b int) int { return v.Strides[b] - v.Strides[a] })
	return v.Permute(axes...)
}

// asRows has the other lines of squares.
func (s signals) asRows() signals { return signals{s.dtype, s.outer * s.n, s.inner, 1} }

// transformSquares works in place, along one axis and then along the other.
func (j *job) transformSquares(squares planes, first, second signals) {
	defer j.release(len(j.loans))
	halfway := j.temporaryPlanes(first)
	j.stockham(halfway, squares, first, 1)
	j.stockham(squares, halfway, second, 1)
}

// filterSpectra also scales the filters, which spares the inverse transforms that.
func (j *job) filterSpectra(c order.Correlation, n int) planes {
	groups, out, in, h, w := c.Sizes()
	all := signals{c.From.DType.Compute(), groups * out * in, n, n}
	both := j.temporary(all.dtype, 2, groups, out, in, 1, n, n)
	j.fill(both, 0)
	corner := narrowed(narrowed(reshaped(both, both.Shape[1:]...), 4, 0, h), 5, 0, w)
	taps := c.Filter
	if c.Flipped {
		taps = restrided(taps, taps.Shape, slices.Clone(taps.Strides))
		for axis := 4; axis < 6; axis++ {
			taps.Offset += (taps.Shape[axis] - 1) * taps.Strides[axis]
			taps.Strides[axis] *= -1
		}
	}
	scale := 1 / float64(n*n)
	if all.dtype == device.Float32 {
		scale = float64(1 / float32(n*n))
	}
	j.apply(&device.Map{Func: device.MulAdd, Out: corner, In: [4]*device.View{taps, {Value: scale}, {}}})
	spectra := planes{addressOf(both), addressOf(narrowed(both, 0, 1, 1))}
	j.transformSquares(spectra, all, all.asRows())
	return spectra
}
