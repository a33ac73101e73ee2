package cpu

import (
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/op"
	streams "github.com/ferry/ferry/internal/random"
)

// Attention never stores a whole matrix of scores. A thread takes a block of one head's queries, computes their
// weights in the cache, and uses them at once. The gradient computes them again, and draws dropout's numbers again.
//
// The scores have a row for each key and a column for each query. So a softmax combines whole rows, element by
// element, and never has to add across a vector. Only the rows of visible keys are computed: not those that a mask
// hides from the whole block, nor under a causal mask those after the block's last query.

// queryBlock is how many queries have their scores in the cache at once.
const queryBlock = 32

// An attending is what the threads of one attention share.
type attending struct {
	op.AttentionKernel
	heads, queries, keys int
	// depth is the length of a query or a key, and width that of a value.
	depth, width int
	mask         blockMask
}

// A head is the scratch memory in which one thread works on one member of an attention's batch.
type head[T kernel.Float] struct {
	multiplier[T]
	*attending
	// These are compact copies, whose rows are whole vectors. out has a block of the result, or of the queries'
	// gradient.
	k, v, dk, dv, q, dy, out matrix[T]
	// These have a column for each query of the block. across has its part of the mask, and then dropout's draws.
	transposed, weights, dScores, stats, across matrix[T]
	// along is a piece of across before its transposition.
	along matrix[T]
	// visible are the keys that some query of the block sees, and mixed those of them that the mask changes.
	visible, mixed []span
}

// pieceKeys is how many keys along holds at once.
const pieceKeys = 128

func init() {
	like := func(spec *op.AttentionKernel) *device.View { return spec.Q }
	implementFloats(attention[float32], attention[float64], like)
}

func attention[T kernel.Float](spec *op.AttentionKernel) {
	last := len(spec.Q.Shape) - 1
	a := &attending{
		AttentionKernel: *spec, heads: device.Count(spec.Q.Shape[:last-1]),
		queries: spec.Q.Shape[last-1], keys: spec.K.Shape[last-1], depth: spec.Q.Shape[last], width: spec.V.Shape[last],
	}
	for _, operand := range []**device.View{&a.Q, &a.K, &a.V} {
		if (*operand).Strides[last] != 1 { // halves are widened along their rows
			var copied dense[T]
			*operand, copied = strided[T](*operand, false)
			defer copied.close()
		}
	}
	if spec.Mask != nil {
		defer a.mask.close()
		a.mask.open(spec.Mask, append(slices.Clone(spec.Q.Shape[:last]), a.keys))
		classify[T](&a.mask)
	}
	if order.IsDecoding(spec) {
		decode[T](a)
		return
	}

	blocks := ceilDiv(a.queries, queryBlock)
	taskBlocks := 1
	if spec.Pass != device.Forward { // a head's blocks add to the same gradients, in order
		taskBlocks = blocks
	}
	parallel.Range(a.heads*blocks/taskBlocks, grain/(taskBlocks*queryBlock*a.keys), func(from, to int) {
		h := &head[T]{attending: a}
		defer h.close()
		h.open()
		for block := from * taskBlocks; block < to*taskBlocks; block++ {
			member, first := block/blocks, block%blocks*queryBlock
			if first == 0 || block == from*taskBlocks {
				h.load(member)
			}
			h.attend(member, span{first, min(a.queries, first+queryBlock)})
		}
	})
}

// seenBy is how many keys a query sees, if there is no mask.
func (a *attending) seenBy(query int) int {
	if !a.Causal {
		return a.keys
	}
	return min(a.keys, max(0, query+a.Diagonal+1))
}

// mayHideAll reports whether a query may see nothing. That gives zeros, where scores of -Inf alone give NaN.
func (a *attending) mayHideAll() bool { return a.Mask != nil || a.Diagonal != 0 }

// open borrows the memory. If it panics, close still gives back what it had.
func (h *head[T]) open() {
	h.multiplier = newMultiplier[T](max(h.keys, h.depth, h.width, queryBlock))
	depth, width := roundUp(h.depth, h.Lanes), roundUp(h.width, h.Lanes)
	hasPadding := depth != h.depth || width != h.width || h.queries < queryBlock
	newMatrix := func(rows, cols int) matrix[T] {
		data := borrow[T](rows * cols)
		if hasPadding { // stray subnormals there would slow the sums
			clear(data)
		}
		return matrix[T]{data, cols, 1}
	}
	h.k = newMatrix(h.keys, depth)
	h.v = newMatrix(h.keys, width)
	h.q = newMatrix(queryBlock, depth)
	h.out = newMatrix(queryBlock, max(depth, width))
	h.transposed = newMatrix(max(depth, width), queryBlock)
	h.weights = newMatrix(h.keys, queryBlock)
	h.stats = newMatrix(3, queryBlock)
	if h.Mask != nil || h.Dropout != 0 {
		h.across = newMatrix(h.keys, queryBlock)
		h.along = newMatrix(queryBlock, pieceKeys)
	}
	if h.Pass != device.Forward {
		h.dk = newMatrix(h.keys, depth)
		h.dv = newMatrix(h.keys, width)
		h.dy = newMatrix(queryBlock, width)
		h.dScores = newMatrix(h.keys, queryBlock)
	}
}

