package order

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/exactmath"
)

// A FourierPass is one of Stockham's algorithm, which cpu/fft_stockham.go describes.
type FourierPass struct {
	Radix, Groups int
	// ByMatrices is set for a radix that has no butterfly.
	ByMatrices bool
}

// FourierPasses are those of a length that has device.Radices.
func FourierPasses(n int) (passes []FourierPass) {
	butterflies, rest := butterflyRadices(n)
	groups := n
	for _, radix := range butterflies {
		groups /= radix
		passes = append(passes, FourierPass{Radix: radix, Groups: groups})
	}
	if rest > 1 || n == 1 {
		for _, radix := range device.Radices(rest) {
			groups /= radix
			passes = append(passes, FourierPass{Radix: radix, Groups: groups, ByMatrices: true})
		}
	}
	return passes
}

// butterflyRadices takes the factors 2, 3 and 5 out of n, in as few passes as it can.
func butterflyRadices(n int) (radices []int, rest int) {
	for _, radix := range []int{8, 4, 2, 5, 3} {
		for n%radix == 0 {
			if radix == 8 && n%32 == 16 { // two fours are less work than an eight and a two
				break
			}
			radices = append(radices, radix)
			n /= radix
		}
	}
	return radices, n
}

// PassFactors has, for each group, the twiddles of its outputs but the first, or else a real matrix of 2r by 2r that
// takes the real parts and the imaginary ones of its inputs to those of its outputs.
func PassFactors[T float32 | float64](pass FourierPass) []T {
	radix, groups := pass.Radix, pass.Groups
	if !pass.ByMatrices {
		twiddles := make([]T, 0, groups*2*(radix-1))
		for g := range groups {
			for k := 1; k < radix; k++ {
				cos, sin := RootOfUnity(int64(k*g), int64(radix*groups))
				twiddles = append(twiddles, T(cos), T(-sin))
			}
		}
		return twiddles
	}
	side := 2 * radix
	matrices := make([]T, groups*side*side)
	for g := range groups {
		for k := range radix {
			re, im := matrices[(g*side+k)*side:], matrices[(g*side+radix+k)*side:]
			for j := range radix {
				cos, sin := RootOfUnity(int64(k*(j*groups+g)), int64(radix*groups))
				re[j], re[radix+j] = T(cos), T(sin)
				im[j], im[radix+j] = T(-sin), T(cos)
			}
		}
	}
	return matrices
}

// FourStepHeight is the number of rows of the matrix as which a line longer than device.LongestPanelLine is read.
func FourStepHeight(n int) int {
	height := 1
	for divisor := 2; divisor <= device.LongestPanelLine && divisor <= n/divisor; divisor++ {
		if n%divisor == 0 {
			height = divisor
		}
	}
	return height
}

// MirrorTerms is the length of a row of the factors of kernel.Butterflies.Mirrored.
const MirrorTerms = 3

// MirrorFactors are for real lines, forward and inverse. Each has a row for each k from 1 to a quarter of the length.
func MirrorFactors[T float32 | float64](length int) (factors [2][]T) {
	for k := 1; k <= length/4; k++ {
		cos, sin := RootOfUnity(int64(k), int64(length))
		factors[0] = append(factors[0], T(-sin/2), T(-cos/2), 0.5)
		factors[1] = append(factors[1], T(-sin/2), T(cos/2), 0.5)
	}
	return factors
}

// RootOfUnity returns the parts of exp(2πi·power/n). The angle is reduced in integers to an eighth of a turn, so the
// error does not grow with it, and quarter turns are exact.
func RootOfUnity(power, n int64) (cos, sin float64) {
	power %= n
	quarters := (8*power + n) / (2 * n)
	angle := math.Pi / 2 * float64(4*power-quarters*n) / float64(n)
	cos, sin = exactmath.Cos(angle), exactmath.Sin(angle)
	for range quarters {
		cos, sin = -sin, cos
	}
	return cos, sin
}
