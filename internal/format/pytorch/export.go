package pytorch

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

var join = fields.Join

type exporter struct {
	*outline
	// dicts are the root, and the dicts on the way to each optimizer and scheduler. A module's root is none of them.
	dicts  map[string]*pickle.Dict
	root   *pickle.Dict
	layout Layout
	// done names what has been translated.
	done            []string
	unseen, refused []state.Problem
}

// A Layout says whether a file is one state_dict, or a dict with those of a model, an optimizer and so on.
type Layout int

const (
	// ByContents is a dict if there is an optimizer, or a part named model.
	ByContents Layout = iota
	// AsModule is a dict only if there is an optimizer.
	AsModule
	// Flat is one state_dict, in which an optimizer has no place.
	Flat
)

// Write stores a snapshot as PyTorch would. What PyTorch will not see is reported, and kept beside the pickle. What
// cannot be written is a *state.Mismatch.
func Write(files store.Store, path string, s *state.Snapshot, layout Layout, report func(state.Problem)) error {
	root, err := export(s, layout, report)
	if err != nil {
		return err
	}
	return put(files, path, &torchfile.File{Root: root, Own: s})
}

func put(files store.Store, path string, file *torchfile.File) error {
	return files.Put(path, func(w io.Writer) error {
		if file.Own != nil {
			store.ExpectSize(w, int64(file.Own.Size()))
		}
		return torchfile.Write(w, file)
	})
}

func export(s *state.Snapshot, layout Layout, report func(state.Problem)) (*pickle.Dict, error) {
	e := &exporter{outline: outlineOf(s), dicts: map[string]*pickle.Dict{}, root: pickle.NewDict(), layout: layout}
	if len(e.optimizers) > 0 || layout == ByContents && s.Holds("model") {
		e.dicts[""] = e.root
	}
	for _, name := range slices.Sorted(maps.Keys(e.optimizers)) {
		e.optimizer(e.optimizers[name])
	}
	for _, name := range slices.Sorted(maps.Keys(e.schedulers)) {
		e.scheduler(name)
	}
	if len(s.Base) > 0 {
		e.refuse(state.Enumerate(slices.Sorted(maps.Keys(s.Base)), 3),
			"the file has only digests of this frozen base; load it into a program that has the base, and save that")
	}
	e.tensors()
	e.values()
	if len(e.refused) > 0 {
		return nil, &state.Mismatch{Problems: e.refused}
	}
	for _, p := range e.unseen {
		report(p)
	}
	return e.root, nil
}

func (e *exporter) refuse(name, why string) {
	e.refused = append(e.refused, state.Problem{Name: cmp.Or(name, "the root"), Detail: why})
}

func (e *exporter) hide(name, what string) {
	e.unseen = append(e.unseen, state.Problem{Name: name, Detail: what})
}

// dict makes the dict of this name, and those that lead to it.
func (e *exporter) dict(name string) *pickle.Dict {
	if e.dicts[name] == nil {
		prefix, last := parent(name)
		e.dicts[name] = pickle.NewDict()
		e.dict(prefix).Set(last, e.dicts[name])
	}
	return e.dicts[name]
}

// place finds the state_dict that a name belongs in, and its key there. It reports whether that is a module's.
func (e *exporter) place(name string) (d *pickle.Dict, key string, inModule bool) {
	if e.dicts[""] == nil {
		return e.root, name, true
	}
	prefix, _ := parent(name)
	for e.dicts[prefix] == nil {
		prefix, _ = parent(prefix)
	}
	rest, _ := fields.Within(name, prefix)
	field, key, inModule := strings.Cut(rest, ".")
	d = e.dicts[prefix]
	if !inModule {
		return d, field, false
	}
	if dict(d.Get(field)) == nil {
		d.Set(field, pickle.NewDict())
	}
	return dict(d.Get(field)), key, true
}

func (e *exporter) tensors() {
	arrays := e.Everything()
	maps.DeleteFunc(arrays, func(name string, _ *state.Array) bool {
		param, isGrad := strings.CutSuffix(name, ".grad")
		return isGrad && e.Params[param].Grad || state.WithinAny(name, e.done)
	})
	names := slices.SortedFunc(maps.Keys(arrays), moduleOrder(e.Snapshot))
	for _, name := range names {
		if e.Params[name].Grad {
			e.hide(name, "its pending gradient")
		}
		if e.Params[name].Frozen {
			e.hide(name, "that it is frozen")
		}
		d, key, _ := e.place(name)
		d.Set(key, arrays[name])
	}
	// PyTorch lists what is tied under each of its names.
	ties := tiesOf(e.Snapshot)
	for _, name := range names {
		for _, alias := range ties.aliases(name) {
			d, key, _ := e.place(alias)
			d.Set(key, arrays[name])
		}
	}
}

