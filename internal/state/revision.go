package state

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A Reviser has state that was computed from config, or from other state: moments from a parameter, say, or a
// position from a dataset. A load first matches everything, to find out what the program has changed. It then asks
// each Reviser what must start afresh for that, and if anything must, it matches again without.
type Reviser interface{ Revise(*Revision) }

// A Revision tells a Reviser what has changed. All names and patterns are relative to the Reviser.
type Revision struct {
	r      *restoration
	prefix string
}

// revisions is what the Revisers have asked for.
type revisions struct {
	// restarts has the reason for each name in the destination that is not restored.
	restarts map[string]string
	// moves leads from a stored name to another, or to "" if what lies under it is dropped.
	moves map[string]string
	notes Account
	after []func(restored func(*memory.Tensor) bool)
	// again is set if the matching has to be repeated.
	again bool
}

// restart has the next match leave a name in the destination as it is.
func (r *revisions) restart(name, why string) {
	r.restarts[name] = why
	r.again = true
}

// rekey has the next match find what lies under a stored name under another.
func (r *revisions) rekey(stored, to string) {
	r.moves[stored] = to
	r.again = true
}

// drop has the next match do without what lies under a stored name.
func (r *revisions) drop(stored string) { r.rekey(stored, "") }

func (r *restoration) askRevisers() {
	for _, slot := range r.found.Structs {
		if reviser, ok := fields.Methods(slot.Value).(Reviser); ok && !slot.Tag.Has(fields.Derived) {
			reviser.Revise(&Revision{r, slot.Name})
		}
	}
}

func (v *Revision) own(name string) string    { return fields.Join(v.prefix, name) }
func (v *Revision) stored(name string) string { return v.r.stored(v.own(name)) }

// Changed reports whether the program has overridden any config or flag that the patterns choose.
func (v *Revision) Changed(patterns ...string) bool {
	for name := range v.r.changed {
		if rest, inside := fields.Within(name, v.prefix); inside && fields.Patterns(patterns).Choose(rest) {
			return true
		}
	}
	return false
}

// Stored is the snapshot's config of this name, as JSON.
func (v *Revision) Stored(name string) string { return string(v.r.file.Config[v.stored(name)]) }

// Overrides reports whether a parameter is not the saved run's, or is frozen or thawed against the run's word.
func (v *Revision) Overrides(param *memory.Tensor) bool {
	name := v.r.nameOf(param)
	return v.r.isReplaced(name) || v.r.changed[name]
}

// Replaced reports whether any parameter under name is not the saved run's, or one of the run's is gone.
func (v *Revision) Replaced(name string) bool {
	name = resolve(v.own(name), v.r.found.Ties, v.r.found.Refs)
	for _, t := range v.r.found.Tensors {
		if _, inside := fields.Within(t.Name, name); inside && t.IsParam() && v.r.isReplaced(t.Name) {
			return true
		}
	}
	for stored := range v.r.file.Params {
		if _, inside := fields.Within(stored, v.r.stored(name)); inside && v.r.isGone(stored) {
			return true
		}
	}
	return false
}

// ReferrerChanged reports whether a struct that referred to the Reviser in the saved run, as a scheduler does to
// its optimizer, is now gone, skipped or has other config.
func (v *Revision) ReferrerChanged() bool {
	own := v.stored("")
	for ref, target := range v.r.file.Refs {
		referrer, inside := fields.Within(fields.Parent(ref), v.r.Subtree)
		if target != own || !inside {
			continue
		}
		if v.r.leftAlone(referrer) || !v.r.holds(referrer) || (&Revision{v.r, referrer}).Changed("") {
			return true
		}
	}
	return false
}

// Restart leaves what lies under the names as the program has it.
func (v *Revision) Restart(why string, names ...string) {
	for _, name := range names {
		if v.r.occupied[v.stored(name)] && !v.r.leftAlone(v.own(name)) {
			note(&v.r.notes.Fresh, v.own(name), "%s", why)
			v.r.restart(v.own(name), why)
			v.r.drop(v.stored(name))
		}
	}
}

// RestartAll is Restart for the whole Reviser, but for what it only refers to.
func (v *Revision) RestartAll(why string) {
	if v.prefix != "" {
		v.Restart(why, "")
		return
	}
	// The root holds what it refers to.
	referred := map[string]bool{}
	for _, t := range v.r.found.Tensors {
		part, _, _ := strings.Cut(t.Name, ".")
		referred[part] = referred[part] || t.IsParam()
	}
	for name := range concat(v.r.found.Names(), v.r.entries()) {
		name, _ = fields.Within(name, v.r.Subtree)
		if part, _, _ := strings.Cut(name, "."); !referred[part] && !v.r.leftAlone(part) {
			v.Restart(why, part)
			v.r.restarts[part] = why
		}
	}
}

