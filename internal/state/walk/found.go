package walk

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/random"
	"github.com/ferry/ferry/internal/state/fields"
)

// A Slot is a place in the root, with the tags of all the fields that lead to it.
type Slot struct {
	Name  string
	Tag   fields.Tag
	Value reflect.Value
	// Copy is set where Value is part of a root that was passed by value, so that
	// writing to it would have no effect.
	Copy  bool
	depth int
}

// A Tensor is a tensor under its first name.
type Tensor struct {
	Slot
	*memory.Tensor
}

// A Stream is a random stream under its first name.
type Stream struct {
	Slot
	*random.Stream
}

// Found is what a root holds, each thing once.
type Found struct {
	Tensors []*Tensor
	Streams []*Stream
	// Values are the plain values that are tagged state or config.
	Values []Slot
	// Blanks are nil, and could hold a tensor or a stream.
	Blanks []Slot
	// Containers are the slices and maps in which something was found, or whose size is state.
	Containers []Slot
	Structs    []Slot
	// Layers are the structs that have a Forward method, those without fields included.
	Layers []Slot
	// Ties leads from a later name of a tensor, a stream or a struct to its first.
	Ties map[string]string
	// Refs does the same from a field that is tagged ref.
	Refs map[string]string

	writeBacks []func()
}

// Names yields the name of each tensor, stream, value, blank, container and tie.
func (f *Found) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, t := range f.Tensors {
			if !yield(t.Name) {
				return
			}
		}
		for _, s := range f.Streams {
			if !yield(s.Name) {
				return
			}
		}
		for _, slots := range [][]Slot{f.Values, f.Blanks, f.Containers} {
			for _, slot := range slots {
				if !yield(slot.Name) {
					return
				}
			}
		}
		maps.Keys(f.Ties)(yield)
	}
}

// Methods is fields.Methods for a pointer to a struct, and nil for anything else.
func Methods(pointer any) any {
	v := reflect.ValueOf(pointer)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return nil
	}
	return fields.Methods(v.Elem())
}

// WriteBack stores the values that were copied out of maps and interfaces, so that
// changes to their slots take effect. It writes only those that have changed, since
// other goroutines may be reading the rest.
func (f *Found) WriteBack() {
	for _, step := range slices.Backward(f.writeBacks) {
		step()
	}
}

// Sharer returns another name that leads to the elements of t, which is found under name, or else "". A struct that is
// reached twice does not count.
func (f *Found) Sharer(name string, t *memory.Tensor) string {
	if first := f.Ties[name]; first != "" {
		return first
	}
	for _, later := range slices.Sorted(maps.Keys(f.Ties)) {
		if f.Ties[later] == name {
			return later
		}
	}
	for _, other := range f.Tensors {
		if other.Tensor != t && other.Storage() == t.Storage() {
			return other.Name
		}
	}
	return ""
}
