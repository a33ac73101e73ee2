package fields

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// A Pattern chooses names, in the same way wherever ferry takes one.
//
// It chooses each name that it equals or matches by the rules of [path.Match], in which a * spans dots, and all that
// lies under that name. One whose last part starts with a * is about how names end, and matches whole names only: so
// "*bias" does not choose the weight of a layer that is named position_bias.
type Pattern string

// Valid reports whether path.Match accepts p. One that it does not accept still chooses the name that it equals.
func (p Pattern) Valid() bool {
	_, err := path.Match(string(p), "")
	return err == nil
}

// Chooses reports whether p chooses name.
func (p Pattern) Chooses(name string) bool {
	pattern := string(p)
	if _, under := Within(name, pattern); under {
		return true
	}
	if !strings.ContainsAny(pattern, `*?[\`) {
		return false
	}
	wholeOnly := strings.HasPrefix(pattern[strings.LastIndexByte(pattern, '.')+1:], "*")
	for prefix := range Prefixes(name) {
		if matches, _ := path.Match(pattern, prefix); matches || wholeOnly {
			return matches
		}
	}
	return false
}

// Patterns choose what any of them chooses.
type Patterns []string

// Choose reports whether any of ps chooses name.
func (ps Patterns) Choose(name string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return Pattern(p).Chooses(name) })
}

// Prefixes yields a name and then each shorter run of its parts: a.b.c, a.b, a.
func Prefixes(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := len(name); end > 0 && yield(name[:end]); {
			end = strings.LastIndexByte(name[:end], '.')
		}
	}
}

// Within reports whether name is prefix or lies under it, and returns the rest.
func Within(name, prefix string) (rest string, ok bool) {
	if prefix == "" {
		return name, true
	}
	rest, ok = strings.CutPrefix(name, prefix)
	return strings.TrimPrefix(rest, "."), ok && (rest == "" || rest[0] == '.')
}

// Parent is name without its last part.
func Parent(name string) string { return name[:max(0, strings.LastIndexByte(name, '.'))] }
