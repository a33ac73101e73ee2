package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A few queries, as in decoding with a cache, use each key so little that copying it would cost more than the
// arithmetic. So their two products read the keys and values where they lie, halves included, and the scores have a row
// for each query. The keys are cut into chunks of a fixed size, so that even one head has work for all threads. Each
// chunk has a softmax about its own peak, and the chunks' results are then weighed and added in order.

// chunkKeys is a multiple of keyBlock, so that skipping blocks moves no term of a sum to another lane.
const chunkKeys = order.DecodingKeys

// A decoding is an attention of a few queries.
type decoding[T kernel.Float] struct {
	multiplier[T]
	*attending
	chunks int
	// peaks and sums are [heads, queries, chunks], and results has a row of the width for each of those.
	peaks, sums, results []T
}

func decode[T kernel.Float](a *attending) {
	d := &decoding[T]{multiplier: multiplier[T]{Set: kernel.For[T]()}, attending: a, chunks: ceilDiv(a.keys, chunkKeys)}
	n := a.heads * a.queries * d.chunks
	all := borrow[T](n * (2 + a.width))
	defer giveBack(all)
	d.peaks, d.sums, d.results = all[:n], all[n:2*n], all[2*n:]

	longest := min(a.keys, chunkKeys)
	parallel.Range(a.heads*d.chunks, 2*grain/(longest*(a.depth+a.width)), func(from, to int) {
		scratch := borrow[T](a.queries * (a.depth + 2*longest))
		defer giveBack(scratch)
		for task := from; task < to; task++ {
			d.attendChunk(task/d.chunks, task%d.chunks, scratch)
		}
	})
	parallel.Range(a.heads, grain/(a.queries*d.chunks*a.width), func(from, to int) {
		for member := from; member < to; member++ {
			d.joinChunks(member)
		}
	})
}

// attendChunk leaves the peak, the sum and the unnormalised result of each query.
func (d *decoding[T]) attendChunk(member, chunk int, scratch []T) {
	at := member*d.queries*d.chunks + chunk
	results := matrix[T]{d.results[at*d.width:], d.chunks * d.width, 1}
	keys, isMixed := d.mask.trim(member, span{chunk * chunkKeys, min(d.keys, (chunk+1)*chunkKeys)})
	keys.end = min(keys.end, d.seenBy(d.queries-1))
	if keys.len() <= 0 {
		for query := range d.queries {
			d.peaks[at+query*d.chunks], d.sums[at+query*d.chunks] = lowest[T](), 0
			clear(results.from(query).data[:d.width])
		}
		return
	}

	q := matrix[T]{scratch[:d.queries*d.depth], d.depth, 1}
	scores := matrix[T]{scratch[len(q.data):][:d.queries*keys.len()], keys.len(), 1}
	d.read(q, storedMatrix(d.Q, member), d.queries, d.depth)
	d.ScaleShift(q.data, q.data, T(d.Scale), 0)
	k := storedMatrix(d.K, member).from(keys.first, 0)
	d.multiplyStored(scores, q, k.transposed(), d.queries, d.depth, keys.len())
	if isMixed {
		mask := matrix[T]{scratch[len(q.data)+len(scores.data):], keys.len(), 1}
		d.read(mask, storedMatrix(d.mask.view, member).from(0, keys.first), d.queries, keys.len())
		if d.mask.isAdditive() {
			d.Add(scores.data, scores.data, mask.data)
		} else {
			d.HideRows(scores.data, mask.data, len(scores.data), 1, 0, 0)
		}
	}
	for query := range d.queries {
		row := scores.from(query).data[:keys.len()]
		fill(row[min(len(row), max(0, d.seenBy(query)-keys.first)):], T(math.Inf(-1)))
		peak := max(d.Max(row), lowest[T]())
		d.ScaleShift(row, row, 1, -peak)
		d.Exp(row, row)
		d.peaks[at+query*d.chunks], d.sums[at+query*d.chunks] = peak, d.Sum(row)
	}
	d.multiplyStored(results, scores, storedMatrix(d.V, member).from(keys.first, 0), d.queries, keys.len(), d.width)
}

// joinChunks gathers a member's result in the place of its first chunk's, and writes it.
func (d *decoding[T]) joinChunks(member int) {
	first := member * d.queries * d.chunks
	for query := range d.queries {
		at := first + query*d.chunks
		factors, results := d.peaks[at:][:d.chunks], d.results[at*d.width:]
		d.ScaleShift(factors, factors, 1, -d.Max(factors))
		d.Exp(factors, factors)
		sum := d.Dot(factors, d.sums[at:])
		if d.mayHideAll() {
			sum = max(sum, 1) // it is zero if nothing is seen, and else at least one
		}
		total := results[:d.width]
		d.ScaleShift(total, total, factors[0]/sum, 0)
		for chunk := 1; chunk < d.chunks; chunk++ {
			d.AddScaled(total, total, results[chunk*d.width:], factors[chunk]/sum)
		}
	}
	totals := matrix[T]{d.results[first*d.width:], d.chunks * d.width, 1}
	d.writeSums(storedMatrix(d.Y, member), totals, d.queries, d.width)
}
