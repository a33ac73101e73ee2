package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A Placeholder marks what another framework's file has and ferry cannot make, such as an object of a Python class.
// What could be read of it is stored under its name, as usual. None of it needs a place in the destination.
type Placeholder struct {
	// What can follow "the file has".
	What string `json:"what"`
	// Tensor is set for a tensor, which a map that takes all tensors asks for too.
	Tensor bool `json:"tensor,omitempty"`
}

// matchPlaceholders reports each placeholder that the destination has a place for, unless something of it was read.
func (r *restoration) matchPlaceholders() {
	if len(r.Placeholders) == 0 {
		return
	}
	read := prefixesOf(r.entries())
	wanted := map[string]Placeholder{}
	for stored, p := range r.Placeholders {
		name, inside := fields.Within(stored, r.Subtree)
		switch {
		case !inside:
		case !r.holds(name):
			note(&r.account.Overridden, name, "passed over: %s", p.What)
		case !read[stored]:
			wanted[name] = p
		}
	}
	// That its parts are missing is no more than a consequence.
	r.problems = slices.DeleteFunc(r.problems, func(p Problem) bool {
		_, within := lookUp(wanted, p.Name)
		return within
	})
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		r.misfit(cmp.Or(name, walk.RootName), "%s has %s, which ferry cannot read%s",
			r.source, wanted[name].What, r.hint("to go without it", "Skip"))
	}
}

// inUnwantedPlaceholder reports whether a stored name is part of a placeholder that the destination has no place for.
func (r *restoration) inUnwantedPlaceholder(stored string) bool {
	placeholder, within := lookUp(r.Placeholders, stored)
	name, inside := fields.Within(placeholder, r.Subtree)
	return within && inside && !r.holds(name)
}

// storedTensors yields the names of the arrays, and of the tensors that could not be read.
func (s *Snapshot) storedTensors(yield func(string) bool) {
	for name := range s.Arrays {
		if !yield(name) {
			return
		}
	}
	for name, p := range s.Placeholders {
		if p.Tensor && !yield(name) {
			return
		}
	}
}
