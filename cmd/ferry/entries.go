package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/exactjson"
)

// describeEntries describes all that a snapshot has beside its tensors' elements, by name.
func describeEntries(s *state.Snapshot) map[string]string {
	all := map[string]string{}
	for name, p := range placeholders(s) {
		all[name] = "placeholder for " + p.What
	}
	for name, a := range s.Everything() {
		all[name] = fmt.Sprint(a.DType, " ", a.Shape)
	}
	for name, p := range s.Params {
		if p.Half != "" {
			all[name] += ", master of " + p.Half
		}
		if p.Frozen {
			all[name] += ", frozen"
		}
	}
	for name, o := range s.Base {
		values := o.Digests[o.DType]
		if o.Mean {
			values = "equal to its parameter"
		}
		all[name] = fmt.Sprintf("%s %v, left out, %s", o.DType, o.Shape, values)
	}
	for name, v := range s.Views {
		all[name] = cmp.Or(all[name], fmt.Sprint(v.Shape)) + ", view of " + v.Of
	}
	for name, first := range s.Ties {
		all[name] = "tied to " + first
	}
	for name, stream := range s.Streams {
		all[name] = fmt.Sprintf("random stream, seed %d, position %d", stream.Seed, stream.Position)
	}
	for _, table := range []map[string]json.RawMessage{s.Values, s.Config} {
		for name, text := range table {
			all[name] = "= " + string(text)
		}
	}
	return all
}

// placeholders has a name for one that is the root.
func placeholders(s *state.Snapshot) map[string]state.Placeholder {
	named := map[string]state.Placeholder{}
	for name, p := range s.Placeholders {
		named[cmp.Or(name, "(root)")] = p
	}
	return named
}

func brief(text string) string { return state.Printable(exactjson.Brief([]byte(text))) }

// ordered sorts names part by part, with layer 2 before layer 10.
func ordered(names iter.Seq[string]) []string {
	digits := func(part string) int {
		if strings.Trim(part, "0123456789") == "" {
			return len(part)
		}
		return 1 << 30 // a word comes after every number
	}
	var split [][]string
	for name := range names {
		split = append(split, strings.Split(name, "."))
	}
	comparePart := func(x, y string) int { return cmp.Or(digits(x)-digits(y), strings.Compare(x, y)) }
	slices.SortFunc(split, func(a, b []string) int { return slices.CompareFunc(a, b, comparePart) })
	sorted := make([]string, len(split))
	for i, parts := range split {
		sorted[i] = strings.Join(parts, ".")
	}
	return sorted
}
