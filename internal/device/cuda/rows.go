package cuda

import "github.com/ferry/ferry/internal/device"

// teams says how many threads share a row of n, and how many blocks that makes.
func teams(rows, n int) (lanes, blocks int) {
	lanes = min(threads, powerOfTwo(n/termsPerThread))
	return lanes, ceilDiv(rows, threads/lanes)
}

func (j *job) softmax(op *device.Softmax) {
	if op.X.Len() == 0 {
		return
	}
	shape, name, out := op.X.Shape, "softmax", j.room(op.Out)
	n := shape[len(shape)-1]
	lanes, blocks := teams(op.X.Len()/n, n)
	args := &softmaxArgs{
		out: arrayOf(out), x: arrayOf(j.dense(op.X)), grad: arrayOf(j.dense(op.Grad)),
		rows: int64(op.X.Len() / n), n: int64(n), lanes: int64(lanes), log: truth(op.Log), masked: truth(op.Masked), scale: op.Scale,
	}
	if op.Causal {
		args.height = int64(shape[len(shape)-2])
	}
	if op.Grad != nil {
		name = "softmaxGradient"
	}
	launch(j, name, op.X.DType, blocks, args)
	j.copy(op.Out, out)
}

func (j *job) normalize(op *device.Normalize) {
	rows, n := op.X.Shape[0], op.X.Shape[1]
	lanes, blocks := teams(rows, n)
	args := &normalizeArgs{
		x: arrayOf(j.dense(op.X)), weight: arrayOf(j.dense(op.Weight)),
		rows: int64(rows), n: int64(n), lanes: int64(lanes), pass: int64(op.Pass), center: truth(op.Center), eps: op.Eps,
	}
	if op.Pass == device.Forward {
		y, stats := j.room(op.Y), j.room(op.Stats)
		args.y, args.stats, args.bias = arrayOf(y), arrayOf(stats), arrayOf(j.dense(op.Bias))
		launch(j, "normalize", op.X.DType, blocks, args)
		j.copy(op.Y, y)
		j.copy(op.Stats, stats)
		return
	}
	grad := j.room(op.Grad)
	terms := grad
	if op.Pass == device.WeightGradient {
		terms = j.temporary(op.X.DType.Compute(), rows, n)
	}
	args.y, args.stats, args.grad = arrayOf(j.dense(op.Y)), arrayOf(j.dense(op.Stats)), arrayOf(terms)
	launch(j, "normalizeGradient", op.X.DType, blocks, args)
	if terms != grad {
		j.fold(device.Sum, grad, terms, rows, n, 1)
	}
	j.copy(op.Grad, grad)
}
