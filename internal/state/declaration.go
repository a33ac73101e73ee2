package state

// A resume has three parties: what the program declared when the run began, what the run made of that, and what
// the program declares now. Where the declaration is unchanged the run's state wins, and where it has changed the
// program wins or the load is refused. A file that held only the run's state could not tell a parameter that a hook
// has thawed from one whose Freeze has been taken out of the program.
//
// So a trainer takes a Declaration at its first Fit, and an optimizer outside a trainer at its first Step. A load
// that comes earlier takes it then. It is never changed afterwards, and a snapshot records how it differs from the
// state. The record is a function of the declaration and the state alone, and so does not show where a run stopped.

import (
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"strconv"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A Declaration is what a program said of its run before that began. Its names are relative to its Declarer.
type Declaration struct {
	// Resuming is set by a trainer while it loads from its own folder.
	Resuming bool

	// flags has whether each parameter was frozen, and the value of each mode. It is nil until the run has begun.
	flags map[string]bool
	// left has the same, from when the run last gave control back to the program.
	left map[string]bool
	// base has the mark of each parameter that was frozen, and that the program gave its values.
	base map[string]memory.Mark

	// The rest is for a Program.
	outline outline
	// constants are what the run may turn out never to change. A plain value has the digest of its text.
	constants map[string]digest
	// spentSkips are the patterns of Skip that have let a changed part of the program in.
	spentSkips []string
}

type digest = [sha256.Size]byte

// A Declarer is a struct that has a Declaration: an optimizer, or a Program.
type Declarer interface {
	// Declaration also returns the name of an entry that any snapshot of the Declarer has.
	Declaration() (d *Declaration, witness string)
}

// A Program is a Declarer that has the whole of a run, and whose config and shapes are declared too.
type Program interface {
	Declarer
	// UserState names the field whose constants a load compares with the file's, or is empty.
	UserState() string
}

// Begun reports whether the declaration has been taken.
func (d *Declaration) Begun() bool { return d.flags != nil }

// Begin takes the declaration of a Declarer in which found was found.
func Begin(declarer Declarer, found *walk.Found) {
	d, _ := declarer.Declaration()
	*d = declare(declarer, found)
	d.base = markBase(found)
	for _, t := range found.Tensors {
		if _, listed := d.constants[t.Name]; listed {
			t.MarkUnwritten()
		}
	}
}

// Leave notes the flags as the run leaves them. One that differs at a load has been set by the program since.
func (d *Declaration) Leave(found *walk.Found) { d.left = flagsOf(found) }

func declare(declarer Declarer, found *walk.Found) Declaration {
	d := Declaration{flags: flagsOf(found)}
	if program, ok := declarer.(Program); ok {
		d.outline = outlineOf(found)
		d.constants = constantsOf(found, program.UserState())
	}
	return d
}

func flagsOf(found *walk.Found) map[string]bool {
	flags := map[string]bool{}
	for _, t := range found.Tensors {
		if t.IsParam() && !t.Tag.Has(fields.Derived) {
			flags[t.Name] = t.Frozen()
		}
	}
	for _, slot := range found.Values {
		if slot.Tag.Has(fields.Mode) && !slot.Tag.Has(fields.Derived) {
			flags[slot.Name] = slot.Value.Bool()
		}
	}
	return flags
}

// An outline has, as JSON, each config that is not zero, the shape of each tensor, and a mark for each reference.
type outline map[string]json.RawMessage

// These stand in an outline for a reference, and in a file for what the outline lacked.
var referenceMark, absentMark = json.RawMessage(`"ref"`), json.RawMessage("null")

func shapeText(shape []int) json.RawMessage {
	text := []byte{'['}
	for i, size := range shape {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(size), 10)
	}
	return append(text, ']')
}

func outlineOf(found *walk.Found) outline {
	o := outline{}
	for _, t := range found.Tensors {
		if !t.Tag.Has(fields.Derived) && (t.IsParam() || !t.Tag.Has(fields.Host)) {
			o[t.Name] = shapeText(t.Shape())
		}
	}
	for _, slot := range saved(found.Values, itself) {
		if !slot.Tag.Has(fields.Config) {
			continue
		}
		// A save reports a config that cannot be stored.
		if text, _ := exactjson.EncodeConfig(slot.Value); text != nil {
			o[slot.Name] = text
		}
	}
	for name := range found.Refs {
		o[name] = referenceMark
	}
	return o
}

