package exactjson

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/state/fields"
)

type binaryCodec interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type textCodec interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// A codec is a value's own way to store itself.
type codec struct {
	form      string
	marshal   func() ([]byte, error)
	unmarshal func([]byte) error
}

// A layout is what has been worked out about a type.
type layout struct {
	hasCodec bool
	// stored are a struct's fields that are stored, by name.
	stored []fields.Field
	err    error
}

var layouts sync.Map // by reflect.Type

func layoutOf(t reflect.Type) *layout {
	cached, ok := layouts.Load(t)
	if !ok {
		cached, _ = layouts.LoadOrStore(t, newLayout(t))
	}
	return cached.(*layout)
}

func newLayout(t reflect.Type) *layout {
	l := &layout{hasCodec: Marshals(t)}
	if t.Kind() != reflect.Struct {
		return l
	}
	// A struct that embeds a marshaler has its methods, but they leave out its other fields.
	for f := range t.Fields() {
		marshals := Marshals(f.Type) || f.Type.Kind() == reflect.Pointer && Marshals(f.Type.Elem())
		if f.Anonymous && marshals && t.NumField() > 1 {
			l.hasCodec = false
		}
	}
	var all []fields.Field
	all, l.err = fields.Of(t)
	for _, f := range all {
		if !f.Tag.Has(fields.Skip|fields.Derived) && !fields.IsLock(f.Type) {
			l.stored = append(l.stored, f)
		}
	}
	slices.SortStableFunc(l.stored, func(a, b fields.Field) int { return strings.Compare(a.Name, b.Name) })
	return l
}

func codecOf(v reflect.Value) (c codec, ok bool) {
	t := v.Type()
	predeclared := t.PkgPath() == "" && t.Kind() != reflect.Struct
	if predeclared || !layoutOf(t).hasCodec {
		return c, false
	}
	if self, ok := v.Addr().Interface().(binaryCodec); ok {
		return codec{"binary", self.MarshalBinary, self.UnmarshalBinary}, true
	}
	self := v.Addr().Interface().(textCodec)
	return codec{"text", self.MarshalText, self.UnmarshalText}, true
}

// Marshals reports whether values of t have methods that store and restore them.
func Marshals(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[binaryCodec]()) || p.Implements(reflect.TypeFor[textCodec]())
}
