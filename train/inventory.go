package train

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/random"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// A hook, a Loss or an Update may replace any part of a run. Walking the run at each step would cost a small model
// more than the step does, so the trainer keeps mementos of it, which compare a few hundred bytes. Only when they lead
// to other parameters, optimizers or streams, or the model has moved, does it take a new inventory.

// An inventory is what the trainer has found in its run.
type inventory struct {
	found, model *walk.Found
	mementos     mementos
	skeleton     skeleton
	params       []*memory.Tensor
	streams      []*random.Stream

	device tensor.Device
	// dtype is SameDType for a model of several, which has to cast its inputs itself.
	dtype      tensor.DType
	hasFloat16 bool
	allEval    bool
	// moved reports whether the model is elsewhere by now.
	moved func() bool

	// schedule is nil unless the scheduler can run out.
	schedule overrunner
	// leftovers is the number of parameters that still had a gradient after the latest update.
	leftovers int
}

// mementos are of the model with what drives it, and of the State.
type mementos [2]*walk.Memento

// State has the smaller budget, since it may have a buffer that changes at each step.
const modelBudget, stateBudget = 1 << 14, 1 << 10

func (t *Trainer) remember() mementos {
	return mementos{
		walk.Remember(modelBudget, &t.Model, &t.Optimizer, &t.Scheduler, &t.Average),
		walk.Remember(stateBudget, &t.State),
	}
}

func (m mementos) sealed() []walk.Sealed { return slices.Concat(m[0].Sealed, m[1].Sealed) }
func (m mementos) changed() bool         { return m[0].Changed() || m[1].Changed() }

func (m mementos) undo() {
	m[0].Undo()
	m[1].Undo()
}

// A skeleton is what an inventory depends on.
type skeleton struct {
	params  []*memory.Tensor
	streams []*random.Stream
	sealed  []walk.Sealed
}

func (m mementos) skeleton() skeleton {
	isBuffer := func(t *memory.Tensor) bool { return !t.IsParam() }
	return skeleton{
		params:  slices.DeleteFunc(slices.Concat(m[0].Tensors, m[1].Tensors), isBuffer),
		streams: slices.Concat(m[0].Streams, m[1].Streams),
		sealed:  m.sealed(),
	}
}

func (s skeleton) equal(other skeleton) bool {
	return slices.Equal(s.params, other.params) &&
		slices.Equal(s.streams, other.streams) &&
		slices.Equal(s.sealed, other.sealed)
}

// refresh accepts what has happened to the run, so that a step that fails goes back to here and no further.
func (f *fitting) refresh() error {
	f.journal.Forget()
	if f.inventory == nil {
		return f.takeInventory()
	}
	replaced := false
	for _, memento := range f.mementos {
		if memento.Update() {
			replaced = true
			f.watch(memento.Tensors)
		}
	}
	if f.moved() || replaced && !f.mementos.skeleton().equal(f.skeleton) {
		if err := f.settle(); err != nil {
			return err
		}
		return f.takeInventory()
	}
	if replaced {
		f.checkScheduler()
	}
	return nil
}

func (f *fitting) watch(tensors []*memory.Tensor) {
	for _, t := range tensors {
		f.journal.Watch(t)
	}
}

func (f *fitting) takeInventory() error {
	in, err := f.inspectModel()
	if err != nil {
		return err
	}
	in.mementos = f.remember()
	in.skeleton = in.mementos.skeleton()
	f.rebindAverages(in.skeleton.sealed)
	if err := f.scaler.prepare(f.LossScale, in.device); err != nil {
		return err
	}
	in.found, err = walk.Walk("Fit", f.Trainer, nil)
	if err != nil {
		return err
	}
	for _, held := range in.found.Tensors {
		f.journal.Watch(held.Tensor)
		if held.IsParam() {
			in.params = append(in.params, held.Tensor)
		}
	}
	for _, stream := range in.found.Streams {
		in.streams = append(in.streams, stream.Stream)
	}
	f.inventory, f.guard = in, guard{fitting: f}
	f.notePlacement()
	f.checkScheduler()
	f.checkCoverage()
	return nil
}

// inspectModel fills in the part of an inventory that is about the model alone.
func (t *Trainer) inspectModel() (*inventory, error) {
	model, err := walk.Walk("Fit", t.Model, nil)
	if err != nil {
		return nil, err
	}
	device, err := model.Device()
	if err != nil {
		return nil, fmt.Errorf("the model's device: %w", err)
	}
	dtype, _ := model.DType()
	in := &inventory{model: model, device: tensor.Device(device), dtype: tensor.DType(dtype)}

	params := model.Params()
	isFloat16 := func(p *walk.Tensor) bool { return tensor.DType(p.DType()) == tensor.Float16 }
	in.hasFloat16 = slices.ContainsFunc(params, isFloat16)
	in.moved = func() bool { return false }
	if len(params) > 0 {
		first, at, as := params[0], params[0].Device(), params[0].DType()
		in.moved = func() bool { return first.Device() != at || first.DType() != as }
	}
	all := modes(model)
	in.allEval = !slices.ContainsFunc(all, (*nn.Mode).Training) && hasModeInTrainedPart(model)
	return in, nil
}

func modes(found *walk.Found) (all []*nn.Mode) {
	for _, slot := range found.Structs {
		if mode, ok := slot.Value.Addr().Interface().(*nn.Mode); ok {
			all = append(all, mode)
		}
	}
	return all
}

// hasModeInTrainedPart is false if each mode belongs to a part that is frozen, as a pretrained body is, and so may well
// be meant to stay in evaluation. A mode belongs to the nearest part around it that has parameters.
func hasModeInTrainedPart(model *walk.Found) bool {
	isTrained := map[string]bool{"": len(model.Params()) == 0}
	for _, p := range model.Params() {
		for _, part := range append(slices.Collect(fields.Prefixes(p.Name)), "") {
			isTrained[part] = isTrained[part] || !p.Frozen()
		}
	}
	return slices.ContainsFunc(model.Structs, func(slot walk.Slot) bool {
		if _, isMode := slot.Value.Addr().Interface().(*nn.Mode); !isMode {
			return false
		}
		for part := range fields.Prefixes(slot.Name) {
			if trained, hasParams := isTrained[part]; hasParams {
				return trained
			}
		}
		return isTrained[""]
	})
}

// rebindAverages has each average follow the parameters that its model has now.
func (t *Trainer) rebindAverages(sealed []walk.Sealed) {
	for _, notice := range state.Rebind(sealed) {
		if !t.replaying() {
			t.warn("%s", notice)
		}
	}
}

// name is what the run calls a parameter.
func (in *inventory) name(param *memory.Tensor) string {
	for _, t := range in.found.Tensors {
		if t.Tensor == param {
			return t.Name
		}
	}
	return "a parameter outside the run"
}
