package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state/fields"
)

// lookUp finds the longest start of a name that a table has. The empty name is the start of all.
func lookUp[V any](table map[string]V, name string) (prefix string, ok bool) {
	if len(table) == 0 {
		return "", false
	}
	for prefix := range fields.Prefixes(name) {
		if _, ok := table[prefix]; ok {
			return prefix, true
		}
	}
	_, ok = table[""]
	return "", ok
}

// resolve follows ties, or references, to the name under which a thing is stored.
func resolve(name string, links ...map[string]string) string {
	// A damaged file's ties could go round, or make the name ever longer.
	const longestChain = 16
	for range longestChain {
		before := name
		for _, table := range links {
			if prefix, linked := lookUp(table, name); linked && prefix != "" {
				rest, _ := fields.Within(name, prefix)
				name = fields.Join(table[prefix], rest)
			}
		}
		if name == before {
			break
		}
	}
	return name
}

func concat(all ...iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, names := range all {
			for name := range names {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// entries yields the name of everything that is stored.
func (s *Snapshot) entries() iter.Seq[string] {
	tensors := concat(maps.Keys(s.Arrays), maps.Keys(s.Views), maps.Keys(s.Base))
	return concat(tensors, maps.Keys(s.Streams), maps.Keys(s.Values), maps.Keys(s.Config))
}

// names yields those of the entries, and of the places that hold none.
func (s *Snapshot) names() iter.Seq[string] {
	places := concat(maps.Keys(s.Ties), maps.Keys(s.Blanks), maps.Keys(s.Containers), maps.Keys(s.Placeholders))
	return concat(s.entries(), places)
}

// structure yields the names that only a change of the program adds: parameters, config and references.
func (s *Snapshot) structure() iter.Seq[string] {
	return concat(maps.Keys(s.Params), maps.Keys(s.Config), maps.Keys(s.Refs))
}

// prefixesOf returns the set of the names and of all their starts.
func prefixesOf(names iter.Seq[string]) map[string]bool {
	set := map[string]bool{}
	for name := range names {
		set[""] = true
		for prefix := range fields.Prefixes(name) {
			if set[prefix] {
				break
			}
			set[prefix] = true
		}
	}
	return set
}

// Holds reports whether anything is stored at or under prefix.
func (s *Snapshot) Holds(prefix string) bool {
	prefix = resolve(prefix, s.Ties)
	for name := range concat(s.entries(), maps.Keys(s.Placeholders)) {
		if _, ok := fields.Within(name, prefix); ok {
			return true
		}
	}
	return false
}

// A Renaming replaces the parts From of a name with To.
type Renaming struct{ From, To string }

// Renamed applies each rule in turn, to the parts that no earlier one has written.
func Renamed(name string, rules []Renaming) string {
	const written = "\x00" // marks a part, so that no later rule matches it
	for _, rule := range rules {
		from, to := strings.Trim(rule.From, "."), strings.Trim(rule.To, ".")
		if to != "" {
			to = written + strings.ReplaceAll(to, ".", "."+written)
		}
		if from == "" {
			name = fields.Join(to, name)
		} else if before, after, ok := strings.Cut("."+name+".", "."+from+"."); ok {
			name = fields.Join(fields.Join(strings.TrimPrefix(before, "."), to), strings.TrimSuffix(after, "."))
		}
	}
	return strings.ReplaceAll(name, written, "")
}

// WithinAny reports whether name is, or lies under, one of prefixes.
func WithinAny(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		_, ok := fields.Within(name, prefix)
		return ok
	})
}

// A renamer gives a name's new one, or reports that its entry is dropped.
type renamer func(name string) (renamed string, kept bool)

// relabel replaces each table with one whose keys have been through rename. It returns a name that two entries
// would share, if there is one.
func (s *Snapshot) relabel(rename renamer) (clash string) {
	clash = max(
		relabel(&s.Arrays, rename), relabel(&s.Params, rename), relabel(&s.Views, rename), relabel(&s.Streams, rename),
		relabel(&s.Values, rename), relabel(&s.Config, rename), relabel(&s.Ties, rename), relabel(&s.Refs, rename),
		relabel(&s.Containers, rename), relabel(&s.Blanks, rename), relabel(&s.Layers, rename),
		relabel(&s.Base, rename),
	)
	relabel(&s.Placeholders, rename)
	relabel(&s.Declared, rename)
	relabel(&s.Original, rename)
	relabel(&s.Constants, rename)
	for _, links := range []map[string]string{s.Ties, s.Refs} {
		for name, first := range links {
			if renamed, kept := rename(first); kept {
				links[name] = renamed
			}
		}
	}
	for name, view := range s.Views {
		base, kept := rename(view.Of)
		if kept {
			view.Of = base
			s.Views[name] = view
		} else {
			delete(s.Views, name)
		}
	}
	return clash
}

func relabel[V any](table *map[string]V, rename renamer) (clash string) {
	relabelled := make(map[string]V, len(*table))
	for name, value := range *table {
		name, kept := rename(name)
		if !kept {
			continue
		}
		if _, taken := relabelled[name]; taken {
			clash = max(clash, name)
		}
		relabelled[name] = value
	}
	*table = relabelled
	return clash
}

func byRules(rules []Renaming) renamer {
	return func(name string) (string, bool) { return Renamed(name, rules), true }
}

// Rename changes the names in place. It returns a name that two entries would share, if there is one.
func (s *Snapshot) Rename(rules []Renaming) (clash string) { return s.relabel(byRules(rules)) }

// RenameKeys is Rename for one table.
func RenameKeys[V any](table *map[string]V, rules []Renaming) (clash string) {
	return relabel(table, byRules(rules))
}

// Filter removes each entry whose name keep refuses.
func (s *Snapshot) Filter(keep func(name string) bool) {
	s.relabel(func(name string) (string, bool) { return name, keep(name) })
}

// Drop removes what the patterns choose. The record still says that the run had declared it.
func (s *Snapshot) Drop(patterns ...string) {
	if len(patterns) == 0 {
		return
	}
	declared := s.Declared
	s.Filter(func(name string) bool { return !fields.Patterns(patterns).Choose(name) })
	s.Declared = declared
}

// edited returns s without what skip chooses, and with the moves of a Revision made. s is not changed.
func (s *Snapshot) edited(skip fields.Patterns, moves map[string]string) *Snapshot {
	if len(skip)+len(moves) == 0 {
		return s
	}
	edited := *s
	edited.relabel(func(name string) (string, bool) {
		prefix, moved := lookUp(moves, name)
		if !moved {
			return name, !skip.Choose(name)
		}
		rest, _ := fields.Within(name, prefix)
		return fields.Join(moves[prefix], rest), moves[prefix] != "" && !skip.Choose(name)
	})
	// What the run began with goes by the names that the program had then.
	edited.Original = s.Original
	return &edited
}
