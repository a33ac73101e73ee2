package kernel

import "math"

// ln 2 in two parts. The first has few enough bits that multiplying it by an
// exponent is exact.
const (
	ln2High32 = 355.0 / 512
	ln2High64 = 2977044471.0 / (1 << 32)
)

func ln2[T Float]() (high, low T) {
	if is32[T]() {
		return ln2High32, math.Ln2 - ln2High32
	}
	return ln2High64, math.Ln2 - ln2High64
}

// expRange bounds the argument of exp. Below it the result is zero: a number that
// close to the subnormals would slow every later product a hundredfold.
func expRange[T Float]() (lo, hi T) {
	if is32[T]() {
		return -86.5, 89
	}
	return -707.5, 710
}

var inverseFactorial = func() (f [14]float64) {
	product := 1.0
	for i := 1; i < len(f); i++ {
		product *= float64(i)
		f[i] = 1 / product
	}
	return f
}()

// expParts splits eˣ into 2·half·(1+p), where half is a power of two and p is the
// Taylor series of eʳ-1 for the remainder |r| ≤ ln 2 / 2.
func expParts[T Float](x T) (p, half T) {
	// Adding rounder leaves round(x/ln 2) - 1, biased, in the lowest bits.
	degree, rounder := 13, T(3<<51+1022)
	if is32[T]() {
		degree, rounder = 7, 3<<22+126
	}
	high, low := ln2[T]()
	t := fma(x, math.Log2E, rounder)
	n := t - rounder
	r := fma(n, -low, fma(n, -high, x))
	q := T(inverseFactorial[degree])
	for i := degree - 1; i >= 2; i-- {
		q = fma(q, r, T(inverseFactorial[i]))
	}
	p = fma(T(q*r), r, r)
	if is32[T]() {
		return p, T(math.Float32frombits(math.Float32bits(float32(t)) << 23))
	}
	return p, T(math.Float64frombits(math.Float64bits(float64(t)) << 52))
}

func expOf[T Float](x T) T {
	lo, hi := expRange[T]()
	if x < lo {
		return 0
	}
	p, half := expParts(min(x, hi))
	y := fma(p, half, half)
	return y + y
}

func exp[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = expOf(x[i])
	}
}

func sigmoid[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = 1 / (1 + expOf(-x[i]))
	}
}

// tanh is e/(e+2) for e = exp(2|x|) - 1, which keeps its precision near zero.
func tanh[T Float](dst, x []T) {
	for i := range dst {
		a := T(math.Abs(float64(x[i])))
		p, half := expParts(min(a+a, 40))
		scale := half + half
		e := fma(p, scale, scale-1)
		dst[i] = T(math.Copysign(float64(e/(e+2)), float64(x[i])))
	}
}

// log writes x as m·2ᵉ with m in [√½, √2), and sums the series of 2·atanh((m-1)/(m+1)).
func log[T Float](dst, x []T) {
	terms := 10
	if is32[T]() {
		terms = 4
	}
	high, low := ln2[T]()
	for i := range dst {
		if v := float64(x[i]); !(v > 0) || math.IsInf(v, 1) {
			dst[i] = T(math.Log(v))
			continue
		}
		fraction, e := math.Frexp(float64(x[i]))
		m := T(fraction)
		if m < math.Sqrt2/2 {
			m, e = m+m, e-1
		}
		s := (m - 1) / (m + 1)
		z := T(s * s)
		q := T(2 / float64(2*terms+1))
		for k := terms - 1; k >= 1; k-- {
			q = fma(q, z, T(2/float64(2*k+1)))
		}
		dst[i] = fma(T(e), high, fma(T(e), low, fma(T(s*z), q, s+s)))
	}
}

// normal returns the standard normal distribution function and exp(-x²/2). In
// float32 it is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
func normal[T Float](x T) (cdf, bell T) {
	bell = expOf(T(T(x*x) * -0.5))
	if !is32[T]() {
		return T(math.Erfc(-float64(x)/math.Sqrt2) / 2), bell
	}
	t := 1 / fma(T(math.Abs(float64(x))), 0.3275911/math.Sqrt2, 1)
	q := T(1.061405429 / 2)
	for _, c := range [...]T{-1.453152027 / 2, 1.421413741 / 2, -0.284496736 / 2, 0.254829592 / 2} {
		q = fma(q, t, c)
	}
	tail := T(T(q*t) * bell)
	return choose(x < 0, tail, 1-tail), bell
}

func gelu[T Float](dst, x []T) {
	for i := range dst {
		cdf, _ := normal(x[i])
		dst[i] = x[i] * cdf
	}
}

func geluGrad[T Float](dst, g, x []T) {
	for i := range dst {
		cdf, bell := normal(x[i])
		dst[i] = g[i] * fma(T(x[i]*(1/(math.Sqrt2*math.SqrtPi))), bell, cdf)
	}
}
