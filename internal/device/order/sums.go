package order

import (
	"math/bits"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// Slices says into how many nearly equal parts the depth of a batch of products is cut. Each is one chain of fused
// multiply-adds, and their results are folded. A small result with a long sum, such as a filter's gradient, would
// otherwise leave threads idle and gather rounding error.
func Slices(batch, rows, cols, depth int) int {
	const smallResult, shortestSlice, mostSlices, fewRows = 64 << 10, 512, 64, 8
	if batch*rows*cols > smallResult || depth < 2*shortestSlice {
		return 1
	}
	// A few rows times a wide matrix have columns enough for the threads, which then stream whole columns.
	if rows <= fewRows && depth <= 8*cols {
		return 1
	}
	powerOfTwo := 1 << (bits.Len(uint(depth/shortestSlice)) - 1)
	return min(mostSlices, powerOfTwo)
}

// IsLongColumn reports whether a MatMul's result is computed as its transpose, which is one row.
func IsLongColumn(rows, cols int) bool { return cols == 1 && rows >= 32 }

// FoldRows is how many rows of so many columns make a block of a reduction. The blocks' results are folded in turn.
func FoldRows(columns int) int {
	const fewestRows = 128
	return max(fewestRows, FoldElements/columns)
}

// FoldElements is about the size of a block of narrow rows.
const FoldElements = 8192

// FoldGroup is how many partial results each column of a block has. Row i goes to number i modulo that, and they are
// then halved until one is left. A sum of floats in a single column has the lanes of kernel.Set's Sum instead.
func FoldGroup(rows, columns int) int { return min(rows, max(1, 256/columns)) }

const (
	// ShortRow is the most elements of a plain softmax or a cross-entropy that are summed one after the other.
	ShortRow = 24
	// ClassesAtOnce is how many of a longer cross-entropy's row are summed in lanes, before that joins the total.
	ClassesAtOnce = 2 << 10
	// NormRows is how many rows each partial sum of a norm's weight gradient has.
	NormRows = 64
	// SquaresStretch is how many squares are summed in lanes, before that joins the total in float64.
	SquaresStretch = 16 << 10
	// DecodingKeys is how many keys have a softmax of their own in an attention that IsDecoding.
	DecodingKeys = 512
)

// IsShortSoftmax reports whether a softmax sums its rows one element after the other, and not in lanes.
func IsShortSoftmax(spec *op.SoftmaxKernel) bool {
	return spec.X.Shape[len(spec.X.Shape)-1] <= ShortRow && !spec.Causal && !spec.Masked && spec.Scale == 1
}

// IsDecoding reports whether an attention has so few queries that its keys are cut into chunks instead.
func IsDecoding(spec *op.AttentionKernel) bool {
	const fewQueries, fewestKeys = 8, 32
	rows := len(spec.Q.Shape) - 2
	return spec.Pass == device.Forward && spec.Dropout == 0 &&
		spec.Q.Shape[rows] <= fewQueries && spec.K.Shape[rows] >= fewestKeys
}
