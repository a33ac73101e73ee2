package pytorch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/tensor"
)

type matcher struct {
	*Run
	state.Options
	// ours is the program's state, or nil. found has its live values.
	ours    *outline
	found   *walk.Found
	aliases map[string][]string
	places  map[*state.Array]int
	// paired has, for each of the program's optimizers, the file's group for each of its own.
	paired   map[*optimizer]map[int]theirGroup
	problems []state.Problem
	// updates is the largest step counter, and position the furthest scheduler's.
	updates, position float64
	// models and effort are guess's.
	models []string
	effort int
}

// Match puts the optimizers and schedulers in the snapshot, under the names that root has for their parts. It returns
// what does not fit. With a nil root it goes by the file alone.
func (r *Run) Match(root any, opts state.Options) ([]state.Problem, error) {
	m := &matcher{Run: r, Options: opts, aliases: map[string][]string{}, places: r.listed(), paired: map[*optimizer]map[int]theirGroup{}}
	if root != nil {
		ours, err := state.Take(opts.Op, root)
		if err != nil {
			return nil, err
		}
		m.ours, m.found = outlineOf(ours), walk.Must(opts.Op, root)
		m.findAliases()
		m.gatherValues()
	}
	for _, d := range r.schedulers {
		m.position = max(m.position, positionOf(d))
	}
	for _, name := range slices.Sorted(maps.Keys(r.optimizers)) {
		if own, inside := fields.Within(name, opts.Subtree); inside && !m.isUnwanted(name) {
			m.optimizer(name, own)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.schedulers)) {
		if own, inside := fields.Within(name, opts.Subtree); inside && !m.isUnwanted(name) {
			m.scheduler(name, own)
		}
	}
	m.reportAbsent()
	// A trainer carries on counting.
	if step := join(opts.Subtree, "step"); m.ours != nil && m.ours.Values["step"] != nil && m.ours.optimizers["optimizer"] != nil && m.Values[step] == nil {
		m.Values[step] = text(int64(cmp.Or(m.updates, m.position)))
	}
	return m.problems, m.checkRoom()
}

// isUnwanted reports whether a name lies in a placeholder that the program has no place for.
func (m *matcher) isUnwanted(name string) bool {
	for prefix := range fields.Prefixes(name) {
		_, isPlaceholder := m.Placeholders[prefix]
		own, inside := fields.Within(prefix, m.Subtree)
		if m.ours != nil && isPlaceholder && inside && own != "" {
			return !m.ours.Holds(own)
		}
	}
	return false
}

func (m *matcher) findAliases() {
	byFirst := map[string][]string{}
	for alias, first := range m.ours.Ties {
		byFirst[first] = append(byFirst[first], alias)
	}
	for name := range m.ours.Params {
		for first := name; first != ""; first, _ = parent(first) {
			rest, _ := fields.Within(name, first)
			for _, alias := range byFirst[first] {
				m.aliases[name] = append(m.aliases[name], join(alias, rest))
			}
		}
	}
}

func (m *matcher) problem(name, format string, args ...any) {
	m.problems = append(m.problems, state.Problem{Name: cmp.Or(name, "the root"), Detail: fmt.Sprintf(format, args...)})
}

// keepsSchedule reports whether the options accept another schedule in the scheduler of this name.
func (m *matcher) keepsSchedule(own string) bool {
	return m.KeepConfig || m.Accept.Choose(join(m.Subtree, join(own, "schedule")))
}

// reportAbsent lists the program's optimizers and schedulers that the file lacks, which would else start afresh in silence.
func (m *matcher) reportAbsent() {
	if m.ours == nil || m.AllowMissing {
		return
	}
	for _, own := range slices.Concat(slices.Sorted(maps.Keys(m.ours.optimizers)), slices.Sorted(maps.Keys(m.ours.schedulers))) {
		name := join(m.Subtree, own)
		owner, _ := parent(own)
		if m.optimizers[name] == nil && m.schedulers[name] == nil && !m.Skip.Choose(name) && !m.Accept.Choose(name) && m.ours.schedulers[owner] == nil {
			m.problem(own, "not in the file (to keep its current state, use serialize.AllowMissing)")
		}
	}
}

