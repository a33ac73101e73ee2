package exactjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state/fields"
)

// Equal compares two stored values, whatever their spacing and escapes.
func Equal(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errX := parse(a)
	y, errY := parse(b)
	return errX == nil && errY == nil && reflect.DeepEqual(x, y)
}

// Differences names the fields in which two stored configs differ, under the config's own name. The name of a type
// behind an interface is no part of a field's, and where the types differ so does the whole.
func Differences(name string, a, b json.RawMessage) []string {
	x, _ := parse(a) // a zero value has no text
	y, _ := parse(b)
	return differences(name, x, y)
}

func differences(name string, x, y any) (names []string) {
	if reflect.DeepEqual(x, y) {
		return nil
	}
	left, isLeftObject := x.(object)
	right, isRightObject := y.(object)
	if !isLeftObject && x != nil || !isRightObject && y != nil {
		return []string{name}
	}
	both := object{}
	maps.Copy(both, left)
	maps.Copy(both, right)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		isType := strings.Contains(key, ".")
		switch {
		case !isType:
			names = append(names, differences(fields.Join(name, key), left[key], right[key])...)
		case len(both) > 1 || len(left) != len(right):
			return []string{name}
		default:
			names = differences(name, left[key], right[key])
		}
	}
	if len(names) == 0 {
		return []string{name}
	}
	return names
}

// SetConfig gives v the config that is stored in text, and reports whether it could. It cannot if either value holds
// what a config leaves out, such as a function.
func SetConfig(text json.RawMessage, v reflect.Value, journal *Journal) bool {
	if v.Kind() == reflect.Pointer && !v.IsNil() && text != nil {
		return SetConfig(text, v.Elem(), journal)
	}
	ours, err := EncodeConfig(v)
	if err != nil {
		return false
	}
	same, ok := rebuild(ours, v)
	if !ok || !reflect.DeepEqual(same.Interface(), v.Interface()) {
		return false
	}
	fresh, ok := rebuild(text, v)
	if ok {
		journal.Set(v, fresh)
	}
	return ok
}

// rebuild makes a value like v from a stored config, and reports whether that would be stored alike.
func rebuild(text json.RawMessage, v reflect.Value) (reflect.Value, bool) {
	fresh := reflect.New(v.Type()).Elem()
	if text == nil {
		return fresh, true
	}
	if v.Kind() == reflect.Interface && !v.IsNil() && v.Elem().Kind() == reflect.Struct {
		fresh.Set(reflect.Zero(v.Elem().Type()))
	}
	if DecodeConfig(text, fresh) != nil {
		return fresh, false
	}
	again, err := EncodeConfig(fresh)
	return fresh, err == nil && Equal(again, text)
}
