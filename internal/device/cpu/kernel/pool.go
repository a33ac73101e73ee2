package kernel

// The pooling routines each apply one tap of a window to a run of pixels: rows
// pixels of n channels, with a step of its own between the pixels of each slice.

// poolMax keeps the first maximum, or the last NaN, and notes its tap in where.
func poolMax[T Float](best, where, x []T, tap T, n, rows, bestStep, whereStep, xStep int) {
	for r := range rows {
		b, w := best[r*bestStep:][:n], where[r*whereStep:][:n]
		for i, v := range x[r*xStep:][:n] {
			if v > b[i] || isNaN(v) {
				b[i], w[i] = v, tap
			}
		}
	}
}

// poolRoute adds the gradient of each maximum that came from this tap.
func poolRoute[T Float](dx, where, g []T, tap T, n, rows, dxStep, whereStep, gStep int) {
	for r := range rows {
		d, w := dx[r*dxStep:][:n], where[r*whereStep:][:n]
		for i, v := range g[r*gStep:][:n] {
			d[i] += choose(w[i] == tap, v, 0)
		}
	}
}

func poolAdd[T Float](dst, x []T, scale T, n, rows, dstStep, xStep int) {
	for r := range rows {
		d := dst[r*dstStep:][:n]
		addScaled(d, d, x[r*xStep:], scale)
	}
}