func (h *head[T]) close() {
	for _, m := range [...]matrix[T]{
		h.k, h.v, h.dk, h.dv, h.q, h.dy, h.out, h.transposed, h.weights, h.dScores, h.stats, h.across, h.along,
	} {
		giveBack(m.data)
	}
	h.multiplier.close()
}

// load starts on a member of the batch.
func (h *head[T]) load(member int) {
	h.read(h.k, storedMatrix(h.K, member), h.keys, h.depth)
	h.read(h.v, storedMatrix(h.V, member), h.keys, h.width)
	clear(h.dk.data)
	clear(h.dv.data)
}

// attend does all the work of one block of queries.
func (h *head[T]) attend(member int, queries span) {
	n, seen := queries.len(), h.seenBy(queries.end-1)
	h.visible = h.mask.runs(h.visible[:0], member, queries.first, seen, showsAny)
	h.mixed = h.mask.runs(h.mixed[:0], member, queries.first, seen, showsAny|changesAny)
	scale := h.score(member, queries)
	h.normalize(n, scale)
	if h.Dropout != 0 {
		h.draw(member, queries)
	}

	y := storedMatrix(h.Y, member).from(queries.first, 0)
	if h.Pass == device.Forward {
		h.drop(h.weights, n)
		h.combine(y, h.weights, h.v, n, h.width)
		return
	}
	h.backward(storedMatrix(h.DQ, member).from(queries.first, 0), y, n)
	if queries.end == h.queries {
		h.writeSums(storedMatrix(h.DK, member), h.dk, h.keys, h.depth)
		h.writeSums(storedMatrix(h.DV, member), h.dv, h.keys, h.width)
	}
}

// score computes the masked scores of some queries, and returns the scale that they still lack.
func (h *head[T]) score(member int, queries span) (scale T) {
	n, scale := queries.len(), T(h.Scale)
	h.read(h.q, storedMatrix(h.Q, member).from(queries.first, 0), n, h.depth)
	h.copy(h.transposed, h.q.transposed(), h.depth, n)
	if h.mask.isAdditive() {
		all := h.transposed.data[:h.depth*queryBlock]
		h.ScaleShift(all, all, scale, 0)
		scale = 1
	}
	for _, run := range h.visible {
		h.multiply(h.weights.from(run.first), h.k.from(run.first), h.transposed, run.len(), h.depth, n, false)
	}

	for _, run := range h.mixed {
		mask := storedMatrix(h.mask.view, member)
		for key := run.first; key < run.end; key += pieceKeys {
			keys, scores := min(pieceKeys, run.end-key), h.weights.from(key).data
			h.read(h.along, mask.from(queries.first, key), n, keys)
			h.copy(h.across, h.along.transposed(), keys, n)
			if h.mask.isAdditive() {
				h.PoolAdd(scores, h.across.data, 1, n, keys, queryBlock, queryBlock)
			} else {
				h.HideRows(scores, h.across.data, n, keys, queryBlock, queryBlock)
			}
		}
	}
	if h.Causal {
		hidden := h.stats.data[:n]
		fill(hidden, T(math.Inf(-1)))
		for key := h.seenBy(queries.first); key < h.seenBy(queries.end-1); key++ {
			copy(h.weights.from(key).data, hidden[:key-h.Diagonal-queries.first]) // the queries before this key
		}
	}
	return scale
}