// RemovedByRun sets the field of this name to nil if the saved run began with it, and has removed it since.
func (v *Revision) RemovedByRun(name string, field any) {
	r := v.r
	stored := v.stored(name)
	if r.occupied[stored] || r.leftAlone(v.own(name)) || !r.holds(v.own(name)) {
		return
	}
	declared := false
	for _, p := range r.parties {
		for own, ours := range p.declaration.outline {
			if _, inside := fields.Within(p.entry(own), v.own(name)); !inside {
				continue
			}
			if !r.runChanged(p.entry(own), ours) {
				return
			}
			declared = true
		}
	}
	if declared {
		note(&r.notes.Restored, v.own(name), "none, since the run has removed it")
		r.removals = append(r.removals, reflect.ValueOf(field).Elem())
		r.again = true
	}
}

// After has do called once the load has succeeded. It learns which tensors were restored.
func (v *Revision) After(do func(restored func(*memory.Tensor) bool)) {
	v.r.after = append(v.r.after, do)
}

// Follow is for a map, named table, whose entries were each computed from one parameter. ref names the reference
// to an entry's parameter. An entry goes to the key that its parameter now has, and starts afresh if that is replaced.
func (v *Revision) Follow(table string, ref func(key string) string) {
	r := v.r
	keyOf := map[string]string{} // by the destination's name for a parameter
	for _, key := range v.keys(table) {
		param := r.found.Refs[v.own(ref(key))]
		if r.isReplaced(param) {
			v.Restart("its parameter has changed", fields.Join(table, key))
			r.restart(v.own(fields.Join(table, key)), "")
		} else {
			keyOf[param] = key
		}
	}
	for _, key := range r.file.Containers[v.stored(table)].Keys {
		entry := fields.Join(table, key)
		storedParam, isRef := r.file.Refs[fields.Join(v.stored(""), ref(key))]
		param, taken := r.matchedBy[storedParam]
		ownKey, kept := keyOf[param]
		switch {
		case !isRef || r.leftAlone(v.own(entry)) && !kept:
		case taken && kept && ownKey != key:
			note(&r.notes.Restored, v.own(fields.Join(table, ownKey)), "under another key in %s", r.source)
			r.rekey(v.stored(entry), v.stored(fields.Join(table, ownKey)))
		case r.isGone(storedParam) || taken && !kept && (r.isReplaced(param) || r.accepts(v.own(entry))):
			note(&r.notes.Overridden, v.own(entry), "dropped, since it is for a parameter that is no longer there")
			r.drop(v.stored(entry))
		case taken && !kept:
			hint := r.hint("to drop it", "Accept(\""+fields.Join(r.Subtree, v.prefix)+"\")")
			detail := "is for " + param + ", which is no longer among its parameters" + hint
			r.Problems = append(r.Problems, Problem{Name: v.own(entry), Detail: detail})
			r.drop(v.stored(entry))
		}
	}
}

// Rearranged reports whether the parameters of a table, as Follow takes one, are other ones or in another order.
func (v *Revision) Rearranged(table string, ref func(key string) string) bool {
	keys := v.keys(table)
	storedKeys := v.r.file.Containers[v.stored(table)].Keys
	if len(storedKeys) == 0 {
		return false
	}
	var ours, theirs []string
	for _, key := range keys {
		ours = append(ours, v.r.found.Refs[v.own(ref(key))])
	}
	for _, key := range storedKeys {
		theirs = append(theirs, v.r.matchedBy[v.r.file.Refs[fields.Join(v.stored(""), ref(key))]])
	}
	// A subtree has none of the parameters.
	absent := slices.Max(theirs) == ""
	return len(ours) != len(theirs) || !absent && !slices.Equal(ours, theirs)
}

func (v *Revision) keys(table string) []string {
	at := slices.IndexFunc(v.r.found.Containers, func(slot walk.Slot) bool { return slot.Name == v.own(table) })
	if at < 0 {
		return nil
	}
	return containerOf(v.r.found.Containers[at].Value).Keys
}

func (r *restoration) nameOf(t *memory.Tensor) string {
	if r.tensorNames == nil {
		r.tensorNames = map[*memory.Tensor]string{}
		for _, held := range r.found.Tensors {
			r.tensorNames[held.Tensor] = held.Name
		}
	}
	return r.tensorNames[t]
}

// isReplaced reports whether the destination's parameter of this name is known not to be the saved run's.
func (r *restoration) isReplaced(name string) bool {
	replaced, known := r.replaced[name]
	if known || !r.skips(name) {
		return replaced
	}
	// One that is skipped may have been loaded from elsewhere, or left out of the file on purpose.
	stored := resolve(fields.Join(r.Subtree, name), r.file.Ties)
	_, declared := r.file.Declared[stored]
	replaced = !declared && !r.Foreign
	at := slices.IndexFunc(r.found.Tensors, func(t *walk.Tensor) bool { return t.Name == name })
	if array := r.file.Arrays[stored]; array != nil && at >= 0 {
		t := r.found.Tensors[at]
		replaced = !slices.Equal(array.Shape, t.Shape()) || !r.sameValues(t.Tensor, array)
	}
	r.replaced[name] = replaced
	return replaced
}

// isGone reports whether a stored parameter has no place in the destination, and the options let that pass.
func (r *restoration) isGone(stored string) bool {
	name, inside := fields.Within(stored, r.Subtree)
	_, taken := r.matchedBy[stored]
	return inside && !taken && !r.holds(name) && (r.skips(name) || r.accepts(name))
}
