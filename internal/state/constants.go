package state

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A constant is a tensor or a value in a trainer's State that the run has never changed, such as class weights. If
// the program now has another, it may have been edited; but it may also be drawn anew at each start, or stand in
// for the file's. So the file's is restored with a warning, unless the options accept the program's.

func (r *restoration) isConstant(stored string) bool {
	return r.Constants[stored] && !r.Mirror && len(r.parties) > 0 && !r.parties[0].begun
}

// keepsConstant is called for a constant that differs, and reports whether the program's stays.
func (r *restoration) keepsConstant(name string) bool {
	if r.accepts(name) {
		r.changed[name] = true
		note(&r.account.Overridden, name, "the program's value; the run had another")
		return true
	}
	const warning = "the program has another value than the run began with, and the run's is restored; " +
		"to keep the program's, use serialize.Accept(%q)"
	note(&r.account.Warnings, name, warning, fields.Join(r.Subtree, name))
	return false
}

// valueDiffers is false for a value that is still zero or empty, unless the options name it.
func (r *restoration) valueDiffers(slot walk.Slot, theirs json.RawMessage) bool {
	v := reflect.Indirect(slot.Value)
	empty := !v.IsValid() || v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
	ours, err := exactjson.Encode(slot.Value)
	return err == nil && !exactjson.Equal(ours, theirs) && (!empty || r.accepts(slot.Name))
}

// tensorDiffers is false for a tensor of zeros, unless the options name it.
func (r *restoration) tensorDiffers(t *walk.Tensor, array *Array) bool {
	given := r.accepts(t.Name)
	t.Read(r.Op, t.DType(), func(ours []byte) {
		given = given || slices.ContainsFunc(ours, func(b byte) bool { return b != 0 })
	})
	return given && !r.sameValues(t.Tensor, array)
}

// sameValues compares a tensor with an array of its shape. It allows for the rounding of a cast, either way.
func (r *restoration) sameValues(t *memory.Tensor, array *Array) (same bool) {
	if array.omitted != nil {
		return array.omitted.Matches(r.Op, t)
	}
	stored, err := array.Fetch()
	if err != nil {
		return true // if the array is needed, the load reports its damage
	}
	defer stored.Free()
	t = t.Exact()
	for _, dtype := range slices.Compact([]device.DType{t.DType(), stored.DType()}) {
		t.Read(r.Op, dtype, func(ours []byte) {
			stored.Read(r.Op, dtype, func(theirs []byte) { same = same || bytes.Equal(ours, theirs) })
		})
	}
	return same
}
