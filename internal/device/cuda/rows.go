package cuda

// This file has the operations in which a team of lanes shares each row.

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).softmax) }

func (j *job) softmax(spec *op.SoftmaxKernel) {
	if spec.X.Len() == 0 {
		return
	}
	out := j.contiguousLike(spec.Out)
	shape := spec.X.Shape
	n := shape[len(shape)-1]
	rows, lanes := spec.X.Len()/n, lanesFor(spec.X.DType, n)
	if order.IsShortSoftmax(spec) {
		lanes = 1
	}
	args := &softmaxArgs{
		out: arrayOf(out), x: arrayOf(j.contiguous(spec.X)), grad: arrayOf(j.contiguous(spec.Grad)),
		rows: int64(rows), n: int64(n), lanes: int64(lanes),
		log: boolToInt(spec.Log), masked: boolToInt(spec.Masked), scale: spec.Scale,
	}
	if spec.Causal {
		args.height = int64(shape[len(shape)-2])
	}
	name := "softmax"
	if spec.Grad != nil {
		name = "softmaxGradient"
	}
	launch(j, name, spec.X.DType, gridFor(rows*lanes), args)
	j.copy(spec.Out, out)
}

func init() { implement((*job).likelihood) }

// likelihood takes the results of its forward pass as the operation has made them, row-major and wide.
func (j *job) likelihood(spec *op.LikelihoodKernel) {
	rows, n := spec.X.Shape[0], spec.X.Shape[1]
	lanes := lanesFor(spec.X.DType, n)
	if n <= order.ShortRow {
		lanes = 1
	}
	grad := j.contiguousLike(spec.Grad)
	name := "likelihood"
	if grad != nil {
		name = "likelihoodGradient"
	}
	launch(j, name, spec.X.DType, gridFor(rows*lanes), &likelihoodArgs{
		x: arrayOf(j.contiguous(spec.X)), labels: arrayOf(j.contiguous(spec.Labels)), y: arrayOf(j.contiguous(spec.Y)),
		grad: arrayOf(grad), stats: addressOf(spec.Stats), fault: j.faultAddress,
		rows: int64(rows), n: int64(n), lanes: int64(lanes), atOnce: order.ClassesAtOnce,
		smoothed: boolToInt(spec.Smoothing != 0), kept: 1 - spec.Smoothing, spread: spec.Smoothing / float64(n),
	})
	j.copy(spec.Grad, grad)
}

func init() { implement((*job).normalize) }

func (j *job) normalize(spec *op.NormalizeKernel) {
	rows, n, dtype := spec.X.Shape[0], spec.X.Shape[1], spec.X.DType
	lanes := lanesFor(dtype, n)
	args := &normalizeArgs{
		x: arrayOf(j.contiguous(spec.X)), weight: arrayOf(j.contiguous(spec.Weight)),
		rows: int64(rows), n: divisorOf(n), lanes: int64(lanes),
		blockRows: order.NormRows, center: boolToInt(spec.Center), eps: spec.Eps,
	}
	if spec.Pass == device.Forward {
		y, stats := j.contiguousLike(spec.Y), j.contiguousLike(spec.Stats)
		args.y, args.stats, args.bias = arrayOf(y), arrayOf(stats), arrayOf(j.contiguous(spec.Bias))
		launch(j, "normalize", dtype, gridFor(rows*lanes), args)
		j.copy(spec.Y, y)
		j.copy(spec.Stats, stats)
		return
	}

	grad := j.contiguousLike(spec.Grad)
	args.y, args.stats, args.grad = arrayOf(j.contiguous(spec.Y)), arrayOf(j.contiguous(spec.Stats)), arrayOf(grad)
	if spec.Pass == device.WeightGradient {
		blocks := ceilDiv(rows, order.NormRows)
		partial := j.temporary(dtype.Compute(), blocks, n)
		args.grad = arrayOf(partial)
		launch(j, "normalizeWeightGradient", dtype, gridFor(blocks*n), args)
		j.fold(device.Sum, grad, partial, blocks, n)
	} else {
		launch(j, "normalizeGradient", dtype, gridFor(rows*lanes), args)
	}
	j.copy(spec.Grad, grad)
}
