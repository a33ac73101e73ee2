package cuda

// Fourier transforms take the CPU's methods and factors, which cpu/fft.go describes. Each pass is a launch.

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	implement((*job).fourier)
	implement((*job).realFourier)
}

// A signals is the sizes of complex arrays [outer, n, inner], whose middle axis is transformed.
type signals struct {
	dtype           device.DType
	outer, n, inner int
}

func signalsOf(v *device.View, axis int) signals {
	return signals{v.DType, device.Count(v.Shape[:axis]), v.Shape[axis], device.Count(v.Shape[axis+1:])}
}

func (s signals) len() int { return s.outer * s.n * s.inner }

// exchanged planes turn a transform into the unscaled inverse, if both its input and its output are.
func (p planes) exchanged() planes { return planes{p.im, p.re} }

func (j *job) temporaryPlanes(s signals) planes {
	return planes{addressOf(j.temporary(s.dtype, s.len())), addressOf(j.temporary(s.dtype, s.len()))}
}

// halvesOf are the planes of a list that has all the real parts first.
func halvesOf(both *device.View) planes {
	return planes{addressOf(both), addressOf(narrowed(both, 0, both.Len()/2, 1))}
}

func (j *job) fourier(spec *op.FourierKernel) {
	s := signalsOf(cmp.Or(spec.XRe, spec.XIm), spec.Axis)
	if s.len() == 0 {
		return
	}
	outRe, outIm := j.contiguousLike(spec.OutRe), j.contiguousLike(spec.OutIm)
	x := planes{addressOf(j.contiguous(spec.XRe)), addressOf(j.contiguous(spec.XIm))}
	j.transform(planes{addressOf(outRe), addressOf(outIm)}, x, s, spec.Scale)
	j.copy(spec.OutRe, outRe)
	j.copy(spec.OutIm, outIm)
}

// transform chooses the method by the length alone. out must not be x.
func (j *job) transform(out, x planes, s signals, scale float64) {
	defer j.release(len(j.loans))
	switch {
	case device.Radices(s.n) == nil:
		j.bluestein(out, x, s, scale)
	case s.n > device.LongestPanelLine:
		j.fourStep(out, x, s, scale)
	default:
		j.stockham(out, x, s, scale)
	}
}

func (j *job) stockham(out, x planes, s signals, scale float64) {
	defer j.release(len(j.loans))
	passes := order.FourierPasses(s.n)
	last := len(passes) - 1
	var buffers [2]planes
	for i := range min(last, len(buffers)) {
		buffers[i] = j.temporaryPlanes(s)
	}

	columns := s.inner
	for i, pass := range passes {
		name, count := "butterflyPass", s.len()/pass.Radix
		workers := count
		if pass.ByMatrices {
			name, workers = "matrixPass", s.len()
		}
		key := tableKey{name, [2]int{pass.Radix, pass.Groups}, s.dtype}
		args := &fourierPassArgs{
			out: buffers[i%2], x: x, scale: 1,
			factors: addressOf(j.table(key, func() []float64 { return order.PassFactors[float64](pass) })),
			count:   int64(count), radix: int64(pass.Radix), groups: divisorOf(pass.Groups), columns: divisorOf(columns),
		}
		if i == last {
			args.out, args.scale = out, scale
		}
		launch(j, name, s.dtype, gridFor(workers), args)
		x = args.out
		columns *= pass.Radix
	}
}

// timesConjugate writes signals like to, from lines of some length and a table. It transposes a line's matrix of so
// many rows.
func (j *job) timesConjugate(out planes, to signals, x planes, length int, table planes, height int) {
	launch(j, "fourierMultiply", to.dtype, gridFor(to.len()), &fourierMultiplyArgs{
		out: out, x: x, table: table, count: int64(to.len()), xLength: int64(length), width: int64(to.n / height),
		outLength: divisorOf(to.n), inner: divisorOf(to.inner), height: divisorOf(height),
	})
}

