package train

import (
	"cmp"
	"errors"
	"math"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/tensor"
)

// A reevaluator is an optimizer that computes the loss itself, as L-BFGS does.
type reevaluator interface {
	StepWith(loss func() *tensor.Tensor) error
}

// markStreams returns a function that puts the random streams back to where they are now.
func (f *fitting) markStreams() (rewind func()) {
	positions := make([]uint64, len(f.streams))
	for i, stream := range f.streams {
		_, positions[i] = stream.State()
	}
	return func() {
		for i, stream := range f.streams {
			seed, _ := stream.State()
			stream.SetState(seed, positions[i])
		}
	}
}

// step makes one update, and returns its loss in scope and its rate, or NaN if that is unknown.
// If it fails before an optimizer has stepped, the data, the random streams and the writes to
// tensors are wound back and the gradients dropped, so that it can be tried again.
func (f *fitting) step(scope *tensor.Scope) (loss *tensor.Tensor, rate float64, err error) {
	var loader data.Loader
	if f.Data != nil {
		loader = *f.Data
	}
	f.writes.Forget() // what the hooks wrote stays
	rewind, done := f.markStreams(), false
	f.guard.scope = scope
	defer func() {
		f.guard.scope, f.guard.loss, f.guard.joined = nil, nil, false
		if !done && f.writes.Updates > 0 {
			f.at.spoiled = cmp.Or(err, errors.New("a panic in the middle of a step"))
		}
		// Gradients that no optimizer consumes would pile up, unless an Update means them to.
		if !done || f.Update == nil {
			for _, p := range f.params {
				p.SetGrad("Fit", nil)
			}
		}
		if done {
			f.writes.Forget()
		} else {
			f.writes.Undo()
			if rewind(); f.Data != nil {
				*f.Data = loader
			}
		}
	}()
	defer core.Recover(&err)

	batches := make([]data.Share, max(1, f.Accumulate))
	f.rows = int(truth(f.Data == nil))
	for i := 0; i < len(batches) && f.Data != nil; i++ {
		if batches[i], err = f.Data.NextShare(f.World.Rank(), f.World.Size()); err != nil {
			return nil, 0, err
		}
		f.rows += batches[i].Rows
	}
	if rate = math.NaN(); f.Optimizer != nil {
		rate = f.Optimizer.LR()
	}
	switch opt, reevaluates := f.Optimizer.(reevaluator); {
	case f.Update != nil:
		if loss, err = f.Update(f.enter(scope, batches[0])); err == nil && loss != nil {
			loss = f.averaged(f.weighted(f.measure(scope, loss), batches[0]))
			f.guard.check(loss, nil)
		}
	case reevaluates:
		loss, err = f.reevaluate(scope, opt, batches, rewind)
	default:
		f.guard.loss = f.averaged(f.accumulate(scope, batches))
		f.ranks().AverageGradients("the gradients", f.cores)
		f.guard.joined = true
		loss, err = f.guard.loss, f.Optimizer.Step()
	}
	done = err == nil
	return loss, rate, err
}

// measure is a loss as one float64 on the model's device, in scope and outside any graph.
func (f *fitting) measure(scope *tensor.Scope, loss *tensor.Tensor) *tensor.Tensor {
	if loss.Len() != 1 {
		core.Fail("Fit", core.ErrShape, "a loss or a metric must be one value, and this is %v; take its Sum or Mean", loss.Shape())
	}
	return scope.Attach(loss.Detach()).Reshape().As(f.device, tensor.Float64)
}

// portion is a batch's part in the mean over all of them.
func portion(batches []data.Share, i int) float64 {
	total := 0
	for _, b := range batches {
		total += max(b.Total, 1)
	}
	return float64(max(batches[i].Total, 1)) / float64(total)
}

// accumulate passes each batch forward and backward in a scope of its own, and returns the mean loss.
func (f *fitting) accumulate(scope *tensor.Scope, batches []data.Share) (mean *tensor.Tensor) {
	for i, batch := range batches {
		func() {
			own := tensor.NewScope()
			defer own.Release()
			loss := f.Loss(f.enter(own, batch))
			if (*core.Tensor)(loss).Check("Loss"); len(batches) > 1 {
				loss = loss.As(tensor.SameDevice, tensor.Float64).MulScalar(portion(batches, i))
			}
			part := f.weighted(f.measure(scope, loss), batch)
			if f.scaler.apply(f.LossScale, loss).Backward(); mean != nil {
				part = mean.Add(part)
			}
			mean = part
		}()
	}
	return mean
}

// reevaluate gives each evaluation the same batches and the same random draws. It returns the first loss.
func (f *fitting) reevaluate(scope *tensor.Scope, opt reevaluator, batches []data.Share, rewind func()) (first *tensor.Tensor, err error) {
	var scopes []*tensor.Scope
	release := func() {
		for _, own := range scopes {
			own.Release()
		}
		scopes = nil
	}
	defer release()
	err = opt.StepWith(func() (mean *tensor.Tensor) {
		release()
		rewind()
		for i, batch := range batches {
			scopes = append(scopes, tensor.NewScope())
			part := f.Loss(f.enter(scopes[i], batch)).As(tensor.SameDevice, tensor.Float64).MulScalar(portion(batches, i) * f.weight(batch))
			if mean != nil {
				part = mean.Add(part)
			}
			mean = part
		}
		f.guard.loss = f.averaged(f.measure(scope, mean))
		first = cmp.Or(first, f.guard.loss)
		// The line search must see the same loss on every rank.
		return tensor.Custom("Loss", f.guard.loss, []*tensor.Tensor{mean}, func(g *tensor.Tensor, _ int) *tensor.Tensor {
			return g.Reshape(mean.Shape()...).As(mean.Device(), mean.DType())
		})
	})
	return first, err
}
