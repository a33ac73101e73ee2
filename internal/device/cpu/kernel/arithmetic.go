package kernel

import "math"

func abs[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Abs(float64(x[i])))
	}
}

func sqrt[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Sqrt(float64(x[i])))
	}
}

func add[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = x[i] + y[i]
	}
}

func sub[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = x[i] - y[i]
	}
}

func mul[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = x[i] * y[i]
	}
}

func div[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = x[i] / y[i]
	}
}

func isNaN[T Float](x T) bool { return math.IsNaN(float64(x)) }

func choose[T Float](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// maximum and minimum give NaN if either side is NaN, and y for a tie.
func maximum[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = choose(x[i] > y[i] || isNaN(x[i]), x[i], y[i])
	}
}

func minimum[T Float](dst, x, y []T) {
	for i := range dst {
		dst[i] = choose(x[i] < y[i] || isNaN(x[i]), x[i], y[i])
	}
}

// gate is ReLU when both inputs are x, and its gradient when the first is g.
func gate[T Float](dst, g, x []T) {
	for i := range dst {
		dst[i] = choose(x[i] <= 0, 0, g[i])
	}
}

func leaky[T Float](dst, g, x, slope []T) {
	for i := range dst {
		dst[i] = choose(x[i] > 0, g[i], g[i]*slope[i])
	}
}

func between[T Float](dst, g, x, lo, hi []T) {
	for i := range dst {
		dst[i] = choose(lo[i] <= x[i] && x[i] <= hi[i], g[i], 0)
	}
}

func drop[T Float](dst, x, u, p, scale []T) {
	for i := range dst {
		dst[i] = choose(p[i] <= u[i], x[i]*scale[i], 0)
	}
}

func tanhGrad[T Float](dst, g, y []T) {
	for i := range dst {
		dst[i] = g[i] * (1 - T(y[i]*y[i]))
	}
}

func sigmoidGrad[T Float](dst, g, y []T) {
	for i := range dst {
		dst[i] = g[i] * (y[i] * (1 - y[i]))
	}
}

func mulAdd[T Float](dst, x, y, z []T) {
	for i := range dst {
		dst[i] = fma(x[i], y[i], z[i])
	}
}

func scaleShift[T Float](dst, x []T, scale, shift T) {
	for i := range dst {
		dst[i] = fma(x[i], scale, shift)
	}
}

// addScaled computes x + scale·y.
func addScaled[T Float](dst, x, y []T, scale T) {
	for i := range dst {
		dst[i] = fma(y[i], scale, x[i])
	}
}