func (j *job) fourStep(out, x planes, s signals, scale float64) {
	height := order.FourStepHeight(s.n)
	width := s.n / height
	twiddles := j.table(tableKey{"fourStep", [2]int{s.n}, s.dtype}, func() []float64 {
		both := make([]float64, 2*s.n)
		for i := range s.n {
			both[i], both[s.n+i] = order.RootOfUnity(int64(i/width*(i%width)), int64(s.n))
		}
		return both
	})
	a, b := j.temporaryPlanes(s), j.temporaryPlanes(s)
	j.stockham(a, x, signals{s.dtype, s.outer, height, width * s.inner}, 1)
	j.timesConjugate(b, s, a, s.n, halvesOf(twiddles), height)
	j.transform(out, b, signals{s.dtype, s.outer, width, height * s.inner}, scale)
}

func (j *job) bluestein(out, x planes, s signals, scale float64) {
	padded := s
	padded.n = device.BluesteinLength(s.n)
	chirpIn := func(dtype device.DType) planes {
		return halvesOf(j.table(tableKey{"chirp", [2]int{s.n}, dtype}, func() []float64 {
			both := make([]float64, 2*padded.n)
			for i := range s.n {
				cos, sin := order.RootOfUnity(int64(i)*int64(i), 2*int64(s.n))
				for _, at := range [...]int{i, (padded.n - i) % padded.n} {
					both[at], both[padded.n+at] = cos, sin
				}
			}
			return both
		}))
	}
	// The filter is made in float64, so that for float32 it is rounded only once.
	spectrum, filter := j.temporary(device.Float64, 2*padded.n), j.temporary(s.dtype, 2*padded.n)
	j.transform(halvesOf(spectrum), chirpIn(device.Float64), signals{device.Float64, 1, padded.n, 1}, 1/float64(padded.n))
	for part, sign := range [...]float64{1, -1} {
		half := func(both *device.View) *device.View { return narrowed(both, 0, part*padded.n, padded.n) }
		j.apply(&device.Map{Func: device.Mul, Out: half(filter), In: [4]*device.View{half(spectrum), {Value: sign}}})
	}

	chirp, a, b := chirpIn(s.dtype), j.temporaryPlanes(padded), j.temporaryPlanes(padded)
	j.timesConjugate(a, padded, x, s.n, chirp, 1)
	j.transform(b, a, padded, 1)
	j.timesConjugate(a, padded, b, padded.n, halvesOf(filter), 1)
	j.transform(b.exchanged(), a.exchanged(), padded, scale)
	j.timesConjugate(out, s, b, padded.n, chirp, 1)
}

// realFourier reads a real line as a complex one of half the length.
func (j *job) realFourier(spec *op.RealFourierKernel) {
	s := signalsOf(spec.Signal, spec.Axis)
	if s.len() == 0 {
		return
	}
	s.n /= 2
	// pairs are the signal's even points, and then its odd ones.
	pairs, z := j.temporary(s.dtype, 2, s.outer*s.n, s.inner), j.temporaryPlanes(s)
	interleaved := func(signal *device.View) *device.View {
		return reshaped(signal, s.outer*s.n, 2, s.inner).Permute(1, 0, 2)
	}
	paired := halvesOf(reshaped(pairs, pairs.Len()))
	mirror := func(out, x planes) {
		direction := int(boolToInt(spec.Inverse))
		factors := j.table(tableKey{"mirror", [2]int{s.n, direction}, s.dtype}, func() []float64 {
			return order.MirrorFactors[float64](2 * s.n)[direction]
		})
		count := s.outer * (s.n/2 + 1) * s.inner
		launch(j, "fourierMirror", s.dtype, gridFor(count), &fourierMirrorArgs{
			out: out, x: x, factors: addressOf(factors), frequencies: divisorOf(s.n/2 + 1), inner: divisorOf(s.inner),
			count: int64(count), n: int64(s.n), inverse: int64(direction), edgeWeight: spec.EdgeWeight,
		})
	}
	if spec.Inverse {
		signal := j.contiguousLike(spec.Signal)
		mirror(z, planes{addressOf(j.contiguous(spec.Re)), addressOf(j.contiguous(spec.Im))})
		j.stockham(paired.exchanged(), z.exchanged(), s, spec.Scale)
		j.copy(interleaved(signal), pairs)
		j.copy(spec.Signal, signal)
		return
	}
	re, im := j.contiguousLike(spec.Re), j.contiguousLike(spec.Im)
	j.copy(pairs, interleaved(j.contiguous(spec.Signal)))
	j.stockham(z, paired, s, spec.Scale)
	mirror(planes{addressOf(re), addressOf(im)}, z)
	j.copy(spec.Re, re)
	j.copy(spec.Im, im)
}