// normalize turns the scores of n queries into their softmax.
func (h *head[T]) normalize(n int, scale T) {
	peak, sum, ones := h.stats.from(0).data[:n], h.stats.from(1).data[:n], h.stats.from(2).data[:n]
	fill(peak, T(math.Inf(-1)))
	if h.mayHideAll() {
		fill(peak, lowest[T]())
	}
	clear(sum)
	fill(ones, 1)
	for _, run := range h.visible {
		h.MaxRows(peak, h.weights.from(run.first).data, n, run.len(), 0, queryBlock)
	}
	for _, run := range h.visible {
		h.ExpRows(h.weights.from(run.first).data, peak, sum, scale, n, run.len(), queryBlock, 0, 0)
	}
	h.MaxRows(sum, ones, n, 1, 0, 0) // a sum is zero if nothing is seen, and else at least one
	h.Div(sum, ones, sum)
	for _, run := range h.visible {
		h.MulRows(h.weights.from(run.first).data, sum, n, run.len(), queryBlock, 0)
	}
}

// lowest is the least finite number.
func lowest[T kernel.Float]() T {
	least := -math.MaxFloat64
	if sizeOf[T]() == 4 {
		least = -math.MaxFloat32
	}
	return T(least)
}

// drawUnit is how many uniform numbers the vector routine makes at once.
const drawUnit = 32

// draw puts dropout's number for each visible weight in across.
func (h *head[T]) draw(member int, queries span) {
	var drawn [pieceKeys + drawUnit]float32
	for _, run := range h.visible {
		for key := run.first; key < run.end; key += pieceKeys {
			keys := min(pieceKeys, run.end-key)
			for row := range queries.len() {
				position := h.Draw.Skip + (member*h.queries+queries.first+row)*h.keys + key
				block, skip := h.Draw.Block+uint64(position/streams.BlockSize), position%streams.BlockSize
				kernel.Best.Uniform(drawn[:roundUp(skip+keys, drawUnit)], h.Draw.Key, block)
				convert(h.along.from(row).data, 1, drawn[skip:], 1, keys)
			}
			h.copy(h.across.from(key), h.along.transposed(), keys, queries.len())
		}
	}
}

// drop applies any dropout to a matrix that is laid out like the weights.
func (h *head[T]) drop(m matrix[T], n int) {
	if h.Dropout == 0 {
		return
	}
	threshold, scale := T(float32(h.Dropout)), T(1/(1-h.Dropout)) // as the draws are float32
	for _, run := range h.visible {
		rows, draws := m.from(run.first).data, h.across.from(run.first).data
		h.DropRows(rows, rows, draws, threshold, scale, n, run.len(), queryBlock, queryBlock, queryBlock)
	}
}

// combine writes, for each of n queries, the sum of the visible rows of b with that query's factors.
func (h *head[T]) combine(dst stored, factors, b matrix[T], n, cols int) {
	if len(h.visible) == 0 {
		clear(h.out.data)
	}
	for i, run := range h.visible {
		h.multiply(h.out, factors.from(run.first).transposed(), b.from(run.first), n, run.len(), cols, i > 0)
	}
	h.writeSums(dst, h.out, n, cols)
}

// writeSums turns -0 into 0 first. Then not even the sign of a sum that has underflowed depends on which terms of zero
// were skipped, and a GPU may skip others.
func (m multiplier[T]) writeSums(dst stored, sums matrix[T], rows, cols int) {
	all := sums.data[:(rows-1)*sums.rowStep+cols]
	m.ScaleShift(all, all, 1, 0)
	m.write(dst, sums, rows, cols)
}

// backward writes the gradient of n queries, and adds to those of the keys and values that they have seen.
func (h *head[T]) backward(dq, dy stored, n int) {
	h.read(h.dy, dy, n, h.width)
	h.copy(h.transposed, h.dy.transposed(), h.width, n)

	// This is the gradient of the weights, which the softmax's then makes that of the scores.
	for _, run := range h.visible {
		h.multiply(h.dScores.from(run.first), h.v.from(run.first), h.transposed, run.len(), h.width, n, false)
	}
	h.drop(h.dScores, n)
	mean := h.stats.data[:n]
	clear(mean)
	for _, run := range h.visible {
		grads, weights := h.dScores.from(run.first).data, h.weights.from(run.first).data
		h.MulAddRows(mean, grads, weights, n, run.len(), 0, queryBlock, queryBlock)
	}
	for _, run := range h.visible {
		grads, weights := h.dScores.from(run.first).data, h.weights.from(run.first).data
		h.SoftmaxGradRows(grads, weights, mean, T(h.Scale), n, run.len(), queryBlock, queryBlock, 0)
	}

	h.drop(h.weights, n)
	h.combine(dq, h.dScores, h.k, n, h.depth)
	for _, run := range h.visible {
		h.multiply(h.dv.from(run.first), h.weights.from(run.first), h.dy, run.len(), n, h.width, true)
		h.multiply(h.dk.from(run.first), h.dScores.from(run.first), h.q, run.len(), n, h.depth, true)
	}
}
