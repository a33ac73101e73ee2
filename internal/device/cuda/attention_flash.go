package cuda

import (
	"math"
	"strconv"

	"github.com/ferry/ferry/internal/device"
)

// halvesInRun are copied at once.
const halvesInRun = 8

// flashColumns is the length to which the kernels pad the rows.
func (a *attending) flashColumns() int { return max(64, powerOfTwo(max(a.depth, a.width))) }

func (a *attending) flashKernel(name string) kernel {
	return kernel{name + strconv.Itoa(a.flashColumns()), a.Q.DType}
}

func (a *attending) suitsFlash() bool {
	const mostColumns = 128
	dtype := a.Q.DType
	isAlike := a.K.DType == dtype && a.V.DType == dtype && a.Y.DType == dtype
	fits := a.flashColumns() <= mostColumns && a.depth%halvesInRun == 0 && a.width%halvesInRun == 0 &&
		max(a.queries, a.keys) <= math.MaxInt32/4
	return dtype.IsHalf() && isAlike && fits && a.trusts(FlashAttention, a.flashKernel("flash"))
}

// inRunsLike returns v if it is walkable and its rows are whole runs, and else a temporary that is so.
func (j *job) inRunsLike(v *device.View) *device.View {
	if m := lastTwo(v); isWalkable(m.members) {
		rows := operandOf(m)
		rows.findRuns(halvesInRun)
		if rows.wholeRuns != 0 {
			return v
		}
	}
	return j.temporary(v.DType, v.Shape...)
}

func (a *attending) flash() {
	// These are the sizes of FlashShared in kernels/flash.cuh.
	const statsEach = 4
	columns := a.flashColumns()
	streamed := flashStreamed / columns
	sharedBytes := 2*(flashRows+2*streamed)*(columns+halvesInRun)*a.Q.DType.Size() +
		2*streamed*statsEach*device.Float32.Size()

	args := a.arguments()
	launch := func(name string, rows int) {
		pieces := ceilDiv(rows, flashRows)
		args.pieces = divisorOf(pieces)
		size := grid{a.members * pieces, flashRows / 16 * warpLanes, sharedBytes}
		a.launch(a.flashKernel(name), size, bytesOf(args), nil)
	}
	if a.Pass == device.Forward {
		launch("flashForward", a.queries)
		return
	}
	args.scores = addressOf(a.temporary(device.Float32, a.members, a.queries, statsEach))
	launch("flashQueryGradient", a.queries)
	launch("flashKeyGradient", a.keys)
}
