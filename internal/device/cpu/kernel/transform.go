package kernel

// The three transforms, along one axis, of Winograd's F(2, 3), as in Lavin and Gray, "Fast algorithms for
// convolutional neural networks" (2016), with the sign of the last term changed. Their rows are as in rows.go.

func winogradInput[T Float](a, b, c, d, w, x, y, z []T, n, rows, aStep, bStep, cStep, dStep, wStep, xStep, yStep, zStep int) {
	for r := range rows {
		w, x, y, z := w[r*wStep:], x[r*xStep:], y[r*yStep:], z[r*zStep:]
		sub(a[r*aStep:][:n], w, y)
		add(b[r*bStep:][:n], x, y)
		sub(c[r*cStep:][:n], y, x)
		sub(d[r*dStep:][:n], z, x)
	}
}

func winogradOutput[T Float](a, b, w, x, y, z []T, n, rows, aStep, bStep, wStep, xStep, yStep, zStep int) {
	for r := range rows {
		for i := range n {
			x, y := x[r*xStep+i], y[r*yStep+i]
			a[r*aStep+i], b[r*bStep+i] = x+y+w[r*wStep+i], x-y+z[r*zStep+i]
		}
	}
}

// winogradGradient is the transpose of winogradOutput.
func winogradGradient[T Float](a, b, c, d, x, y []T, n, rows, aStep, bStep, cStep, dStep, xStep, yStep int) {
	for r := range rows {
		for i := range n {
			x, y := x[r*xStep+i], y[r*yStep+i]
			a[r*aStep+i], b[r*bStep+i], c[r*cStep+i], d[r*dStep+i] = x, x+y, x-y, y
		}
	}
}

// correlate adds the complex x times the conjugate of w.
func correlate[T Float](re, im, xRe, xIm, wRe, wIm []T) {
	for i := range re {
		re[i] = fma(xIm[i], wIm[i], fma(xRe[i], wRe[i], re[i]))
		im[i] = fma(-xRe[i], wIm[i], fma(xIm[i], wRe[i], im[i]))
	}
}
