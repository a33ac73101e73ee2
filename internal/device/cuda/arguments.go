package cuda

import "github.com/ferry/ferry/internal/device"

// The generator writes this file's constants and structs to kernels/arguments.cuh. Every
// field has eight bytes, so Go and C lay them out alike. Strides are in elements.

const (
	threads   = 256 // in a block, unless a kernel says otherwise
	warpLanes = 32
	quad      = 4  // elements of a Map for each thread
	copyPiece = 16 // bytes of a copy for each thread
	// laneBytes is the size of the partial results of a sum in lanes, as on the CPU.
	laneBytes = 128
	// A block of a product computes one or four squares of tileSide, or on tensor cores so many rows.
	tileSide       = 64
	tensorTileSide = 128
	// A block of flash attention owns flashRows, and takes flashStreamed elements of the other side at a time.
	flashRows     = 64
	flashStreamed = 4096
	// decodingKeys is order.DecodingKeys.
	decodingKeys = 512
	walkCounters = 4
)

// An array is absent if its address is zero.
type array struct {
	address uint64
	dtype   int64
}

// A divisor gives n/value as (high(n·multiplier) + n) >> shift.
type divisor struct {
	value             int64
	multiplier, shift uint64
}

// A walk takes an index apart into digits, the fastest first. Each adds its step to an offset, and its move to a
// position in a window.
type walk struct {
	rank     int64
	counters [walkCounters]counter
}

type counter struct {
	size divisor
	step int64
	move uint64
}

// A stack is matrices.
type stack struct {
	data             array
	members          walk
	rowStep, colStep int64
}

// An image has the axes [N,C,H,W].
type image struct {
	data                    array
	size, steps             [4]int64
	channels, height, width divisor
}

// A volume has the axes [N,C,D,H,W].
type volume struct {
	data     array
	channels divisor
	sides    [3]int64
	steps    [5]int64
}

// copyArgs are followed by the bytes, which their size leaves aligned.
type copyArgs struct {
	to    uint64
	bytes int64
}

type mapOperand struct {
	data  array
	value float64
}

type mapAxis struct {
	size  divisor
	steps [device.MapOperands]int64
}

// mapArgs are followed by their axes, the innermost first.
type mapArgs struct {
	fn, count int64
	quads     divisor
	operands  [device.MapOperands]mapOperand
}

// A chainSource is in a slot, unless that is negative, or else in data, or else a value.
type chainSource struct {
	slot     int64
	data     array
	value    float64
	elements walk
	// inQuads is set if no quad of elements goes round the walk's first counter.
	inQuads int64
}

// A chainLink has a dtype in out, even if it has no address there.
type chainLink struct {
	fn, arity, slot int64
	out             array
	sources         [4]chainSource
}

// chainArgs are followed by their links.
type chainArgs struct{ count, links int64 }

// reduceArgs take in [outer, n, inner] to out [outer, blocks, inner]. A result has a group of threads, and is divided
// by terms unless that is zero.
type reduceArgs struct {
	out, in                          array
	fn, tasks, n, rows, group, terms int64
	inner, blocks                    divisor
}

// An operand of a product is the kernels' form of matrices.
type operand struct {
	data                  array
	members, lines, terms walk
	// These are as in a window.
	origin, guards, limits uint64
	// anywhere is an address that may be named for a copy of no bytes.
	anywhere uint64
	// alongTerms is set if neighbours in memory are terms of one line, and wholeRuns if a run of them is one access.
	alongTerms, wholeRuns int64
}

// cuts have count parts of the sums. Part i starts at term (first + i)·units/parts·unit - base.
type cuts struct {
	first, count, units, unit, base int64
	parts                           divisor
}

// productArgs compute out = start + left·right + zero. Part p of the sums goes to member p·batch + i of out, and only
// the first has start. sizes are the rows and the columns.
type productArgs struct {
	factors                   [2]operand
	out, start                operand
	sizes                     [2]int64
	depth, chains             int64
	batch, rowTiles, colTiles divisor
	cuts                      cuts
	zero                      float64
}

// depthwiseArgs write sums [slices, taps, run, channels].
type depthwiseArgs struct {
	x, y                                      volume
	sums                                      uint64
	taps, stride, padding, dilation           [3]int64
	count, run, perPlane, rows, bands, slices int64
}

// winogradArgs have the terms of the tiles from firstTile on. A sample has down·planes·across of those.
type winogradArgs struct {
	volume                           volume
	terms                            uint64
	padding                          [3]int64
	across, planes, down             divisor
	count, firstTile, depth, flipped int64
}

// spectralArgs have the squares of the pairs from firstPair on. least has the least element of the input, and that of
// the filter.
type spectralArgs struct {
	volume                                volume
	out, x, filters                       planes
	bias                                  array
	least                                 uint64
	n, samples, across                    divisor
	valid, padding                        [2]int64
	count, firstPair, squares, groups, in int64
}

