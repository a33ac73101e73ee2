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
func Write(path string, s *state.Snapshot, layout Layout, report func(state.Problem)) error {
	root, err := export(s, layout, report)
	if err != nil {
		return err
	}
	return writeFile(path, &torchfile.File{Root: root, Own: s})
}

func writeFile(path string, file *torchfile.File) error {
	return store.Replace(path, func(f store.File) error { return torchfile.Write(io.NewOffsetWriter(f, 0), file) })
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
	if d = e.dicts[prefix]; !inModule {
		return d, field, false
	}
	if dict(d.Get(field)) == nil {
		d.Set(field, pickle.NewDict())
	}
	return dict(d.Get(field)), key, true
}

func (e *exporter) tensors() {
	arrays, aliases := e.Everything(), map[string][]string{}
	for alias, first := range e.Ties {
		aliases[first] = append(aliases[first], alias)
	}
	maps.DeleteFunc(arrays, func(name string, _ *state.Array) bool {
		param, isGrad := strings.CutSuffix(name, ".grad")
		return isGrad && e.Params[param].Grad || state.WithinAny(name, e.done)
	})
	order := moduleOrder(e.Snapshot)
	for _, name := range slices.SortedFunc(maps.Keys(arrays), order) {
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
	for _, name := range slices.SortedFunc(maps.Keys(arrays), order) {
		for first := name; first != ""; first, _ = parent(first) {
			rest, _ := fields.Within(name, first)
			for _, alias := range slices.Sorted(slices.Values(aliases[first])) {
				d, key, _ := e.place(join(alias, rest))
				d.Set(key, arrays[name])
			}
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

// course leaves out an empty group, which PyTorch's side will not have.
func (o *optimizer) course(step int) course {
	c, rates := course{step: step}, read[[]float64](o.in.Values[o.join("rates")])
	for i, group := range o.groups {
		if len(group) > 0 {
			c.bases = append(c.bases, o.baseRate(i))
			if c.rates = append(c.rates, o.baseRate(i)); len(rates) == len(o.groups) {
				c.rates[len(c.rates)-1] = rates[i]
			}
		}
	}
	return c
}

func (e *exporter) optimizer(o *optimizer) {
	if e.layout == Flat {
		e.refuse(o.name, "an optimizer has no place in a flat state_dict (to leave it out, use serialize.Skip)")
		return
	}
	a := algorithmNamed(o.algorithm)
	if a == nil {
		e.refuse(o.name, "the state of "+o.algorithm+" has no counterpart in PyTorch (to leave it out, use serialize.Skip)")
		return
	}
	e.done = append(e.done, o.join("state"))
	states, groups, slots, rates, position := pickle.NewDict(), list[pickle.Value](), o.slots(), o.course(0).rates, 0
	momenta := read[[]float64](e.Values[o.join("momenta")])
	for i, members := range o.groups {
		if len(members) == 0 {
			continue
		}
		group, positions, names := a.group(func(field string) json.RawMessage { return o.config(i, field) }), list[int](), list[string]()
		if group.Set("lr", rates[len(groups.Items)]); len(momenta) == len(o.groups) {
			if betas := items(group.Get("betas")); len(betas) > 0 {
				betas[0] = momenta[i]
			} else if group.Has("momentum") {
				group.Set("momentum", momenta[i])
			}
		}
		for name, scheduled := range e.schedulers {
			if _, plateau := plateauOf(e.outline, name); scheduled == o && !plateau {
				annotate(group, scheduleOf(e.Config[join(name, "schedule")]), o.baseRate(i))
			}
		}
		for _, m := range members {
			own := pickle.NewDict()
			for _, slot := range slots[m.key] {
				array := e.Arrays[o.join("state", m.key, slot)]
				if slot != "step" {
					states.Set(position, own.Set(slot, array))
				} else if a.counts() {
					own.Set(slot, counter(array))
				}
			}
			_, name, _ := e.place(m.param)
			positions.Items, names.Items, position = append(positions.Items, position), append(names.Items, name), position+1
		}
		groups.Items = append(groups.Items, group.Set("params", positions, "param_names", names))
	}
	e.dict(o.name).Set("state", states, "param_groups", groups)
}

// counter is a float32, as PyTorch's are, while that is exact.
func counter(steps *state.Array) *state.Array {
	n, dtype := number(steps), tensor.Float32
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
	c := e.schedulers[name].course(read[int](e.Values[join(name, "step")]))
	if p, ok := plateauOf(e.outline, name); ok {
		d = c.plateauSettings(p).Set("last_epoch", c.step, "_last_lr", list(c.rates...))
		for _, names := range plateauState {
			d.Set(names[1], python(e.Values[join(name, names[0])]))
		}
	} else {
		schedule := scheduleOf(e.Config[join(name, "schedule")])
		d = c.stateDict(schedule)
		if slices.Contains(partsOf(schedule), nil) {
			e.hide(join(name, "schedule"), "a schedule that PyTorch lacks; its position is written for a LambdaLR")
		}
	}
	for key, value := range d.All() {
		e.dict(name).Set(key, value)
	}
}