// outlineAt is the entry that the snapshot's root has in its outline, or nil.
func (s *Snapshot) outlineAt(name string) json.RawMessage {
	if view, ok := s.Views[name]; ok {
		return shapeText(view.Shape)
	}
	if array := s.Arrays[name]; array != nil {
		return shapeText(array.Shape)
	}
	if _, ok := s.Refs[name]; ok {
		return referenceMark
	}
	return s.Config[name]
}

// Past these limits, what a field holds is a buffer, and no setting.
const mostConstants, longestConstant = 256, 4096

func constantsOf(found *walk.Found, field string) map[string]digest {
	constants := map[string]digest{}
	eligible := func(slot walk.Slot) bool {
		_, inside := fields.Within(slot.Name, field)
		exempt := slot.Tag.Has(fields.Derived | fields.Host | fields.Config | fields.Mode)
		return field != "" && inside && !exempt && len(constants) < mostConstants
	}
	for _, t := range found.Tensors {
		if eligible(t.Slot) && t.Owner() == nil && !t.Tag.Has(fields.Wide) {
			constants[t.Name] = digest{}
		}
	}
	for _, slot := range found.Values {
		kind := slot.Value.Kind()
		hasLength := kind == reflect.Slice || kind == reflect.Map || kind == reflect.Array
		if !eligible(slot) || hasLength && slot.Value.Len() > longestConstant {
			continue
		}
		if text, err := exactjson.Encode(slot.Value); err == nil {
			constants[slot.Name] = sha256.Sum256(text)
		}
	}
	return constants
}

// A declarerAt is a Declarer within a root.
type declarerAt struct {
	Declarer
	slot  walk.Slot
	found *walk.Found
}

// declarersIn lists the programs, and if there is none the optimizers. The first to declare a name has the say.
func declarersIn(found *walk.Found) []declarerAt {
	var programs, others []declarerAt
	for _, slot := range saved(found.Structs, itself) {
		switch declarer := fields.Methods(slot.Value).(type) {
		case Program:
			programs = append(programs, declarerAt{declarer, slot, found})
		case Declarer:
			others = append(others, declarerAt{declarer, slot, found})
		}
	}
	if len(programs) > 0 {
		return programs
	}
	return others
}

// entry is the root's name for one of the declarer's.
func (d declarerAt) entry(name string) string {
	return resolve(fields.Join(d.slot.Name, name), d.found.Ties)
}

// target is entry, but for a reference it names what that points to.
func (d declarerAt) target(name string) string {
	return resolve(fields.Join(d.slot.Name, name), d.found.Ties, d.found.Refs)
}

// addFlags adds flags to all under the root's names, where all has none yet.
func (d declarerAt) addFlags(all, flags map[string]bool) {
	for name, value := range flags {
		if _, known := all[d.target(name)]; !known {
			all[d.target(name)] = value
		}
	}
}

// recordDeclarations fills in the part of the index that tells the program's word from the run's.
func (s *Snapshot) recordDeclarations(found *walk.Found) {
	s.Declared = map[string]bool{}
	s.Original = map[string]json.RawMessage{}
	s.Constants = map[string]bool{}
	for _, declarer := range declarersIn(found) {
		d, _ := declarer.Declaration()
		declarer.addFlags(s.Declared, d.flags)
		s.noteChangesToBase(declarer, d)
		s.SpentSkips = append(s.SpentSkips, d.spentSkips...)
		if d.outline != nil {
			s.recordOriginals(declarer, d.outline)
			s.recordConstants(declarer, d.constants)
		}
	}
	for name := range s.Declared {
		if _, isParam := s.Params[name]; !isParam && s.Values[name] == nil {
			delete(s.Declared, name)
		}
	}
}

func (s *Snapshot) recordOriginals(declarer declarerAt, declared outline) {
	known := map[string]bool{}
	for name, original := range declared {
		name = declarer.entry(name)
		known[name] = true
		if !exactjson.Equal(original, s.outlineAt(name)) {
			s.Original[name] = original
		}
	}
	// Other tensors come and go as part of the state.
	for name := range s.structure() {
		if _, inside := fields.Within(name, declarer.slot.Name); inside && !known[name] {
			s.Original[name] = absentMark
		}
	}
}

func (s *Snapshot) recordConstants(declarer declarerAt, constants map[string]digest) {
	for name, declared := range constants {
		name = declarer.entry(name)
		array := s.Arrays[name]
		text := s.Values[name]
		if array != nil && array.Live.Unwritten() || text != nil && sha256.Sum256(text) == declared {
			s.Constants[name] = true
		}
	}
}
