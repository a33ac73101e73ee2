package peft

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// overrides are a rank_pattern or an alpha_pattern. Each key is a regular expression for the last parts of a module's
// name, and the first that matches decides, so a map would not do.
type overrides[T int | float64] []override[T]

type override[T int | float64] struct {
	key     string
	matches *regexp.Regexp
	value   T
}

func (all overrides[T]) of(module string, otherwise T) T {
	for _, o := range all {
		if o.matches.MatchString(module) {
			return o.value
		}
	}
	return otherwise
}

// add is for one module, and not for others whose names end in its name.
func (all *overrides[T]) add(module string, value T) {
	*all = append(*all, override[T]{key: "^" + regexp.QuoteMeta(module), value: value})
}

func (all overrides[T]) MarshalJSON() ([]byte, error) {
	table := map[string]T{}
	for _, o := range all {
		table[o.key] = o.value
	}
	return json.Marshal(table)
}

// UnmarshalJSON is given sound JSON.
func (all *overrides[T]) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if start, _ := decoder.Token(); start != nil && start != json.Delim('{') {
		return errors.New("rank_pattern and alpha_pattern must be objects")
	}
	for decoder.More() {
		token, _ := decoder.Token()
		var o override[T]
		o.key, _ = token.(string)
		if decoder.Decode(&o.value) != nil {
			return fmt.Errorf("the pattern %.60q has no %T for its rank or alpha", o.key, o.value)
		}
		var err error
		o.matches, err = regexp.Compile(`^(.*\.)?(` + o.key + `)$`)
		if err != nil {
			return fmt.Errorf("%w: the pattern %.60q is no regular expression that Go reads",
				errors.ErrUnsupported, o.key)
		}
		*all = append(*all, o)
	}
	return nil
}
