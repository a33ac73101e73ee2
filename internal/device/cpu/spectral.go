package cpu

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// fourierSize chooses the transform that should be fastest, if one beats the direct way. The costs are cycles on a
// nominal processor, since the choice must depend on shape alone. A transform spreads rounding error and NaN over
// its square, so filters under 15×15 never use one.
func (c correlation) fourierSize() (best [2]int, ok bool) {
	const fewestTaps, largestSpectra = 15 * 15, 16 << 20
	groups, out, in, h, w := c.sizes()
	least := float64(c.to.Len()/out*h*w*in*ceilDiv(out, 16)) * 0.6
	if in*out == 1 {
		least /= 4
	}
	for _, size := range fourierSizes {
		n := size[0] * size[1]
		if h*w < fewestTaps || n <= max(h, w) || groups*in*out*2*n*n > largestSpectra {
			continue
		}
		pairs := c.to.Shape[0] * ceilDiv(ceilDiv(c.to.Shape[2], n-h+1)*ceilDiv(c.to.Shape[3], n-w+1), 2)
		transforms, products := float64(pairs*(in+out)+in*out), float64(pairs*in*out)
		if cost := float64(groups*n*n) * (transforms*(float64(size[0]+size[1])/3+2) + products/2); cost < least {
			best, least, ok = size, cost, true
		}
	}
	return best, ok
}

// noneNegative is false for NaN too.
func noneNegative[T kernel.Float](values []T) bool {
	var least [1]T
	folder[T]{fn: device.Minimum, apply: applyFloat[T]}.fold(least[:], values, 1, len(values), 1)
	return least[0] >= 0
}

// spectral cuts each plane into overlapping squares, and multiplies their spectra by the filters'. A real
// filter keeps the real and imaginary parts apart, so each transform carries two squares.
func spectral[T kernel.Float](c correlation, size [2]int) {
	f, k := fourierOf[T](size), kernel.For[T]()
	x, filter, bias, y := input[T](c.from), input[T](c.filter), input[T](c.bias), output[T](c.to)
	defer x.close()
	defer filter.close()
	defer bias.close()
	defer y.close()
	groups, out, in, h, w := c.sizes()
	n, plane := f.n, f.n*f.n

	spectra := borrow[T](groups * out * in * 2 * plane)
	defer giveBack(spectra)
	parallel.For(groups*out*in, func(i int) {
		square, taps := borrow[T](2*plane), slices.Clone(filter.data[i*h*w:][:h*w])
		if k.ScaleShift(taps, taps, 1/T(plane), 0); c.flipped {
			slices.Reverse(taps)
		}
		clear(square)
		k.CopyMatrix(square, taps, w, h, n, w)
		f.transform(k, spectra[i*2*plane:], square)
		giveBack(square)
	})
	// A blurred square must be safe to take the root of, whatever the rounding.
	clamp := noneNegative(filter.data) && noneNegative(x.data)

	xHeight, xWidth, height, width := c.from.Shape[2], c.from.Shape[3], c.to.Shape[2], c.to.Shape[3]
	across := ceilDiv(width, n-w+1)
	squares := ceilDiv(height, n-h+1) * across
	pairs := ceilDiv(squares, 2)
	parallel.For(c.to.Shape[0]*groups*pairs, func(task int) {
		room := borrow[T]((in + 2) * 2 * plane)
		defer giveBack(room)
		a, b, inputs, image, group := room[:2*plane], room[2*plane:4*plane], room[4*plane:], task/pairs, task/pairs%groups
		each := func(visit func(half, top, left int)) {
			for square := task % pairs * 2; square < min(squares, task%pairs*2+2); square++ {
				visit(square%2, square/across*(n-h+1), square%across*(n-w+1))
			}
		}
		for i := range in {
			clear(a)
			each(func(half, top, left int) {
				top, left = top-c.padding[0], left-c.padding[1]
				if rows, cols := (span{max(0, top), min(xHeight, top+n)}), (span{max(0, left), min(xWidth, left+n)}); rows.len() > 0 && cols.len() > 0 {
					k.CopyMatrix(a[half*plane+(rows.first-top)*n+cols.first-left:], x.data[((image*in+i)*xHeight+rows.first)*xWidth+cols.first:], cols.len(), rows.len(), n, xWidth)
				}
			})
			f.transform(k, inputs[i*2*plane:], a)
		}
		for o := range out {
			// Swapping the parts before and after makes the transform its own inverse.
			clear(a)
			for i := range in {
				xs, ws := inputs[i*2*plane:], spectra[((group*out+o)*in+i)*2*plane:]
				k.Correlate(a[plane:], a, xs, xs[plane:], ws, ws[plane:])
			}
			if f.transform(k, b, a); clamp {
				k.Gate(b, b, b)
			}
			if c.bias != nil {
				k.ScaleShift(b, b, 1, bias.data[group*out+o])
			}
			each(func(half, top, left int) {
				k.CopyMatrix(y.data[((image*out+o)*height+top)*width+left:], b[(1-half)*plane:], min(n-w+1, width-left), min(n-h+1, height-top), width, n)
			})
		}
	})
}
