package cuda

// Attention has three methods. A few queries, as in decoding, have their keys cut into chunks. Halves go to tensor cores
// and store no scores. All else takes a band of the queries at a time, and stores only their scores, so its memory
// too grows with the context and not with its square.

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).attention) }

// An attending is one attention in progress. Its kernel's operands are walkable.
type attending struct {
	*job
	op.AttentionKernel
	members, queries, keys int
	// depth is the length of a query or a key, and width that of a value.
	depth, width int
	// rowAxis is that of the queries or the keys.
	rowAxis int
}

func (j *job) attention(spec *op.AttentionKernel) {
	rowAxis := len(spec.Q.Shape) - 2
	a := &attending{
		job: j, AttentionKernel: *spec, rowAxis: rowAxis, members: device.Count(spec.Q.Shape[:rowAxis]),
		queries: spec.Q.Shape[rowAxis], keys: spec.K.Shape[rowAxis],
		depth: spec.Q.Shape[rowAxis+1], width: spec.V.Shape[rowAxis+1],
	}
	if a.Mask != nil {
		a.Mask = j.walkable(broadcast(a.Mask, a.shapeOf(a.queries, a.keys)...))
	}
	method, suited := a.inBands, j.walkableLike
	switch {
	case order.IsDecoding(spec):
		method = a.decode
	case a.suitsFlash():
		method, suited = a.flash, j.inRunsLike
	}

	read, written := []**device.View{&a.Q, &a.K, &a.V}, []**device.View{&a.Y}
	if spec.Pass != device.Forward {
		read, written = append(read, &a.Y), []**device.View{&a.DQ, &a.DK, &a.DV}
	}
	for _, operand := range read {
		given := *operand
		*operand = suited(given)
		j.copy(*operand, given)
	}
	for _, operand := range written {
		given := *operand
		*operand = suited(given)
		defer j.copy(given, *operand)
	}
	method()
}

// shapeOf is that of a matrix for each member.
func (a *attending) shapeOf(rows, cols int) []int {
	return slices.Concat(a.Q.Shape[:a.rowAxis], []int{rows, cols})
}

func (a *attending) arguments() *attentionArgs {
	return &attentionArgs{
		q: stackOf(a.Q), k: stackOf(a.K), v: stackOf(a.V), y: stackOf(a.Y), mask: stackOf(a.Mask),
		dq: stackOf(a.DQ), dk: stackOf(a.DK), dv: stackOf(a.DV),
		queries: int64(a.queries), keys: int64(a.keys), depth: int64(a.depth), width: int64(a.width),
		causal: boolToInt(a.Causal), diagonal: int64(a.Diagonal), mayHideAll: boolToInt(a.Mask != nil || a.Diagonal != 0),
		scale: a.Scale, dropout: a.Dropout, keptScale: 1 / (1 - a.Dropout),
		drawKey: a.Draw.Key, drawBlock: a.Draw.Block, drawSkip: int64(a.Draw.Skip),
	}
}

// The kernels have the same constant.
var _ = [decodingKeys]struct{}([order.DecodingKeys]struct{}{})

func (a *attending) decode() {
	dtype, chunks, rows := a.Q.DType, ceilDiv(a.keys, decodingKeys), a.members*a.queries
	args := a.arguments()
	args.scores = addressOf(a.temporary(dtype.Compute(), rows, chunks, 2+a.width))
	args.pieces, args.count = divisorOf(chunks), int64(rows)
	launch(a.job, "decodeChunk", dtype, wholeBlocks(rows*chunks), args)
	launch(a.job, "joinChunks", dtype, gridFor(rows*mostLanes(dtype)), args)
}

// inBands has a row of scores for each key, and a column for each query of a band.
func (a *attending) inBands() {
	const widestBand = 128
	dtype := a.Q.DType.Compute()
	band := min(a.queries, widestBand, max(1, scratchElements/(a.members*a.keys)))
	allScores := a.temporary(dtype, a.members*a.keys*band)
	scaled := a.Q
	if a.Mask != nil && a.Mask.DType != device.Bool {
		scaled = a.temporary(dtype, a.Q.Shape...)
		a.apply(&device.Map{Func: device.MulAdd, Out: scaled, In: [4]*device.View{a.Q, {Value: a.Scale}, {}}})
	}
	var allGradients, dk, dv *device.View
	if a.Pass != device.Forward {
		allGradients, dk, dv = a.temporary(dtype, allScores.Len()), a.zeroedSums(a.DK), a.zeroedSums(a.DV)
		defer a.copy(a.DK, dk)
		defer a.copy(a.DV, dv)
	}

	args := a.arguments()
	args.scores, args.dScores = addressOf(allScores), addressOf(allGradients)
	for first := 0; first < a.queries; first += band {
		count, seen := min(band, a.queries-first), a.keys
		if a.Causal {
			seen = min(seen, max(0, first+count+a.Diagonal))
		}
		ofQueries := func(v *device.View) matrices { return lastTwo(narrowed(v, a.rowAxis, first, count)) }
		ofKeys := func(v *device.View) matrices { return lastTwo(narrowed(v, a.rowAxis, 0, seen)) }
		weigh := func() {
			pieces := ceilDiv(count, warpLanes)
			args.first, args.count, args.seen, args.pieces = int64(first), int64(count), int64(seen), divisorOf(pieces)
			launch(a.job, "weighScores", dtype, wholeBlocks(a.members*pieces), args)
		}

		weights := lastTwo(reshaped(allScores, a.members, seen, count))
		a.multiply(&product{out: weights, a: ofKeys(a.K), b: ofQueries(scaled).transposed()})
		if a.Pass == device.Forward {
			weigh()
			a.multiply(&product{out: ofQueries(a.Y), a: weights.transposed(), b: ofKeys(a.V), clearsSign: true})
			continue
		}
		gradients := lastTwo(reshaped(allGradients, a.members, seen, count))
		a.multiply(&product{out: gradients, a: ofKeys(a.V), b: ofQueries(a.Y).transposed()})
		weigh()
		a.multiply(&product{out: ofQueries(a.DQ), a: gradients.transposed(), b: ofKeys(a.K), clearsSign: true})
		a.multiply(&product{out: ofKeys(dv), start: ofKeys(dv), a: weights, b: ofQueries(a.Y), clearsSign: true})
		a.multiply(&product{out: ofKeys(dk), start: ofKeys(dk), a: gradients, b: ofQueries(a.Q), clearsSign: true})
	}
}

// zeroedSums is where a result is added up: in place, unless it is of halves.
func (j *job) zeroedSums(result *device.View) *device.View {
	if result.DType.IsHalf() {
		result = j.temporary(device.Float32, result.Shape...)
	}
	j.fill(result, 0)
	return result
}
