package formula

import "math"

// A Butterfly takes a few points of a Fourier transform to as many others, with factors from a table.
type Butterfly func(x []Phasor, factor func(int) Value) []Phasor

// ButterflyRadices are the numbers of points that the back ends have Twiddled and Scaled for.
var ButterflyRadices = []int{2, 3, 4, 5, 8}

// Twiddled is the transform of x, with output k times the complex factor at 2k-2 and 2k-1.
func Twiddled(x []Phasor, factor func(int) Value) []Phasor {
	y := dft(x)
	for k := 1; k < len(y); k++ {
		y[k] = y[k].mul(Phasor{factor(2*k - 2), factor(2*k - 1)})
	}
	return y
}

// Scaled is the transform of x, times factor 0.
func Scaled(x []Phasor, factor func(int) Value) []Phasor {
	y := dft(x)
	for k := range y {
		y[k] = y[k].scale(factor(0))
	}
	return y
}

// Mirrored takes a frequency and its mirror image from the transform of a real line's pairs to its own, or back.
func Mirrored(x []Phasor, factor func(int) Value) []Phasor {
	even := Phasor{x[0].Re.Add(x[1].Re), x[0].Im.Sub(x[1].Im)}.scale(factor(2))
	odd := Phasor{x[0].Re.Sub(x[1].Re), x[0].Im.Add(x[1].Im)}.mul(Phasor{factor(0), factor(1)})
	return []Phasor{even.add(odd), {even.Re.Sub(odd.Re), odd.Im.Sub(even.Im)}}
}

// A Phasor is a complex number.
type Phasor struct{ Re, Im Value }

func (z Phasor) add(w Phasor) Phasor  { return Phasor{z.Re.Add(w.Re), z.Im.Add(w.Im)} }
func (z Phasor) sub(w Phasor) Phasor  { return Phasor{z.Re.Sub(w.Re), z.Im.Sub(w.Im)} }
func (z Phasor) scale(c Value) Phasor { return Phasor{z.Re.Mul(c), z.Im.Mul(c)} }

// turned returns z - i·w and z + i·w.
func (z Phasor) turned(w Phasor) (minus, plus Phasor) {
	return Phasor{z.Re.Add(w.Im), z.Im.Sub(w.Re)}, Phasor{z.Re.Sub(w.Im), z.Im.Add(w.Re)}
}

func (z Phasor) mul(w Phasor) Phasor {
	return Phasor{z.Re.Mul(w.Re).Sub(z.Im.Mul(w.Im)), z.Re.MulAdd(w.Im, z.Im.Mul(w.Re))}
}

func (z Phasor) times(c float64) Phasor { return Phasor{z.Re.Times(c), z.Im.Times(c)} }

// addTimes returns z + c·w.
func (z Phasor) addTimes(w Phasor, c float64) Phasor {
	factor := Const(c)
	return Phasor{w.Re.MulAdd(factor, z.Re), w.Im.MulAdd(factor, z.Im)}
}

// dft is the transform of 2, 4, 8 or an odd number of points.
func dft(x []Phasor) []Phasor {
	n := len(x)
	switch {
	case n == 1:
		return x
	case n%2 == 1:
		return oddDFT(x)
	}
	var evens, odds []Phasor
	for j := 0; j < n; j += 2 {
		evens, odds = append(evens, x[j]), append(odds, x[j+1])
	}
	evens, odds = dft(evens), dft(odds)

	y := make([]Phasor, n)
	for k, even := range evens {
		odd, opposite := odds[k], k+n/2
		switch eighths := 8 * k / n; eighths {
		case 0:
			y[k], y[opposite] = even.add(odd), even.sub(odd)
		case 2:
			y[k], y[opposite] = even.turned(odd)
		case 1: // the twiddle is (1 - i)/√2
			odd, _ = odd.turned(odd)
			y[k], y[opposite] = even.addTimes(odd, math.Sqrt2/2), even.addTimes(odd, -math.Sqrt2/2)
		case 3: // the twiddle is -(1 + i)/√2
			_, odd = odd.turned(odd)
			y[k], y[opposite] = even.addTimes(odd, -math.Sqrt2/2), even.addTimes(odd, math.Sqrt2/2)
		}
	}
	return y
}

// oddDFT pairs each point with its mirror image, whose factors are the conjugates of its own.
func oddDFT(x []Phasor) []Phasor {
	n := len(x)
	y := make([]Phasor, n)
	y[0] = x[0]
	for k := 1; k <= n/2; k++ {
		y[0] = y[0].add(x[k].add(x[n-k]))
		cosines := x[0]
		var sines Phasor
		for j := 1; j <= n/2; j++ {
			sin, cos := math.Sincos(2 * math.Pi * float64(j*k%n) / float64(n))
			cosines = cosines.addTimes(x[j].add(x[n-j]), cos)
			if j == 1 {
				sines = x[j].sub(x[n-j]).times(sin)
			} else {
				sines = sines.addTimes(x[j].sub(x[n-j]), sin)
			}
		}
		y[k], y[n-k] = cosines.turned(sines)
	}
	return y
}
