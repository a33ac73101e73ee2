package kernel

// These work on rows of n elements, with a step of its own between the rows of each slice. A step of
// zero repeats one row, so that they can combine the rows of a matrix or apply one row to all of them.

// maxRows ignores a NaN in x.
func maxRows[T Float](best, x []T, n, rows, bestStep, xStep int) {
	for r := range rows {
		b := best[r*bestStep:][:n]
		for i, v := range x[r*xStep:][:n] {
			b[i] = choose(v > b[i], v, b[i])
		}
	}
}

func mulRows[T Float](dst, x []T, n, rows, dstStep, xStep int) {
	for r := range rows {
		d := dst[r*dstStep:][:n]
		mul(d, d, x[r*xStep:])
	}
}

func mulAddRows[T Float](dst, x, y []T, n, rows, dstStep, xStep, yStep int) {
	for r := range rows {
		d := dst[r*dstStep:][:n]
		mulAdd(d, x[r*xStep:], y[r*yStep:], d)
	}
}

// expRows replaces x with exp((x - peak)·scale), and adds that to sum.
func expRows[T Float](x, peak, sum []T, scale T, n, rows, xStep, peakStep, sumStep int) {
	for r := range rows {
		for i := range n {
			e := expOf(T((x[r*xStep+i] - peak[r*peakStep+i]) * scale))
			x[r*xStep+i] = e
			sum[r*sumStep+i] += e
		}
	}
}

func softmaxGradRows[T Float](g, y, mean []T, scale T, n, rows, gStep, yStep, meanStep int) {
	for r := range rows {
		for i := range n {
			g[r*gStep+i] = T((g[r*gStep+i]-mean[r*meanStep+i])*y[r*yStep+i]) * scale
		}
	}
}
