// Package fields reads what a struct's declaration says about its state: each
// field's name in a checkpoint, and its `ferry` tag.
package fields

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode"
)

// A Tag is a set of the words of a `ferry:"…"` tag.
type Tag uint16

// The words. docs/modules.md defines them.
const (
	State Tag = 1 << iota
	Config
	Wide
	Derived
	Host
	Ref
	Skip
	Inline
	Optional
	Mode
)

var words = map[string]Tag{
	"state": State, "config": Config, "wide": Wide, "derived": Derived, "host": Host,
	"ref": Ref, "-": Skip, "inline": Inline, "optional": Optional, "mode": Mode | State,
}

// Has reports whether t has any of the words in other.
func (t Tag) Has(other Tag) bool { return t&other != 0 }

// A Field is one field of a struct that is not blank.
type Field struct {
	Name     string
	Tag      Tag
	Type     reflect.Type
	Embedded bool
	index    int
}

// In returns the field of an addressable struct, writable even if it is unexported.
func (f Field) In(v reflect.Value) reflect.Value {
	return reflect.NewAt(f.Type, v.Field(f.index).Addr().UnsafePointer()).Elem()
}

type declaration struct {
	fields   []Field
	delegate Delegate
	err      error
}

var declarations sync.Map // by reflect.Type

// Of lists a struct type's fields, those tagged "-" included.
func Of(t reflect.Type) ([]Field, error) {
	d := declared(t)
	return d.fields, d.err
}

func declared(t reflect.Type) *declaration {
	cached, ok := declarations.Load(t)
	if !ok {
		cached, _ = declarations.LoadOrStore(t, new(declare(t)))
	}
	return cached.(*declaration)
}

// A Delegate is a blank field through which a struct has methods for ferry's own packages, without exporting them.
type Delegate interface {
	// For returns what has those methods, given a pointer to the struct.
	For(owner any) any
}

// Methods returns what to ask for the methods of an addressable struct: its delegate's answer, or a pointer to it.
func Methods(v reflect.Value) any {
	pointer := v.Addr().Interface()
	if delegate := declared(v.Type()).delegate; delegate != nil {
		return delegate.For(pointer)
	}
	return pointer
}

func declare(t reflect.Type) (d declaration) {
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Name == "_" {
			if delegate, ok := reflect.TypeAssert[Delegate](reflect.Zero(f.Type)); ok {
				d.delegate = delegate
			}
			continue
		}
		field := Field{Name: SnakeCase(f.Name), Type: f.Type, Embedded: f.Anonymous, index: i}
		for word := range strings.FieldsFuncSeq(f.Tag.Get("ferry"), func(r rune) bool { return r == ',' || r == ' ' }) {
			if words[word] == 0 {
				d.err = fmt.Errorf("field %s of %s has the tag %q, which is not "+
					"state, mode, config, wide, derived, host, ref, inline, optional or -",
					f.Name, t, word)
			}
			field.Tag |= words[word]
		}
		if field.Tag.Has(State) && field.Tag.Has(Config) {
			d.err = fmt.Errorf("field %s of %s is tagged both state and config", f.Name, t)
		}
		if field.Tag.Has(Mode) && f.Type.Kind() != reflect.Bool {
			d.err = fmt.Errorf("field %s of %s is tagged mode, and only a bool can be", f.Name, t)
		}
		d.fields = append(d.fields, field)
	}
	return d
}

// SnakeCase turns RunningMean into running_mean, FC1 into fc1 and TokenIDs into token_ids.
func SnakeCase(name string) string {
	var b strings.Builder
	runes := []rune(name)
	lower := func(i int) bool { return i < len(runes) && unicode.IsLower(runes[i]) }
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			plural := lower(i+1) && runes[i+1] == 's' && !lower(i+2)
			if !unicode.IsUpper(runes[i-1]) || lower(i+1) && !plural {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

// Join joins two parts of a name with a dot. Either may be empty.
func Join(prefix, name string) string {
	if prefix == "" || name == "" {
		return prefix + name
	}
	return prefix + "." + name
}

// Addressable returns a copy of v that can be written to.
func Addressable(v reflect.Value) reflect.Value {
	twin := reflect.New(v.Type()).Elem()
	twin.Set(v)
	return twin
}

// MaxDepth is how deeply values may nest.
const MaxDepth = 1000
