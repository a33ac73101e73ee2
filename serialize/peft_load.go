package serialize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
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

// LoadPEFT gives model the low-rank adapters that Hugging Face's PEFT has saved in the folder dir, and whatever was
// trained beside them. The model has its base's weights already. On an error nothing has changed. It takes the options
// From, and Rename, which sees PEFT's names without "base_model.model.".
//
// A model without adapters gets them as from nn.AddLoRA, in evaluation mode, and all that is not in the file is frozen.
// One that has adapters must have the file's, with the same ranks and scales, and only their values change.
//
// A setting that makes them more than plain LoRA, such as use_dora, gives an error that wraps errors.ErrUnsupported.
func LoadPEFT(dir string, model any, opts ...Option) error {
	s := configure("LoadPEFT", opts)
	dir, err := s.locate(context.Background(), dir)
	if err := cmp.Or(err, s.allow("From", "Rename")); err != nil {
		return checkpoint.Blame("load", dir, err)
	}
	path := func(name string) string { return filepath.ToSlash(store.Join(peftFolder(dir), name)) }
	config, err := s.readPEFTConfig(path(peft.ConfigFile))
	if err != nil {
		return err
	}
	renamings := s.renamings
	s.renamings = nil
	load := func(file *state.Snapshot) error {
		l := &peftLoad{config: config, file: file, model: model, renamings: renamings}
		return l.run(s.Op)
	}
	err = inspect("load", path(peft.WeightsFile), nil, &s, load)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if older := inspect("load", path(peft.OlderWeightsFile), nil, &s, load); !errors.Is(older, fs.ErrNotExist) {
		return older
	}
	return err
}

func (s *settings) readPEFTConfig(path string) (config *peft.Config, err error) {
	defer func() { err = checkpoint.Blame("load", path, err) }()
	file, err := s.files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return peft.ReadConfig(file)
}

// A peftLoad gives the file's tensors the model's names, and attaches the adapters that they need. The rest is an
// ordinary load, and if that fails the adapters are taken away again.
type peftLoad struct {
	config    *peft.Config
	file      *state.Snapshot
	model     any
	renamings []state.Renaming

	found *walk.Found
	sites map[string]adapterSite
	// wanted has the settings of the file's adapters, by the names of their sites.
	wanted map[string]nn.LoRAConfig
	// arrays has the file's under the model's names.
	arrays   map[string]*state.Array
	problems []Problem
}

func (l *peftLoad) run(op string) (err error) {
	defer fault.Recover(&err)
	l.found = walk.Must(op, l.model)
	l.sites = adapterSites(l.found)
	l.wanted, l.arrays = map[string]nn.LoRAConfig{}, map[string]*state.Array{}
	for _, key := range slices.Sorted(maps.Keys(l.file.Arrays)) {
		l.place(key)
	}
	for _, key := range slices.Sorted(maps.Keys(l.file.Placeholders)) {
		l.problem(key, "the file has %s, which ferry cannot read", l.file.Placeholders[key].What)
	}
	hasAdapters := slices.ContainsFunc(slices.Collect(maps.Values(l.sites)), adapterSite.isAdapted)
	l.checkAdapters(hasAdapters)
	if l.problems != nil {
		return &Mismatch{Problems: l.problems}
	}

	if !hasAdapters {
		defer l.detachOnError(&err)()
		if err := l.attach(); err != nil {
			return err
		}
	}
	weights := state.NewForeign()
	weights.Arrays = l.arrays
	// Without File, no message offers one of Load's options.
	_, err = weights.Restore(l.model, state.Options{
		Op: op, Source: "the file", Destination: "the program", AllowMissing: true,
	})
	return err
}

func (l *peftLoad) problem(name, format string, args ...any) {
	l.problems = append(l.problems, Problem{Name: name, Detail: fmt.Sprintf(format, args...)})
}

// place finds the model's name for one of the file's tensors.
func (l *peftLoad) place(key string) {
	theirs := peft.Unwrap(key)
	name := state.Renamed(theirs, l.renamings)
	module, part := peft.Split(name)
	site, exists := l.sites[module]
	array := l.file.Arrays[key]
	switch {
	case peft.IsRepeat(key):
		return
	case peft.IsOtherAdapters(name):
		l.problem(name, "ferry has adapters for linear layers and attention, and this is of another kind")
		return
	case part == "":
		l.checkUntied(name, theirs)
	case !exists:
		l.problem(name, "the program has no nn.Linear or nn.MultiheadAttention named %s "+
			"(if it has another name, use serialize.Rename)", module)
		return
	default:
		theirModule, _ := peft.Split(theirs)
		if attention := fields.Parent(theirModule); site.isOutProj && l.adaptsInFile(attention) {
			theirModule = attention
			array = l.asPEFTAppliesIt(site, part, array)
		}
		l.want(site, theirModule, part, array.Shape)
		name = site.nameOf(part)
	}
	if l.arrays[name] != nil {
		l.problem(name, "two of the file's tensors have this name")
	}
	l.arrays[name] = array
}

