package cuda

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
)

func init() { implement((*job).adam) }

func (j *job) adam(op *device.Adam) {
	j.update("adam", op.Updates, &updateArgs{
		skip: arrayOf(op.Skip).address, rate: op.Rate, decay: op.Decay,
		beta1: op.Beta1, beta2: op.Beta2, eps: op.Eps, decoupled: boolToInt(op.Decoupled),
	})
}

func init() { implement((*job).sgd) }

func (j *job) sgd(op *device.SGD) {
	j.update("sgd", op.Updates, &updateArgs{
		skip: arrayOf(op.Skip).address, rate: op.Rate, decay: op.Decay,
		momentum: op.Momentum, dampening: op.Dampening, nesterov: boolToInt(op.Nesterov),
	})
}

// updatesAtOnce keeps the arguments of a launch short.
const updatesAtOnce = 256

func (j *job) update(name string, updates []device.Update, args *updateArgs) {
	const span = 8 * threads // elements for each block
	for some := range slices.Chunk(updates, updatesAtOnce) {
		list := args.take(some, span)
		args.launch(j, kernel{"countSteps", device.Int64}, len(some), list)
		args.launch(j, kernel{name, some[0].Grad.DType}, int(args.pieces)*threads, list)
	}
}

// take lists the tensors of one launch, and cuts them into pieces.
func (a *updateArgs) take(updates []device.Update, span int) []tensorUpdate {
	a.count, a.span, a.pieces = int64(len(updates)), int64(span), 0
	list := make([]tensorUpdate, len(updates))
	for i, u := range updates {
		list[i] = tensorUpdate{
			param: addressOf(u.Param), grad: addressOf(u.Grad), step: addressOf(u.Step),
			count: int64(u.Grad.Len()), firstPiece: a.pieces,
		}
		for s, slot := range u.Slots {
			list[i].slots[s] = addressOf(slot)
		}
		a.pieces += int64(ceilDiv(u.Grad.Len(), span))
	}
	return list
}

func (a *updateArgs) launch(j *job, k kernel, workers int, list []tensorUpdate) {
	j.launch(k, gridFor(workers), bytesOf(a), bytesOfList(list))
}

func init() { implement((*job).squares) }

func (j *job) squares(op *device.Squares) {
	out, dtype := j.contiguousLike(op.Out), op.In[0].DType
	all := make([]device.Update, len(op.In))
	for i, v := range op.In {
		all[i].Grad = v
	}
	for first := 0; first < len(all); first += updatesAtOnce {
		args := &updateArgs{out: addressOf(narrowed(out, 0, first, updatesAtOnce))}
		list := args.take(all[first:min(len(all), first+updatesAtOnce)], order.SquaresStretch)
		args.partial = addressOf(j.temporary(device.Float64, int(args.pieces)))
		args.launch(j, kernel{"squares", dtype}, int(args.pieces)*mostLanes(dtype), list)
		args.launch(j, kernel{"addSquares", device.Float64}, len(list), list)
	}
	j.copy(op.Out, out)
}