// attentionArgs serve all kernels of attention. A head is cut into pieces, and each has a block.
type attentionArgs struct {
	q, k, v, y, dq, dk, dv, mask stack
	// scores and dScores are for count queries from first on, and the keys that they have seen. A kernel that stores no
	// scores keeps its statistics there.
	scores, dScores              uint64
	first, count, seen           int64
	pieces                       divisor
	queries, keys, depth, width  int64
	causal, diagonal, mayHideAll int64
	scale, dropout, keptScale    float64
	drawKey, drawBlock           uint64
	drawSkip                     int64
}

// recurrentArgs are for one time. All but the arrays are row-major, in the dtype that the layer computes in.
type recurrentArgs struct {
	lengths, outputs, dOutputs array
	start                      [2]array
	// state is the output, or else the gradients of both parts. projected is the result of the step's product.
	state                                    [2]uint64
	projected, gates, memory                 uint64
	dGates, dHidden, previous                uint64
	hidden                                   divisor
	count, gateCount, steps, time, direction int64
}

type rotateArgs struct {
	out, x                      stack
	cos, sin                    array
	features, steps             divisor
	count, interleaved, inverse int64
}

type poolArgs struct {
	x, y, where   image
	size, padding [2]int64
	stride        [2]divisor
	count         int64
}

// resampleArgs have owners threads for each plane of an image's gradient, which share its rows.
type resampleArgs struct {
	x, places, y, grad image
	count, owners      int64
}

// resampleVolumeArgs have the sides and channels of x, and perVolume places for each member of its batch.
type resampleVolumeArgs struct {
	x, places, y, grad         array
	sides                      [3]int64
	channels, perVolume, count int64
}

// softmaxArgs have a causal mask over matrices of height rows, if that is not zero.
type softmaxArgs struct {
	out, x, grad                        array
	rows, n, lanes, height, log, masked int64
	scale                               float64
}

// likelihoodArgs give the label the share kept of the target, and each class the share spread.
type likelihoodArgs struct {
	x, labels, y, grad               array
	stats, fault                     uint64
	rows, n, lanes, atOnce, smoothed int64
	kept, spread                     float64
}

// normalizeArgs for the weight's gradient give grad a row for each block of rows.
type normalizeArgs struct {
	x, weight, bias, y, stats, grad array
	n                               divisor
	rows, lanes, center, blockRows  int64
	eps                             float64
}

// indexArgs have table [outer, size, inner] and picked [outer, n, inner]. In a scatter,
// owners threads share the places of each column.
type indexArgs struct {
	table, picked, indices                      array
	mode, listed, count, size, n, inner, owners int64
	fault                                       uint64
}

// scanArgs have operands [outer, n, inner], and a thread for each of their columns.
type scanArgs struct {
	out, in, factors                    array
	columns, n, inner, product, reverse int64
}

// sortedRuns are the keys and positions [rows, count, kept] of a sort in progress. Each run has the first kept
// elements, in order, of width neighbours in its row.
type sortedRuns struct {
	keys, positions    uint64
	count, width, kept int64
}

// sortArgs take in [rows, n], or else the runs from, to the runs to.
type sortArgs struct {
	in                  array
	from, to            sortedRuns
	rows, n, descending int64
}

// An indexFault is in host memory. Its bound is the axis's size plus one, or zero for no fault.
type indexFault struct{ bound, index int64 }

type randomArgs struct {
	out, key, block uint64
	count, normal   int64
}

type tensorUpdate struct {
	param, grad, step uint64
	slots             [3]uint64
	count, firstPiece int64
}

// updateArgs serve Adam, SGD and Squares, and are followed by count tensors, which are cut into pieces of span
// elements. For Squares, each piece has one float64 of partial, and those of a tensor's grad are then added into out.
type updateArgs struct {
	skip, partial, out                                  uint64
	rate, decay, beta1, beta2, eps, momentum, dampening float64
	decoupled, nesterov, count, span, pieces            int64
}

// planes are the addresses of the parts of complex numbers. Either may be zero.
type planes struct{ re, im uint64 }

// fourierPassArgs take x [outer, radix, groups, columns] to out [outer, groups, radix, columns].
type fourierPassArgs struct {
	out, x          planes
	factors         uint64
	groups, columns divisor
	count, radix    int64
	scale           float64
}

// fourierMultiplyArgs take x [outer, xLength, inner] to out [outer, outLength, inner].
type fourierMultiplyArgs struct {
	out, x, table            planes
	outLength, inner, height divisor
	count, xLength, width    int64
}

// fourierMirrorArgs are for real lines of length 2n.
type fourierMirrorArgs struct {
	out, x             planes
	factors            uint64
	frequencies, inner divisor
	count, n, inverse  int64
	edgeWeight         float64
}
