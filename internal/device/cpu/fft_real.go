package cpu

// A real line of length 2n is read as n complex numbers, z[j] = x[2j] + i·x[2j+1]. Their spectrum Z holds those of the
// even and of the odd points, and its mirror image tells them apart:
//
//	X[k] = (Z[k] + conj Z[n-k])/2 + (Z[k] - conj Z[n-k])/2 · (-i)·exp(-πi·k/n).
//
// The way back from X to Z is the same formula with the conjugate factor. No line is paired with another, so a line's
// bits and its NaNs remain its own.

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() {
	like := func(spec *op.RealFourierKernel) *device.View { return spec.Signal }
	implementFloats(realFFT[float32], realFFT[float64], like)
}

func realFFT[T kernel.Float](spec *op.RealFourierKernel) {
	shape := spec.Signal.Shape
	if device.Count(shape) == 0 {
		return
	}
	length := shape[spec.Axis]
	blocks, count := device.Count(shape[:spec.Axis]), device.Count(shape[spec.Axis+1:])
	asColumns := count >= fewestColumns
	if !asColumns {
		blocks, count = 1, blocks*count
	}
	x := open[T](arranged(spec.Signal, spec.Axis, asColumns), spec.Inverse)
	defer x.close()
	re := open[T](arranged(spec.Re, spec.Axis, asColumns), !spec.Inverse)
	defer re.close()
	im := open[T](arranged(spec.Im, spec.Axis, asColumns), !spec.Inverse)
	defer im.close()

	signal, spectrum := inRows(planes[T]{x.data}, length), inRows(planes[T]{re.data, im.data}, length/2+1)
	if asColumns {
		signal = inColumns(signal.planes, signal.length, count)
		spectrum = inColumns(spectrum.planes, spectrum.length, count)
	}
	s := fftPlanOf[T](length / 2).(*stockham[T])
	scale, edge := T(spec.Scale), T(spec.EdgeWeight)
	if spec.Inverse {
		s.eachPanel(signal, spectrum, blocks, count, func(p *fftPanel[T], dst, src lineSet[T]) {
			p.toSignal(dst, src, scale, edge)
		})
		return
	}
	s.eachPanel(spectrum, signal, blocks, count, func(p *fftPanel[T], dst, src lineSet[T]) {
		p.toSpectrum(dst, src, scale, edge)
	})
}

func (p *fftPanel[T]) toSpectrum(dst, src lineSet[T], scale, edge T) {
	signal, step := src.planes[0], src.pointStep
	if src.lineStep != 1 {
		signal, step = p.nextBuffer().planes[0], p.lines
		p.loadPlane(signal, src.planes[0], src)
	}
	z := p.transform(points[T]{}, paired(signal, step), scale)

	x := p.placeIn(dst)
	if !x.isGiven() {
		x = p.nextBufferOf(p.n + 1)
	}
	last := x.from(p.n)
	p.sumAndDifference(x.planes[0], last.planes[0], z.planes[0], z.planes[1], edge)
	clear(x.planes[1][:p.lines])
	clear(last.planes[1][:p.lines])
	p.mirror(x, z, p.mirrorFactors()[0])
	p.store(dst, x)
}

func (p *fftPanel[T]) toSignal(dst, src lineSet[T], scale, edge T) {
	x := p.load(src)
	z := p.nextBuffer()
	p.sumAndDifference(z.planes[0], z.planes[1], x.planes[0], x.from(p.n).planes[0], edge)
	p.mirror(z, x, p.mirrorFactors()[1])
	z.planes = z.planes.exchanged()

	// The last pass can interleave the parts, in the buffer that is its own.
	signal := p.buffers[len(p.passes)%2]
	want := paired(signal, p.lines)
	want.planes = want.planes.exchanged()
	if got := p.transform(want, z, scale); got.step != want.step {
		signal = p.nextBuffer().planes[0]
		for part, plane := range paired(signal, p.lines).planes.exchanged() {
			p.CopyMatrix(plane, got.planes[part], p.lines, p.n, want.step, got.step)
		}
	}
	p.store(dst, points[T]{planes[T]{signal}, p.lines})
}

// paired reads the even points of real lines as real parts, and the odd ones as imaginary parts.
func paired[T kernel.Float](signal []T, step int) points[T] {
	return points[T]{planes[T]{signal, signal[step:]}, 2 * step}
}

// sumAndDifference is the formula for the frequencies 0 and n, which are real and share Z[0].
func (p *fftPanel[T]) sumAndDifference(sum, difference, a, b []T, weight T) {
	sum, difference = sum[:p.lines], difference[:p.lines]
	p.Add(sum, a, b)
	p.AddScaled(difference, a, b, -1)
	if weight != 1 {
		p.ScaleShift(sum, sum, weight, 0)
		p.ScaleShift(difference, difference, weight, 0)
	}
}

// mirror is the formula for all the other frequencies.
func (p *fftPanel[T]) mirror(y, x points[T], factors []T) {
	y, x = y.from(1), x.from(1)
	p.Butterflies.Mirrored(
		y.planes[0], y.planes[1], x.planes[0], x.planes[1], factors,
		p.lines, p.n/2, y.step, x.step, order.MirrorTerms, (p.n-2)*y.step, (p.n-2)*x.step)
}
