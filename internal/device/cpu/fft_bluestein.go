package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
)

// A bluestein transforms lines of any length n. Since 2jk = j² + k² - (k-j)², with the chirp c[j] = exp(πi·j²/n),
//
//	X[k] = conj(c[k]) · Σⱼ x[j]·conj(c[j]) · c[k-j].
//
// That sum is a convolution, and two transforms of a longer length with small factors compute it.
type bluestein[T kernel.Float] struct {
	n, padded int
	inner     fftPlan[T]
	chirp     planes[T]
	// filter is the conjugate of the padded chirp's spectrum, over the padded length.
	filter planes[T]
}

func newBluestein[T kernel.Float](n int) *bluestein[T] {
	padded := device.BluesteinLength(n)
	b := &bluestein[T]{n, padded, fftPlanOf[T](padded), newPlanes[T](n), newPlanes[T](padded)}

	// The filter is made in float64, so that for float32 it is rounded only once.
	wide := newPlanes[float64](padded)
	for j := range n {
		cos, sin := order.RootOfUnity(int64(j)*int64(j), 2*int64(n))
		b.chirp[0][j], b.chirp[1][j] = T(cos), T(sin)
		mirrored := (padded - j) % padded
		wide[0][j], wide[1][j] = cos, sin
		wide[0][mirrored], wide[1][mirrored] = cos, sin
	}
	fftPlanOf[float64](padded).Rows(wide, wide, 1, 1/float64(padded))
	for k := range padded {
		b.filter[0][k], b.filter[1][k] = T(wide[0][k]), T(-wide[1][k])
	}
	return b
}

func (b *bluestein[T]) Rows(dst, src planes[T], count int, scale T) {
	atOnce := ceilDiv(grain, b.padded)
	if b.padded <= device.LongestPanelLine {
		atOnce = panelWidth(kernel.For[T]())
	}
	inPieces(count, atOnce, func(first, count int) {
		b.convolve(dst.slice(first*b.n, count*b.n), src.slice(first*b.n, count*b.n), count, scale)
	})
}

func (b *bluestein[T]) convolve(dst, src planes[T], count int, scale T) {
	n, padded := b.n, b.padded
	size := 2 * count * padded
	buffers := borrow[T](2*size + n)
	defer giveBack(buffers)
	signal, product := halves(buffers[:size]), halves(buffers[size:2*size])
	absent := buffers[2*size:] // zeros to read, and later a place to write what is not wanted

	clear(absent)
	for i := range count {
		signal.slice(i*padded, n).setProduct(src.slice(i*n, n).orElse(absent), b.chirp)
		for _, tail := range signal.slice(i*padded+n, padded-n) {
			clear(tail)
		}
	}
	b.inner.Rows(signal, signal, count, 1)
	for i := range count {
		product.slice(i*padded, padded).setProduct(signal.slice(i*padded, padded), b.filter)
	}
	b.inner.Rows(product.exchanged(), product.exchanged(), count, scale)
	for i := range count {
		dst.slice(i*n, n).orElse(absent).setProduct(product.slice(i*padded, n), b.chirp)
	}
}

// orElse puts another plane in the place of one that is nil.
func (p planes[T]) orElse(other []T) planes[T] {
	for part := range p {
		if p[part] == nil {
			p[part] = other
		}
	}
	return p
}
