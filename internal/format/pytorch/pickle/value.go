// Package pickle reads and writes the data in Python's pickles, protocols 1 to 5, as Lib/pickletools.py describes them.
//
// A pickle is a program for a stack machine, which may call any function that it can name. This machine calls none:
// it records each call as an [Object], and leaves its meaning to the reader.
//
// The Go libraries for this do not suit files from strangers: gopickle allocates whatever length a file claims,
// and og-rek lacks the BUILD that every state_dict has, and the order of dicts.
package pickle

import "iter"

// A Value is nil, a bool, an int64, a Long, a float64, a string, Bytes, a Tuple, a *List, a *Dict, a Global, an
// *Object, or what stands for a persistent ID. Encode takes an int, a Call and a Persistent too, and no *Object.
type Value = any

// A Long is the decimal digits of an integer that does not fit an int64.
type Long string

// Bytes are Python's bytes or bytearray.
type Bytes string

// A Tuple is Python's.
type Tuple []Value

// A List is Python's, or another collection of items.
type List struct {
	Items []Value
	// Class makes the collection from a list. It is zero for a list itself.
	Class Global
}

// A Global names a class or a function.
type Global struct{ Module, Name string }

func (g Global) String() string { return g.Module + "." + g.Name }

// The classes of the standard containers.
var (
	Set         = Global{"builtins", "set"}
	FrozenSet   = Global{"builtins", "frozenset"}
	OrderedDict = Global{"collections", "OrderedDict"}
	Counter     = Global{"collections", "Counter"}
)

// An Object is the result of a call that was never made, with all that the pickle then gave it.
type Object struct {
	// Class is the class or the function. It is nearly always a Global.
	Class Value
	Args  Tuple
	// New is set if the call is to the class's __new__ alone.
	New bool
	// Items were appended to it, and Entries assigned.
	Items   []Value
	Entries *Dict
	// State is for its __setstate__, or else has its attributes.
	State Value
}

// A Call is one that the reader is asked to make.
type Call struct {
	Func Global
	Args Tuple
}

// A Persistent stands for something outside the pickle.
type Persistent struct{ ID Value }

// A Dict keeps its keys in order. A nil one is empty.
//
// Keys that are None, numbers or strings can be looked up. Any other is only listed.
type Dict struct {
	// Class makes the dict from a plain one. It is zero for a plain one.
	Class Global
	// Attributes are those of an instance of Class.
	Attributes *Dict

	entries []entry
	places  map[Value]int
}

type entry struct{ key, value Value }

// NewDict takes keys and values in turn.
func NewDict(pairs ...Value) *Dict { return new(Dict).Set(pairs...) }

func isIndexed(key Value) bool {
	switch key.(type) {
	case nil, bool, int, int64, Long, float64, string, Bytes:
		return true
	}
	return false
}

func (d *Dict) find(key Value) (place int, found bool) {
	if d == nil || !isIndexed(key) {
		return 0, false
	}
	place, found = d.places[key]
	return place, found
}

// Set takes keys and values in turn, and returns d.
func (d *Dict) Set(pairs ...Value) *Dict {
	for i := 0; i < len(pairs); i += 2 {
		d.set(pairs[i], pairs[i+1])
	}
	return d
}

func (d *Dict) set(key, value Value) {
	if place, found := d.find(key); found {
		d.entries[place].value = value
		return
	}
	if d.places == nil {
		d.places = map[Value]int{}
	}
	if isIndexed(key) {
		d.places[key] = len(d.entries)
	}
	d.entries = append(d.entries, entry{key, value})
}

// Has reports whether there is such a key.
func (d *Dict) Has(key Value) bool {
	_, found := d.find(key)
	return found
}

// Get gives nil for an absent key.
func (d *Dict) Get(key Value) Value {
	place, found := d.find(key)
	if !found {
		return nil
	}
	return d.entries[place].value
}

// Len is the number of entries.
func (d *Dict) Len() int {
	if d == nil {
		return 0
	}
	return len(d.entries)
}

// All yields the entries in order.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i := range d.Len() {
			if !yield(d.entries[i].key, d.entries[i].value) {
				return
			}
		}
	}
}

// Items returns those of a tuple or a list.
func Items(v Value) (items []Value, ok bool) {
	if list, ok := v.(*List); ok {
		return list.Items, true
	}
	items, ok = v.(Tuple)
	return items, ok
}