const elsewhere = "in the file, but not in the program (if it has another name or place, use serialize.Rename, Subtree or Skip)"

// optimizer takes the file's name for one, and the program's.
func (m *matcher) optimizer(name, own string) {
	groups, o := groupsOf(m.optimizers[name]), &optimizer{}
	if m.ours != nil {
		if o = m.ours.optimizers[own]; o == nil {
			m.problem(own, "an optimizer is %s", elsewhere)
			return
		}
	}
	a, label := identify(groups, o.algorithm)
	switch {
	case m.ours == nil && a == nil:
		a, label = unknownAlgorithm, unknownAlgorithm.name
	case m.ours != nil && (a == nil || a.name != o.algorithm):
		m.problem(own, "the file has %s, the program has %s (to leave it out, use serialize.Skip)", label, o.algorithm)
		return
	}
	var indices []int
	var members [][]member
	if m.ours == nil {
		var sure bool
		if members, sure = m.guess(groups); !sure {
			m.problem(own, "the file alone does not show which parameter each state is for, so they are numbered")
		}
		for i := range groups {
			indices = append(indices, i)
		}
	} else if indices, members = m.pair(own, a, groups, o); indices == nil {
		return
	}
	m.Config[join(name, "algorithm")], m.paired[o] = text(label), map[int]theirGroup{}
	rates, scheduled := make([]float64, max(len(o.groups), len(groups))), false
	for i := range o.groups {
		rates[i] = o.baseRate(i)
	}
	for k, g := range groups {
		// Each setting, and each state's group and step, repeats the optimizer's name.
		m.room -= int64(len(name)) * int64(g.Len()+2*len(g.states))
		if m.room < 0 {
			return
		}
		i := indices[k]
		m.paired[o][i], rates[i], scheduled = g, number(g.Get("lr")), scheduled || g.Has("initial_lr")
		for field, stored := range a.config(g.Dict) {
			m.Config[join(name, "groups."+strconv.Itoa(i)+"."+field)] = stored
		}
		for position, p := range members[k] {
			m.state(join(name, "state."+p.key), a, g.states[position])
			m.Config[join(name, "state."+p.key+".group")] = text(i)
		}
	}
	if m.Values[join(name, "rates")] = json.RawMessage("null"); scheduled {
		m.Values[join(name, "rates")] = text(rates)
	}
	if m.ours != nil {
		// What the file has no state for has not been updated yet.
		for key, slots := range o.slots() {
			for _, slot := range slots {
				m.Blanks[join(name, "state."+key+"."+slot)] = true
			}
		}
	}
}

// state adds that of one parameter.
func (m *matcher) state(name string, a *algorithm, own *pickle.Dict) {
	for slot, value := range own.All() {
		m.room -= int64(len(name))
		if value == nil || m.room < 0 {
			continue
		}
		amount := func() float64 { return number(value) }
		if slot == "step" {
			m.Arrays[join(name, "step")] = scalar(tensor.Int64, amount)
			if m.ours != nil {
				m.updates = max(m.updates, amount())
			}
			continue
		}
		switch value := value.(type) {
		case *state.Array:
			m.Arrays[join(name, keyText(slot))] = value
		case int64, float64: // as older versions keep a single number
			m.Arrays[join(name, keyText(slot))] = scalar(tensor.Float64, amount)
		default:
			m.add(join(name, keyText(slot)), value)
		}
		if !a.counts() {
			// ferry's counter tells whether the momentum has begun.
			m.Arrays[join(name, "step")] = scalar(tensor.Int64, func() float64 { return max(1, m.position) })
		}
	}
}

func positionOf(d *pickle.Dict) float64 {
	if links := items(d.Get("_schedulers")); !d.Has("last_epoch") && len(links) > 0 {
		return positionOf(dict(links[0]))
	}
	return number(d.Get("last_epoch"))
}

