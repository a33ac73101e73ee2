// Package pytorch translates between a state.Snapshot and the state_dicts of PyTorch's modules, optimizers and
// schedulers. docs/pytorch.md gives the rules.
package pytorch

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
)

// An outline finds the optimizers and schedulers in a snapshot of ferry's.
type outline struct {
	*state.Snapshot
	optimizers map[string]*optimizer
	// schedulers leads from each one's name to its optimizer.
	schedulers map[string]*optimizer
}

type optimizer struct {
	in              *state.Snapshot
	name, algorithm string
	// groups have their parameters in the order in which PyTorch would list them. The first may be empty.
	groups [][]member
}

// A member is a parameter, by its key in the optimizer's state and by its own name.
type member struct{ key, param string }

func parent(name string) (prefix, last string) {
	at := strings.LastIndexByte(name, '.')
	return name[:max(at, 0)], name[at+1:]
}

func outlineOf(s *state.Snapshot) *outline {
	o := &outline{s, map[string]*optimizer{}, map[string]*optimizer{}}
	order := moduleOrder(s)
	for name, stored := range s.Config {
		prefix, last := parent(name)
		opt := &optimizer{in: s, name: prefix, algorithm: read[string](stored)}
		count := s.Containers[opt.join("groups")].Len
		if last != "algorithm" || count < 1 || count > len(s.Refs)+1 {
			continue
		}
		o.optimizers[prefix], opt.groups = opt, make([][]member, count)
		for _, key := range s.Containers[opt.join("state")].Keys {
			if group, param := read[int](s.Config[opt.join("state", key, "group")]), s.Refs[opt.join("state", key, "param")]; group >= 0 && group < count && s.Arrays[param] != nil {
				opt.groups[group] = append(opt.groups[group], member{key, param})
			}
		}
		for _, group := range opt.groups {
			slices.SortFunc(group, func(a, b member) int { return order(a.param, b.param) })
		}
	}
	for name := range s.Values {
		prefix, last := parent(name)
		within := fields.Join(prefix, "optimizer")
		if opt := o.optimizers[cmp.Or(s.Refs[within], within)]; last == "step" && opt != nil && s.Config[fields.Join(prefix, "schedule")] != nil {
			o.schedulers[prefix] = opt
		}
	}
	return o
}

// moduleOrder compares names as Module.parameters orders them: a module's own first, and then its children's, as declared.
func moduleOrder(s *state.Snapshot) func(a, b string) int {
	first := map[string]int{}
	for name, p := range s.Params {
		for ; name != ""; name, _ = parent(name) {
			if place, seen := first[name]; !seen || p.Place < place {
				first[name] = p.Place
			}
		}
	}
	return func(a, b string) int {
		x, y, shared := strings.Split(a, "."), strings.Split(b, "."), 0
		for shared < min(len(x), len(y))-1 && x[shared] == y[shared] {
			shared++
		}
		depth := func(parts []string) int { return min(len(parts)-shared, 2) }
		left, right := strings.Join(x[:shared+1], "."), strings.Join(y[:shared+1], ".")
		return cmp.Or(depth(x)-depth(y), first[left]-first[right], strings.Compare(left, right))
	}
}

func (o *optimizer) join(parts ...string) string {
	return fields.Join(o.name, strings.Join(parts, "."))
}

func (o *optimizer) config(group int, field string) json.RawMessage {
	return o.in.Config[o.join("groups", strconv.Itoa(group), field)]
}

func (o *optimizer) baseRate(group int) float64 { return read[float64](o.config(group, "lr")) }

// slots names the state's tensors, by the key of their parameter.
func (o *optimizer) slots() map[string][]string {
	slots := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(o.in.Arrays)) {
		if rest, ok := fields.Within(name, o.join("state")); ok {
			key, slot := parent(rest)
			slots[key] = append(slots[key], slot)
		}
	}
	return slots
}