// want notes that a site has an adapter in the file. One of its two tensors has this shape.
func (l *peftLoad) want(site adapterSite, theirModule, part string, shape []int) {
	config, err := l.config.Of(theirModule)
	fits := []int{config.Rank, site.weight.Size(1)}
	if part == peft.B {
		fits = []int{site.weight.Size(0), config.Rank}
	}
	switch {
	case err != nil:
		l.problem(site.nameOf(part), "%v", err)
	case !slices.Equal(shape, fits):
		l.problem(site.nameOf(part), "the file has %v, and a rank of %d on the program's weight of %v takes %v",
			shape, config.Rank, site.weight.Shape(), fits)
	}
	l.wanted[site.name] = config
}

func (l *peftLoad) adaptsInFile(module string) bool {
	for key := range l.file.Arrays {
		if peft.Unwrap(key) == module+"."+peft.A {
			return true
		}
	}
	return false
}

// asPEFTAppliesIt is for a tensor of the adapter of an attention's out_proj.
func (l *peftLoad) asPEFTAppliesIt(site adapterSite, part string, array *state.Array) *state.Array {
	if part != peft.B || !array.DType.IsFloat() {
		return array
	}
	if !l.config.KnowsOutProjFactor() {
		slog.Warn("ferry: this adapter is added twice, as PEFT does up to 0.18; check that the file's PEFT did too",
			"layer", site.name, "peft_version", l.config.Version)
	}
	scaled := *array
	scaled.Fetch = func() (b *memory.Tensor, err error) {
		defer fault.Recover(&err)
		b, err = array.Fetch()
		if err != nil {
			return nil, err
		}
		return (*memory.Tensor)((*tensor.Tensor)(b).MulScalar(peft.OutProjFactor)), nil
	}
	return &scaled
}

// checkUntied refuses a module that PEFT has trained as a copy of its own, if the program shares it.
func (l *peftLoad) checkUntied(name, theirs string) {
	if !l.config.IsTrained(theirs) {
		return
	}
	first := cmp.Or(l.found.Ties[name], name)
	at := slices.IndexFunc(l.found.Tensors, func(t *walk.Tensor) bool { return t.Name == first })
	if at < 0 {
		return // the load reports that
	}
	if other := l.found.Sharer(name, l.found.Tensors[at].Tensor); other != "" {
		l.problem(name, "the program ties it to %s, and modules_to_save has made it a tensor of its own", other)
	}
}

// checkAdapters compares the file's adapters with those that the model has, if it has any.
func (l *peftLoad) checkAdapters(hasAdapters bool) {
	if len(l.wanted) == 0 && l.problems == nil {
		l.problem(peft.A, "no tensor of the file has a name that ends so, as an adapter's does")
	}
	for _, name := range slices.Sorted(maps.Keys(l.sites)) {
		site := l.sites[name]
		theirs, wanted := l.wanted[name]
		switch {
		case wanted && (l.arrays[site.nameOf(peft.A)] == nil || l.arrays[site.nameOf(peft.B)] == nil):
			l.problem(name, "the file has only one of its adapter's two tensors")
		case !hasAdapters || !wanted && !site.isAdapted():
		case !wanted:
			l.problem(name, "the program has an adapter there, and the file has none")
		case !site.isAdapted():
			l.problem(name, "the file has an adapter there, and the program has its own elsewhere; "+
				"load into a model without any")
		default:
			const rounding = 1e-12
			ours := (*site.adapter).Config
			if ours.Rank != theirs.Rank || math.Abs(ours.Scale()/theirs.Scale()-1) > rounding {
				l.problem(name, "the file's adapter has rank %d and scale %g, the program's has rank %d and scale %g",
					theirs.Rank, theirs.Scale(), ours.Rank, ours.Scale())
			}
		}
	}
}

// attach also leaves trainable what PEFT would go on training.
func (l *peftLoad) attach() error {
	rng := tensor.NewRNG(0)
	for _, name := range slices.Sorted(maps.Keys(l.wanted)) {
		site := l.sites[name]
		if site.byValue {
			return fmt.Errorf("%w: the model was passed by value; pass a pointer to it", tensor.ErrArgument)
		}
		if err := nn.AddLoRA(rng, site.layer, l.wanted[name], site.weightField); err != nil {
			return err
		}
		nn.Eval(*site.adapter)
	}
	for _, p := range l.found.Params() {
		_, isAdapted := l.wanted[fields.Parent(p.Name)]
		isBaseWeight := isAdapted && strings.HasSuffix(p.Name, "weight")
		p.SetFrozen(l.arrays[p.Name] == nil || isBaseWeight)
	}
	l.found.WriteBack()
	return nil
}

// detachOnError returns a function that puts the model back as it is now, if there is an error by then.
func (l *peftLoad) detachOnError(err *error) func() {
	params := l.found.Params()
	frozen := make([]bool, len(params))
	for i, p := range params {
		frozen[i] = p.Frozen()
	}
	return func() {
		if *err == nil {
			return
		}
		for _, site := range l.sites {
			*site.adapter = nil
		}
		for i, p := range params {
			p.SetFrozen(frozen[i])
		}
		l.found.WriteBack()
	}
}
