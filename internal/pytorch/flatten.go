package pytorch

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"github.com/ferry/ferry/internal/fields"
	"github.com/ferry/ferry/internal/pickle"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/torchfile"
)

// A pickle can refer to one list many times, so what it unfolds to has limits of its own.
const maxDepth, maxNameBytes = 64, 256 << 20

// A Run is a PyTorch file under ferry's names. Its optimizers and schedulers are not in the snapshot until Match.
type Run struct {
	*state.Snapshot
	root pickle.Value
	// order names the tensors as the file lists them.
	order                  []string
	optimizers, schedulers map[string]*pickle.Dict
	rename                 func(string) string
	room                   int
}

// Import names all that is in a file of the given size.
func Import(f *torchfile.File, size int64) (*Run, error) {
	r := &Run{
		Snapshot: state.NewForeign(), root: f.Root, optimizers: map[string]*pickle.Dict{}, schedulers: map[string]*pickle.Dict{},
		rename: func(name string) string { return name }, room: int(min(maxNameBytes, 1<<20+64*size)),
	}
	return r, r.add("", f.Root, 0)
}

func isOptimizer(d *pickle.Dict) bool {
	return dict(d.Get("state")) != nil && items(d.Get("param_groups")) != nil
}

func isScheduler(d *pickle.Dict) bool {
	return d.Has("_schedulers") || d.Has("last_epoch") && (d.Has("base_lrs") || d.Has("num_bad_epochs"))
}

func (r *Run) add(name string, v pickle.Value, depth int) error {
	if r.room -= len(name) + 16; r.room < 0 || depth > maxDepth {
		return torchfile.Faultf("it nests over %d deep, or unfolds to far more than its size", maxDepth)
	}
	leaf := name
	if leaf == "" {
		leaf = "value"
	}
	switch v := v.(type) {
	case nil:
	case *state.Array:
		if r.Arrays[leaf] != nil {
			return torchfile.Faultf("two tensors have the name %q", leaf)
		}
		r.Arrays[leaf], r.order = v, append(r.order, leaf)
	case *pickle.Dict:
		return r.addDict(name, v, depth)
	case pickle.Tuple, *pickle.List:
		if stored, ok := r.plain(v, depth); ok {
			r.Values[leaf] = stored
			return nil
		}
		for i, item := range items(v) {
			if err := r.add(join(name, strconv.Itoa(i)), item, depth+1); err != nil {
				return err
			}
		}
	default:
		stored, ok := r.plain(v, depth)
		if r.Values[leaf] = stored; !ok {
			return torchfile.Faultf("%q is a bare storage, or unfolds to far more than the file's size", leaf)
		}
	}
	return nil
}

func (r *Run) addDict(name string, d *pickle.Dict, depth int) error {
	if isScheduler(d) {
		r.schedulers[name] = d
		return r.measure(d, depth)
	}
	for key, value := range d.All() {
		var err error
		if isOptimizer(d) && (key == "state" || key == "param_groups") {
			r.optimizers[name], err = d, r.measure(value, depth+1)
		} else {
			err = r.add(join(name, fmt.Sprint(key)), value, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// measure holds what is translated later to the same limits.
func (r *Run) measure(v pickle.Value, depth int) error {
	word, _ := v.(string)
	if err := r.add(word, nil, depth); err != nil {
		return err
	}
	children := items(v)
	for key, value := range dict(v).All() {
		children = append(children, key, value)
	}
	for _, child := range children {
		if err := r.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// plain stores a value that has no dict or tensor in it.
func (r *Run) plain(v pickle.Value, depth int) (stored json.RawMessage, ok bool) {
	switch v := v.(type) {
	case nil:
		stored = json.RawMessage("null")
	case bool, int64, float64, string:
		stored = text(v)
	case pickle.Global:
		stored = text(v.String())
	case pickle.Tuple, *pickle.List:
		stored = []byte{'['}
		for i, item := range items(v) {
			if depth > maxDepth {
				return nil, false
			}
			part, ok := r.plain(item, depth+1)
			if !ok {
				return nil, false
			}
			stored = append(append(stored, ","[:min(i, 1)]...), part...)
		}
		stored = append(stored, ']')
	}
	r.room -= len(stored) + 4
	return stored, stored != nil && r.room >= 0
}

// Rename is the snapshot's, for the optimizers and schedulers too.
func (r *Run) Rename(rules []state.Renaming) (clash string) {
	r.rename = func(name string) string { return state.Renamed(name, rules) }
	for i, name := range r.order {
		r.order[i] = r.rename(name)
	}
	return max(r.Snapshot.Rename(rules), state.RenameKeys(&r.optimizers, rules), state.RenameKeys(&r.schedulers, rules))
}

// Drop is the snapshot's, for the optimizers and schedulers too.
func (r *Run) Drop(patterns ...string) {
	r.Snapshot.Drop(patterns...)
	for _, table := range []map[string]*pickle.Dict{r.optimizers, r.schedulers} {
		maps.DeleteFunc(table, func(name string, _ *pickle.Dict) bool { return fields.Patterns(patterns).Choose(name) })
	}
}