func (e *exporter) values() {
	for _, name := range slices.Sorted(maps.Keys(e.Values)) {
		prefix, last := parent(name)
		if e.optimizers[prefix] != nil || e.schedulers[prefix] != nil {
			continue
		}
		if e.dicts[prefix] != nil {
			e.dicts[prefix].Set(last, python(e.Values[name]))
		} else if last != "eval" || read[bool](e.Values[name]) {
			e.hide(name, "a plain value")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Streams)) {
		e.hide(name, "a random stream")
	}
}

func (e *exporter) optimizer(o *optimizer) {
	const remedy = " (to leave it out, use serialize.Skip)"
	if e.layout == Flat {
		e.refuse(o.name, "an optimizer has no place in a flat state_dict"+remedy)
		return
	}
	a := algorithmNamed(o.algorithm)
	if a == nil {
		e.refuse(o.name, "the state of "+o.algorithm+" has no counterpart in PyTorch"+remedy)
		return
	}
	e.done = append(e.done, o.join(ofOptimizer.State))

	// PyTorch numbers the parameters through all the groups, and has no empty group.
	states := pickle.NewDict()
	groups := list[pickle.Value]()
	slots := o.slots()
	position := 0
	for i, members := range o.groups {
		if len(members) == 0 {
			continue
		}
		positions, names := list[int](), list[string]()
		for _, m := range members {
			if own := o.exportState(a, m.key, slots[m.key]); own != nil {
				states.Set(position, own)
			}
			_, name, _ := e.place(m.param)
			positions.Items = append(positions.Items, position)
			names.Items = append(names.Items, name)
			position++
		}
		groups.Items = append(groups.Items, e.paramGroup(o, a, i).Set("params", positions, "param_names", names))
	}
	e.dict(o.name).Set("state", states, "param_groups", groups)
}

// paramGroup has a group's hyperparameters as its schedule has left them.
func (e *exporter) paramGroup(o *optimizer, a *algorithm, i int) *pickle.Dict {
	group := a.paramGroup(func(option string) json.RawMessage { return o.config(i, option) })
	group.Set("lr", o.rate(i))
	if momenta := o.scheduled(ofOptimizer.Momenta); momenta != nil {
		if betas := items(group.Get("betas")); len(betas) > 0 {
			betas[0] = momenta[i]
		} else if group.Has("momentum") {
			group.Set("momentum", momenta[i])
		}
	}
	for name, driven := range e.schedulers {
		if driven == o && !e.isPlateau(name) {
			annotate(group, scheduleOf(e.scheduleConfig(name)), o.baseRate(i))
		}
	}
	return group
}

// exportState returns that of one parameter, or nil if it has no more than a step counter.
func (o *optimizer) exportState(a *algorithm, key string, slots []string) *pickle.Dict {
	own := pickle.NewDict()
	hasMoments := false
	for _, slot := range slots {
		array := o.in.Arrays[o.join(stateName(key, slot))]
		if slot != ofOptimizer.Step {
			own.Set(a.slotKey(slot), array)
			hasMoments = true
		} else if !a.Stepless {
			own.Set("step", counter(array))
		}
	}
	if !hasMoments {
		return nil
	}
	return own
}

// counter is a float32, as PyTorch's are, while that is exact.
func counter(steps *state.Array) *state.Array {
	n := number(steps)
	dtype := tensor.Float32
	if n >= 1<<24 {
		dtype = tensor.Float64
	}
	return scalar(dtype, func() float64 { return n })
}

func (e *exporter) scheduler(name string) {
	if _, holds := fields.Within(e.schedulers[name].name, name); holds {
		e.refuse(name, "a scheduler's state_dict cannot hold its optimizer; save a struct that has both")
		return
	}
	var d *pickle.Dict
	c := e.schedulers[name].course(read[int](e.Values[join(name, ofScheduler.Step)]))
	if e.isPlateau(name) {
		d = c.plateauSettings(e.plateau(name)).Set("last_epoch", c.step, "_last_lr", list(c.rates...))
		for _, counter := range ofPlateau.Counters {
			d.Set(counter.Key, python(e.Values[join(name, counter.Stored)]))
		}
	} else {
		schedule := scheduleOf(e.scheduleConfig(name))
		d = c.stateDict(schedule)
		if slices.Contains(partsOf(schedule), nil) {
			const what = "a schedule that PyTorch lacks; its position is written for a LambdaLR"
			e.hide(join(name, ofScheduler.Schedule), what)
		}
	}
	for key, value := range d.All() {
		e.dict(name).Set(key, value)
	}
}
