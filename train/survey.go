package train

import (
	"fmt"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/walk"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// A survey is what the trainer has found out about its run, which holds until the model is moved.
type survey struct {
	run    *walk.Found
	params []*walk.Tensor
	// cores are those of params, and streams those of the run.
	cores   []*core.Tensor
	streams []*core.RNG
	device  tensor.Device
	// dtype is SameDType for a model of several, which has to cast its inputs itself.
	dtype   tensor.DType
	allEval bool
	writes  *core.Journal
	// moved reports whether the model is elsewhere by now.
	moved func() bool
}

func modes(found *walk.Found) (all []*nn.Mode) {
	for _, slot := range found.Structs {
		if mode, ok := slot.Value.Addr().Interface().(*nn.Mode); ok {
			all = append(all, mode)
		}
	}
	return all
}

// look surveys the run at the start, and again if a hook has moved it.
func (f *fitting) look() error {
	if f.survey != nil {
		if !f.moved() {
			return nil
		}
		if err := f.settle(); err != nil {
			return err
		}
		f.writes.Close()
	}
	model, err := walk.Walk("Fit", f.Model, nil)
	if err != nil {
		return err
	}
	device, err := model.Device()
	if err != nil {
		return fmt.Errorf("the model's device: %w", err)
	}
	dtype, _ := model.DType()
	s := &survey{device: tensor.Device(device), dtype: tensor.DType(dtype), moved: func() bool { return false }}
	if params := model.Params(); len(params) > 0 {
		first, at, as := params[0], params[0].Device(), params[0].DType()
		s.moved = func() bool { return first.Device() != at || first.DType() != as }
	}
	for _, mode := range modes(model) {
		if s.allEval = !mode.Training(); !s.allEval {
			break
		}
	}
	if err := f.scaler.prepare(f.LossScale, s.device); err != nil {
		return err
	}
	if s.run, err = walk.Walk("Fit", f.Trainer, nil); err != nil {
		return err
	}
	f.survey, f.guard, s.params = s, guard{fitting: f}, s.run.Params()
	s.writes = core.NewJournal(&f.guard)
	for _, held := range s.run.Tensors {
		s.writes.Watch(held.Tensor)
	}
	for _, p := range s.params {
		s.cores = append(s.cores, p.Tensor)
	}
	for _, stream := range s.run.Streams {
		s.streams = append(s.streams, stream.RNG)
	}
	return f.openLog()
}

// place brings a batch into a scope and to the model. Only floats are cast.
func (s *survey) place(scope *tensor.Scope, loaded data.Batch) (batch data.Batch) {
	for _, column := range loaded {
		placed, dtype := scope.Attach(column), column.DType()
		if dtype.IsFloat() && s.dtype != tensor.SameDType {
			dtype = s.dtype
		}
		if column.Device() != s.device || column.DType() != dtype {
			placed = placed.As(s.device, dtype)
		}
		batch = append(batch, placed)
	}
	return batch
}
