package kernel

import "math"

// The positions of the coefficients of one Adam update.
const (
	AdamL2      = iota // weight decay that joins the gradient
	AdamShrink         // 1 - rate·decay, for decay that is applied to the weight
	AdamRest1          // 1 - β₁
	AdamBeta2          // β₂
	AdamRest2          // 1 - β₂
	AdamUnbias2        // 1 / √(1 - β₂ᵗ)
	AdamEps
	AdamStep // -rate / (1 - β₁ᵗ)
	AdamTerms
)

func adam[T Float](p, g, m, v []T, c *[AdamTerms]T) { amsGrad(p, g, m, v, nil, c) }

func amsGrad[T Float](p, g, m, v, peak []T, c *[AdamTerms]T) {
	for i := range p {
		grad := fma(p[i], c[AdamL2], g[i])
		m[i] = flush(fma(grad-m[i], c[AdamRest1], m[i]))
		v[i] = flush(fma(T(grad*c[AdamRest2]), grad, T(v[i]*c[AdamBeta2])))
		second := v[i]
		if peak != nil {
			second = choose(peak[i] > second, peak[i], second)
			peak[i] = second
		}
		root := T(math.Sqrt(float64(second)))
		p[i] = fma(m[i]/fma(root, c[AdamUnbias2], c[AdamEps]), c[AdamStep], T(p[i]*c[AdamShrink]))
	}
}

func flushAll[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = flush(x[i])
	}
}

// flush zeroes a subnormal. The moments of a unit that has died decay into that
// range and stay there, where arithmetic is a hundred times slower.
func flush[T Float](x T) T {
	smallest := 0x1p-1022
	if is32[T]() {
		smallest = 0x1p-126
	}
	return choose(math.Abs(float64(x)) < smallest, 0, x)
}
