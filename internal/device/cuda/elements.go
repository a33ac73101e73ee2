package cuda

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// This file has the operations whose threads work apart from each other.

func init() { implement((*job).random) }

func (j *job) random(spec *op.RandomKernel) {
	n := spec.Out.Len()
	launch(j, "random", device.Float32, gridFor(ceilDiv(n, 4)), &randomArgs{
		out: arrayOf(spec.Out).address, key: spec.Key, block: spec.Block, count: int64(n),
		normal: boolToInt(spec.Normal),
	})
}

func init() { implement((*job).pool) }

func (j *job) pool(spec *op.PoolKernel) {
	name, out := "pool", spec.Y
	if spec.Pass != device.Forward {
		name, out = "poolGradient", spec.X
	}
	launch(j, name, spec.Y.DType, gridFor(out.Len()), &poolArgs{
		x: imageOf(spec.X), y: imageOf(spec.Y), where: imageOf(spec.Where),
		size: pair(spec.Size), padding: pair(spec.Padding), count: int64(out.Len()),
		stride: [2]divisor{divisorOf(spec.Stride[0]), divisorOf(spec.Stride[1])},
	})
}

func init() { implement((*job).rotate) }

func (j *job) rotate(spec *op.RotateKernel) {
	out := j.walkableLike(spec.Out)
	launch(j, "rotate", spec.X.DType, gridFor(out.Len()), &rotateArgs{
		out: stackOf(out), x: stackOf(j.walkable(spec.X)),
		cos: arrayOf(j.contiguous(spec.Cos)), sin: arrayOf(j.contiguous(spec.Sin)),
		steps: divisorOf(spec.Cos.Shape[0]), features: divisorOf(spec.Cos.Shape[1]),
		count: int64(out.Len()), interleaved: boolToInt(spec.Interleaved), inverse: boolToInt(spec.Inverse),
	})
	j.copy(spec.Out, out)
}

func init() { implement((*job).resample) }

func (j *job) resample(spec *op.ResampleKernel) {
	args := &resampleArgs{
		x: imageOf(spec.X), places: imageOf(spec.Places), y: imageOf(spec.Y), grad: imageOf(spec.Grad),
	}
	name, count := "resample", spec.Y.Len()
	switch spec.Pass {
	case device.InputGradient:
		j.fill(spec.Grad, 0)
		args.owners = int64(powerOfTwo(spec.X.Shape[2] / 4))
		name, count = "resampleImageGradient", spec.X.Shape[0]*spec.X.Shape[1]*int(args.owners)
	case device.WeightGradient:
		name, count = "resamplePlacesGradient", spec.Places.Len()
	}
	args.count = int64(count)
	launch(j, name, spec.X.DType, gridFor(count), args)
}

func init() { implement((*job).pick) }

func (j *job) pick(spec *op.IndexKernel) {
	shape, size := spec.Picked.Shape, spec.Table.Shape[spec.Axis]
	args := &indexArgs{
		indices: arrayOf(j.contiguous(spec.Indices)), mode: int64(spec.Mode),
		listed: boolToInt(len(spec.Indices.Shape) == 1),
		size:   int64(size), n: int64(shape[spec.Axis]), inner: int64(device.Count(shape[spec.Axis+1:])),
		fault: j.faultAddress,
	}
	if spec.Picked.Len() == 0 {
		return
	}
	if spec.Mode == device.Gather {
		picked := j.contiguousLike(spec.Picked)
		args.table = arrayOf(j.contiguous(spec.Table))
		args.picked = arrayOf(picked)
		args.count = int64(picked.Len())
		launch(j, "gather", spec.Table.DType, gridFor(picked.Len()), args)
		j.copy(spec.Picked, picked)
		return
	}
	table := spec.Table
	if table.DType.IsHalf() && spec.Mode == device.ScatterAdd { // a half's sums are rounded once
		table = j.temporary(device.Float32, table.Shape...)
		j.copy(table, spec.Table)
	} else {
		table = j.contiguous(table)
	}
	const enoughThreads = 64 << 10
	columns := spec.Picked.Len() / shape[spec.Axis]
	owners := powerOfTwo(min(enoughThreads/columns, size, shape[spec.Axis]/16))
	args.table = arrayOf(table)
	args.picked = arrayOf(j.contiguous(spec.Picked))
	args.owners = int64(owners)
	args.count = int64(columns * owners)
	launch(j, "scatter", table.DType, gridFor(columns*owners), args)
	j.copy(spec.Table, table)
}
