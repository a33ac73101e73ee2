package cuda

// Winograd's method serves exact mode alone. Its terms go through memory, some tiles at a time.

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
)

const winogradTerms, winogradTaps = 16, 9

// A winograd is one such convolution in progress.
type winograd struct {
	*job
	order.Correlation
	dtype   device.DType
	in, out int
	// across counts the tiles of a band.
	across, bands int
}

func (j *job) newWinograd(c order.Correlation) *winograd {
	w := &winograd{job: j, Correlation: c, dtype: c.From.DType.Compute(), across: ceilDiv(c.To.Shape[4], 2)}
	_, w.out, w.in, _, _ = c.Sizes()
	w.bands = c.To.Shape[0] * ceilDiv(c.To.Shape[3], 2) * c.To.Shape[2]
	return w
}

// tilesAtOnce is how many have room for the terms of both sides.
func (w *winograd) tilesAtOnce() int {
	return max(1, scratchElements/(winogradTerms*(w.Depth()*w.in+w.out)))
}

// transform launches a kernel between a volume and the terms [16, tiles, depth·channels] of the tiles from first on.
func (w *winograd) transform(name string, v, terms *device.View, first int) {
	count := terms.Len() / winogradTerms
	launch(w.job, name, w.dtype, gridFor(count), &winogradArgs{
		volume: volumeOf(v), terms: addressOf(terms), padding: triple(w.Padding),
		across: divisorOf(w.across), planes: divisorOf(w.To.Shape[2]), down: divisorOf(ceilDiv(w.To.Shape[3], 2)),
		count: int64(count), firstTile: int64(first),
		depth: int64(terms.Shape[2] / v.Shape[1]), flipped: boolToInt(w.Flipped),
	})
}

func (w *winograd) filterTransform() matrices {
	key := tableKey{"winograd", [2]int{int(boolToInt(w.Flipped))}, w.dtype}
	table := w.table(key, func() []float64 { return order.WinogradFilterTransform[float64](w.Flipped) })
	return lastTwo(reshaped(table, winogradTerms, winogradTaps))
}

func (j *job) winograd(c order.Correlation) {
	w := j.newWinograd(c)
	depth := c.Depth() * w.in
	filter := j.temporary(w.dtype, winogradTerms, depth, w.out)
	taps := j.converted(c.Filter.Permute(0, 4, 5, 3, 2, 1), w.dtype)
	j.multiply(&product{out: matricesOf(filter, 0, 1), a: w.filterTransform(), b: matricesOf(taps, 1, 2)})

	var start matrices
	if c.Bias != nil {
		const biasTerm = 4*1 + 1 // the one that is added to all four outputs
		starts := j.temporary(w.dtype, winogradTerms, w.out)
		j.fill(starts, 0)
		j.copy(narrowed(starts, 0, biasTerm, 1), c.Bias)
		start = matricesOf(starts, 1, 0)
	}
	tiles := w.bands * w.across
	for first := 0; first < tiles; first += w.tilesAtOnce() {
		loans, count := len(j.loans), min(w.tilesAtOnce(), tiles-first)
		inputs := j.temporary(w.dtype, winogradTerms, count, depth)
		products := j.temporary(w.dtype, winogradTerms, count, w.out)
		w.transform("winogradInput", c.From, inputs, first)
		j.multiply(&product{out: lastTwo(products), a: lastTwo(inputs), b: lastTwo(filter), start: start})
		w.transform("winogradOutput", c.To, products, first)
		j.release(loans)
	}
}

func (j *job) winogradWeightGradient(c order.Correlation, dw *device.View) {
	w := j.newWinograd(c)
	depth := c.Depth() * w.in
	s := slicing{parts: c.WinogradSlices(), units: w.bands, unit: w.across}
	sums := j.temporary(w.dtype, s.parts, winogradTerms, depth, w.out)
	atOnce := max(1, w.tilesAtOnce()/(ceilDiv(s.units, s.parts)*s.unit))
	for ; s.first < s.parts; s.first += atOnce {
		s.count = min(atOnce, s.parts-s.first)
		loans, first := len(j.loans), s.start(s.first)
		count := s.start(s.first+s.count) - first
		inputs := j.temporary(w.dtype, winogradTerms, count, depth)
		grads := j.temporary(w.dtype, winogradTerms, count, w.out)
		w.transform("winogradInput", c.From, inputs, first)
		w.transform("winogradGradient", c.To, grads, first)
		parts := narrowed(sums, 0, s.first, s.count)
		p := &product{out: lastTwo(parts), a: lastTwo(inputs).transposed(), b: lastTwo(grads)}
		j.launchProduct(j.tilingOf(p), p, s)
		j.release(loans)
	}

	total := j.temporary(w.dtype, winogradTerms, depth, w.out)
	j.fold(device.Sum, total, sums, s.parts, total.Len())
	result := dw.Permute(3, 4, 2, 1, 0)
	taps := j.convertedLike(result, w.dtype)
	j.multiply(&product{out: matricesOf(taps, 0, 2), a: w.filterTransform().transposed(), b: matricesOf(total, 0, 1)})
	j.copy(result, taps)
}
