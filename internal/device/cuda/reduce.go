package cuda

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
)

func init() { implement((*job).reduce) }

func (j *job) reduce(op *device.Reduce) {
	shape := op.In.Shape
	out := j.contiguousLike(op.Out)
	j.fold(op.Func, out, j.contiguous(op.In), device.Count(shape[op.From:op.To]), device.Count(shape[op.To:]))
	j.copy(op.Out, out)
}

// mostLanes is how many partial results a sum in lanes has.
func mostLanes(dtype device.DType) int { return laneBytes / dtype.Compute().Size() }

// lanesFor is the size of the team that sums n terms in lanes. One lane would stand for a plain chain.
func lanesFor(dtype device.DType, n int) int { return min(mostLanes(dtype), max(2, powerOfTwo(n))) }

// fold reduces a row-major in [outer, n, inner] to a row-major out.
func (j *job) fold(fn device.Reduction, out, in *device.View, n, inner int) {
	args := &reduceArgs{out: arrayOf(out), in: arrayOf(in), fn: int64(fn), n: int64(n), inner: divisorOf(inner)}
	switch {
	case out.Len() == 0:
	case fn == device.ArgMax || fn == device.ArgMin:
		lanes := min(warpLanes, powerOfTwo(n/8))
		args.tasks, args.group = int64(out.Len()), int64(lanes)
		launch(j, "locate", in.DType, gridFor(out.Len()*lanes), args)
	case n == 0:
		j.fill(out, map[device.Reduction]float64{device.Prod: 1, device.Mean: math.NaN()}[fn])
	case fn == device.Mean:
		args.fn, args.terms = int64(device.Sum), int64(n)
		fallthrough
	default:
		j.foldInRounds(args, in.DType.Compute(), out.Len()/inner)
	}
}

// foldInRounds folds blocks of rows, and then their results in turn, until one row is left.
func (j *job) foldInRounds(last *reduceArgs, dtype device.DType, outer int) {
	defer j.release(len(j.loans))
	inner := int(last.inner.value)
	rows := order.FoldRows(inner)
	for n, in := int(last.n), last.in; ; {
		blocks := ceilDiv(n, rows)
		args := *last
		args.in, args.n, args.rows = in, int64(n), int64(rows)
		args.blocks, args.tasks = divisorOf(blocks), int64(outer*blocks)
		if blocks > 1 {
			args.out, args.terms = arrayOf(j.temporary(dtype, outer, blocks, inner)), 0
		}

		name, group := "fold", order.FoldGroup(min(n, rows), inner)
		size := gridFor(outer * blocks * inner)
		switch {
		case inner == 1 && dtype.IsFloat() && args.fn == int64(device.Sum):
			name, group = "sumColumn", lanesFor(dtype, n)
			size = gridFor(outer * blocks * group)
		case group > 1:
			size = gridFor(outer * blocks * group * inner)
			size.blocks = ceilDiv(outer*blocks, threads/(group*inner))
		}
		args.group = int64(group)
		launch(j, name, dtype, size, &args)
		if blocks == 1 {
			return
		}
		n, in = blocks, args.out
	}
}
