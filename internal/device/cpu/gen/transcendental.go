package main

import "math"

// The methods and their reasons are in the twins, kernel/transcendental.go.

func (t formula) mantissaBits() int      { return pick(t, 23, 52) }
func (t formula) smallestNormal() vector { return t.bits(1 << t.mantissaBits()) }

func (t formula) ln2() (high, low float64) {
	const high32, high64 = 355.0 / 512, 2977044471.0 / (1 << 32)
	return pick(t, high32, high64), pick(t, math.Ln2-high32, math.Ln2-high64)
}

func (t formula) expParts(x vector) (p, half vector) {
	rounder := t.constant(pick[float64](t, 3<<22+126, 3<<51+1022))
	high, low := t.ln2()
	rounded := t.fma(x, t.constant(math.Log2E), rounder)
	n := t.sub(rounded, rounder)
	r := t.fma(n, t.constant(-low), t.fma(n, t.constant(-high), x))
	var series []float64
	for i, factorial := 2, 1.0; i <= pick(t, 7, 13); i++ {
		factorial *= float64(i)
		series = append([]float64{1 / factorial}, series...)
	}
	return t.fma(t.mul(t.horner(r, series...), r), r, r), t.shiftLeft(rounded, t.mantissaBits())
}

func (t formula) exp(x vector) vector {
	lo, hi := t.constant(pick(t, -86.5, -707.5)), t.constant(pick(t, 89.0, 710))
	inRange := t.compare(x, notLess, lo)
	p, half := t.expParts(t.min(hi, t.max(lo, x)))
	y := t.fma(p, half, half)
	return t.keep(inRange, t.add(y, y))
}

func (t formula) sigmoid(x vector) vector {
	e := t.exp(t.xor(x, t.signBit()))
	one := t.constant(1)
	return t.div(one, t.add(one, e))
}

func (t formula) tanh(x vector) vector {
	a := t.abs(x)
	p, half := t.expParts(t.min(t.constant(40), t.add(a, a)))
	scale := t.add(half, half)
	e := t.fma(p, scale, t.sub(scale, t.constant(1)))
	return t.or(t.div(e, t.add(e, t.constant(2))), t.and(x, t.signBit()))
}

func (t formula) log(x vector) vector {
	const lift = 64 // brings every subnormal into the normal range
	subnormal := t.compare(x, less, t.smallestNormal())
	lifted := t.choose(subnormal, t.mul(x, t.constant(1<<lift)), x)

	// Adding 1 - √½ to the bits carries into the exponent just where m would pass √2.
	rootHalf, whole := t.pattern(math.Sqrt2/2), math.Ldexp(1, t.mantissaBits())
	shifted := t.addBits(lifted, t.bits(t.pattern(1)-rootHalf))
	m := t.addBits(t.and(shifted, t.bits(1<<t.mantissaBits()-1)), t.bits(rootHalf))
	e := t.or(t.shiftRight(shifted, t.mantissaBits()), t.constant(whole))
	e = t.sub(t.sub(e, t.constant(whole+pick(t, 127.0, 1023))), t.keep(subnormal, t.constant(lift)))

	s := t.div(t.sub(m, t.constant(1)), t.add(m, t.constant(1)))
	z := t.mul(s, s)
	var series []float64
	for k := pick(t, 4, 10); k >= 1; k-- {
		series = append(series, 2/float64(2*k+1))
	}
	high, low := t.ln2()
	y := t.fma(e, t.constant(high), t.fma(e, t.constant(low), t.fma(t.mul(s, z), t.horner(z, series...), t.add(s, s))))

	y = t.choose(t.compare(x, notLess, t.constant(math.Inf(1))), x, y)
	y = t.choose(t.compare(x, equal, t.zero()), t.constant(math.Inf(-1)), y)
	return t.choose(t.compare(x, less, t.zero()), t.constant(math.NaN()), y)
}

func (t formula) normal(x vector) (cdf, bell vector) {
	bell = t.exp(t.mul(t.mul(x, x), t.constant(-0.5)))
	one := t.constant(1)
	u := t.div(one, t.fma(t.abs(x), t.constant(0.3275911/math.Sqrt2), one))
	q := t.horner(u, 1.061405429/2, -1.453152027/2, 1.421413741/2, -0.284496736/2, 0.254829592/2)
	tail := t.mul(t.mul(q, u), bell)
	return t.choose(t.compare(x, less, t.zero()), tail, t.sub(one, tail)), bell
}

func (t formula) gelu(x vector) vector {
	cdf, _ := t.normal(x)
	return t.mul(x, cdf)
}

func (t formula) geluGrad(g, x vector) vector {
	cdf, bell := t.normal(x)
	return t.mul(g, t.fma(t.mul(x, t.constant(1/(math.Sqrt2*math.SqrtPi))), bell, cdf))
}
