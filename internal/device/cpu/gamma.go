package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
)

// gammaShift takes any positive x to where the asymptotic series reach float64's precision.
const gammaShift = 10

// The series in 1/z², highest power first: of z·(log Γ(z) - Stirling's formula), and of z²·(ψ(z) - log z + 1/2z).
var (
	lgammaSeries  = []float64{-691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12}
	digammaSeries = []float64{691. / 32760, -1. / 132, 1. / 240, -1. / 252, 1. / 120, -1. / 12}
)

// gamma computes Lgamma or Digamma with vectors, in float64 since its terms cancel. It mends the rare
// arguments that are not positive, or are huge, one by one.
func gamma[T kernel.Float](fn device.Func, dst, x []T) {
	k, n := kernel.For[float64](), len(x)
	room := borrow[float64](6 * n)
	defer giveBack(room)
	v, z, r, sum, product, term := room[:n], room[n:2*n], room[2*n:3*n], room[3*n:4*n], room[4*n:5*n], room[5*n:]
	convert(v, 1, x, 1, n)
	k.ScaleShift(z, v, 1, gammaShift)
	fill(r, 1)
	k.Div(r, r, z)
	k.Mul(term, r, r)
	series := lgammaSeries
	if fn == device.Digamma {
		series = digammaSeries
	}
	fill(sum, series[0])
	for _, coefficient := range series[1:] {
		k.Mul(sum, sum, term)
		k.ScaleShift(sum, sum, 1, coefficient)
	}
	k.Mul(sum, sum, r)
	if fn == device.Digamma {
		k.ScaleShift(sum, sum, 1, -0.5)
		k.Log(z, z)
		k.MulAdd(sum, sum, r, z)
		clear(z)
	} else {
		k.Log(r, z)
		k.ScaleShift(term, z, 1, -0.5)
		k.MulAdd(sum, term, r, sum)
		k.Sub(sum, sum, z)
		k.ScaleShift(sum, sum, 1, 0.5*math.Log(2*math.Pi))
	}
	// The shift is undone by x(x+1)…(x+9): its logarithm, or else its derivative, in z, over itself.
	fill(product, 1)
	for i := range gammaShift {
		if k.ScaleShift(term, v, 1, float64(i)); fn == device.Digamma {
			k.MulAdd(z, z, term, product)
		}
		k.Mul(product, product, term)
	}
	if fn == device.Digamma {
		k.Div(term, z, product)
	} else {
		k.Log(term, product)
	}
	k.Sub(sum, sum, term)
	for i, x := range v {
		if !(x > 0 && x < 1e30) {
			sum[i] = rareGamma(fn, x)
		}
	}
	convert(dst, 1, sum, 1, n)
}

func rareGamma(fn device.Func, x float64) float64 {
	switch {
	case fn == device.Lgamma && math.IsInf(x, 0):
		return math.Inf(1)
	case fn == device.Lgamma:
		y, _ := math.Lgamma(x)
		return y
	case x < 0:
		mirrored := []float64{1 - x}
		gamma(fn, mirrored, mirrored)
		return mirrored[0] - math.Pi/math.Tan(math.Pi*(x-math.Round(x)))
	}
	return math.Log(x)
}
