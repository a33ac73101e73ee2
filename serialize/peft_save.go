package serialize

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/peft"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// SavePEFT writes model's low-rank adapters to the folder dir, which it makes, for PEFT's PeftModel.from_pretrained.
// Any other parameter that is not frozen goes with them, such as a new head. It takes the option Rename, which turns
// the model's names into those of the model in Python.
func SavePEFT(dir string, model any, opts ...Option) (err error) {
	files, dir, err := store.Resolve(context.Background(), dir)
	defer func() { err = checkpoint.Blame("save", dir, err) }()
	defer fault.Recover(&err)
	s := configure("SavePEFT", opts)
	if err := cmp.Or(err, s.allow("Rename")); err != nil {
		return err
	}
	e := &peftExport{
		found: walk.Must(s.Op, model), renamings: s.renamings,
		tensors: map[string]*tensor.Tensor{}, adapters: map[string]nn.LoRAConfig{}, adapts: map[*tensor.Tensor]bool{},
	}
	e.addAdapters(s.Op)
	config, err := peft.Encode(e.adapters, e.addTrained())
	if err != nil {
		return err
	}
	weights, err := e.snapshot(s.Op)
	if err != nil {
		return err
	}

	if err := files.MakeFolder(dir); err != nil {
		return err
	}
	if err := checkpoint.Write(files, store.Join(dir, peft.WeightsFile), weights); err != nil {
		return err
	}
	return files.Put(store.Join(dir, peft.ConfigFile), store.Contents(config))
}

// A peftExport gathers what PEFT's files hold, under the names that the model has in Python.
type peftExport struct {
	found     *walk.Found
	renamings []state.Renaming

	tensors map[string]*tensor.Tensor
	// adapters has the settings of each module that is a target.
	adapters map[string]nn.LoRAConfig
	// adapts is the set of the adapters' own tensors.
	adapts map[*tensor.Tensor]bool
}

func (e *peftExport) theirs(name string) string { return state.Renamed(name, e.renamings) }

func (e *peftExport) addAdapters(op string) {
	sites := adapterSites(e.found)
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		site := sites[name]
		attention, isAttention := site.layer.(*nn.MultiheadAttention)
		switch {
		case site.isOutProj:
		case isAttention:
			e.addAttention(op, name, attention)
		case site.isAdapted():
			e.addAdapter(op, name, *site.adapter)
			e.adapters[e.theirs(name)] = (*site.adapter).Config
		}
	}
	if len(e.adapters) == 0 {
		fault.Fail(op, fault.ErrArgument, "the model has no adapter; see nn.AddLoRA")
	}
}

func (e *peftExport) addAdapter(op, module string, a *nn.LoRA) {
	if e.theirs(module) == "" {
		fault.Fail(op, fault.ErrArgument, "PEFT adapts the layers within a model, and this one is the root; "+
			"give it a name with serialize.Rename")
	}
	e.add(op, e.theirs(module)+"."+peft.A, a.A)
	e.add(op, e.theirs(module)+"."+peft.B, a.B)
	e.adapts[a.A], e.adapts[a.B] = true, true
}

func (e *peftExport) add(op, name string, t *tensor.Tensor) {
	if other := e.tensors[name]; other != nil && other != t {
		fault.Fail(op, fault.ErrArgument, "Rename gives the name %s to two tensors", name)
	}
	e.tensors[name] = t
}

// addAttention gives both projections an adapter if either has one, since PEFT does. One of zeros adds nothing.
func (e *peftExport) addAttention(op, name string, m *nn.MultiheadAttention) {
	in, out := m.InProjLoRA, m.OutProj.LoRA
	zerosLike := func(other *nn.LoRA, weight *tensor.Tensor) *nn.LoRA {
		a, b := tensor.Zeros(other.Config.Rank, weight.Size(1)), tensor.Zeros(weight.Size(0), other.Config.Rank)
		return &nn.LoRA{A: a, B: b, Config: other.Config}
	}
	switch {
	case in == nil && out == nil:
		return
	case in == nil:
		in = zerosLike(out, m.InProjWeight)
	case out == nil:
		out = zerosLike(in, m.OutProj.Weight)
	case in.Config.Rank != out.Config.Rank || in.Config.Scale() != out.Config.Scale():
		fault.Fail(op, fault.ErrArgument, "the two adapters of %s differ in rank or scale, and PEFT's cannot", name)
	}
	e.addAdapter(op, name, in)
	e.adapts[out.B] = true
	b := (*tensor.Tensor)((*memory.Tensor)(out.B).Exact()).Detach().DivScalar(peft.OutProjFactor)
	e.addAdapter(op, fields.Join(name, "out_proj"), &nn.LoRA{A: out.A, B: b})
	e.adapters[e.theirs(name)] = in.Config
}

// addTrained adds the other parameters that are not frozen. It returns the layers that PEFT can be told to save whole,
// and adds all their tensors. PEFT loads the rest by their names, but does not go on training them.
func (e *peftExport) addTrained() (layers []string) {
	const op = "SavePEFT"
	for _, p := range e.found.Params() {
		if p.Frozen() || e.adapts[(*tensor.Tensor)(p.Tensor)] {
			continue
		}
		e.add(op, e.theirs(p.Name), (*tensor.Tensor)(p.Tensor))
		layer := fields.Parent(p.Name)
		if !state.WithinAny(e.theirs(layer), layers) && e.canSaveWhole(layer) {
			layers = append(layers, e.theirs(layer))
		}
	}
	for _, t := range e.found.Tensors {
		if !t.Tag.Has(fields.Derived) && state.WithinAny(e.theirs(t.Name), layers) {
			e.add(op, e.theirs(t.Name), (*tensor.Tensor)(t.Tensor))
		}
	}
	return layers
}

// canSaveWhole is false if PEFT's copy of a layer would lose a tie, an adapter or a frozen flag, or if its name is the
// end of another's, which PEFT would look for too.
func (e *peftExport) canSaveWhole(layer string) bool {
	theirs := e.theirs(layer)
	for module := range e.adapters {
		if state.WithinAny(theirs, []string{module}) || state.WithinAny(module, []string{theirs}) {
			return false
		}
	}
	for _, t := range e.found.Tensors {
		_, inside := fields.Within(t.Name, layer)
		if inside && (t.Frozen() || e.found.Sharer(t.Name, t.Tensor) != "") {
			return false
		}
		for other := range fields.Prefixes(fields.Parent(e.theirs(t.Name))) {
			if other != theirs && strings.HasSuffix(other, theirs) {
				return false
			}
		}
	}
	return true
}

// snapshot has nothing but the tensors, so that the file is as PEFT's own.
func (e *peftExport) snapshot(op string) (*state.Snapshot, error) {
	isAdapted := func(module string) bool { return e.tensors[module+"."+peft.A] != nil }
	keyed := map[string]*tensor.Tensor{}
	for name, t := range e.tensors {
		keyed[peft.Wrap(name, isAdapted)] = t
	}
	taken, err := state.Take(op, keyed)
	if err != nil {
		return nil, err
	}
	weights := state.NewForeign()
	weights.Metadata = map[string]string{"format": "pt"}
	arrays := taken.Everything()
	for key := range keyed {
		weights.Arrays[key] = arrays[key]
		if first, tied := taken.Ties[key]; tied {
			weights.Arrays[key] = arrays[first]
		}
	}
	return weights, nil
}