func (m *matcher) scheduler(name, own string) {
	d, position := m.schedulers[name], positionOf(m.schedulers[name])
	if !(position >= 0 && position < 1<<53) || position != float64(int64(position)) {
		m.problem(own, "the file's position is %v, and must be a whole number of steps", position)
		return
	}
	if m.ours != nil && m.ours.schedulers[own] == nil {
		m.problem(own, "a scheduler is %s", elsewhere)
		return
	}
	if m.Values[join(name, "step")] = text(int64(position)); d.Has("num_bad_epochs") {
		for _, names := range plateauState {
			m.Values[join(name, names[0])] = text(number(d.Get(names[1])))
		}
	}
	if m.ours == nil {
		return
	}
	o := m.ours.schedulers[own]
	c := o.course(int(position))
	if p, ok := plateauOf(m.ours, own); ok {
		if !m.keepsSchedule(own) {
			m.compare(own, c.plateauSettings(p), d)
		}
		m.countCuts(name, o, p)
		return
	}
	if m.keepsSchedule(own) {
		return
	}
	before := len(m.problems)
	m.compare(own, c.settings(scheduleOf(m.ours.Config[join(own, "schedule")])), d)
	for _, slot := range m.found.Values {
		if slot.Name != join(own, "schedule") || len(m.problems) > before {
			continue
		}
		// This also covers the functions, which no file holds.
		for _, i := range slices.Sorted(maps.Keys(m.paired[o])) {
			g := m.paired[o][i]
			if theirs, ours := number(g.Get("lr")), slot.Value.Interface().(sched.Schedule).Rate(c.step, baseRate(g.Dict)); !near(ours, theirs, baseRate(g.Dict)) {
				m.problem(own, "at step %d the file's rate is %g, and the program's schedule gives %g (to keep the program's, use serialize.KeepConfig)", c.step, theirs, ours)
			}
		}
	}
}

// compare reports the settings that differ. A function, on either side, has none.
func (m *matcher) compare(name string, ours, theirs pickle.Value) {
	switch d := dict(ours); {
	case d.Has("lr_lambdas") || dict(theirs).Has("lr_lambdas"):
	case d != nil:
		for key, value := range d.All() {
			if !slices.Contains([]pickle.Value{"last_epoch", "_last_lr", "base_lrs", "_step_count", "T_cur", "T_i", "_scale_fn_custom"}, key) {
				m.compare(join(name, fmt.Sprint(key)), value, dict(theirs).Get(key))
			}
		}
	case items(ours) != nil && len(items(ours)) == len(items(theirs)):
		for i, item := range items(ours) {
			m.compare(join(name, strconv.Itoa(i)), item, items(theirs)[i])
		}
	default:
		a, _ := jsonOf(ours, false)
		b, _ := jsonOf(theirs, false)
		if theirs == nil {
			b = nil
		}
		if string(a) != string(b) && (theirs == nil || !near(number(ours), number(theirs), 0)) {
			m.problem(name, "the file has %.200s, the program has %.200s (to keep the program's, use serialize.KeepConfig)", cmp.Or(string(b), "another kind"), cmp.Or(string(a), "another kind"))
		}
	}
}

// countCuts works out how often the rate has been cut, since PyTorch keeps only the result.
func (m *matcher) countCuts(name string, o *optimizer, p sched.Plateau) {
	const most = 1000
	for cuts := range most {
		fits := len(m.paired[o]) > 0
		for i, g := range m.paired[o] {
			rate := o.baseRate(i)
			for range cuts {
				if lower := max(rate*p.Factor, p.MinLR); rate-lower > 1e-8 {
					rate = lower
				}
			}
			fits = fits && near(rate, number(g.Get("lr")), 0)
		}
		if fits {
			m.Values[join(name, "cuts")] = text(cuts)
			for i := range m.paired[o] {
				delete(m.Config, join(m.Subtree, o.join("groups", strconv.Itoa(i), "lr")))
			}
			return
		}
	}
}
