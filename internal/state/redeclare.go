package state

import (
	"crypto/sha256"
	"maps"

	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A party is a Declarer in the destination of a load.
type party struct {
	declarerAt
	// declaration is its own, or if its run has not begun, one that was taken before the load changed anything.
	declaration Declaration
	begun       bool
}

// findParties notes what the destination declares. It comes before any of its values are set.
func (r *restoration) findParties() {
	r.declared = map[string]bool{}
	r.left = map[string]bool{}
	for _, declarer := range declarersIn(r.found) {
		own, witness := declarer.Declaration()
		p := party{declarerAt: declarer, declaration: *own, begun: own.Begun()}
		if !p.begun {
			found := r.found
			if root := declarer.slot.Value.Addr().Interface(); root != r.root {
				found = walk.Must(r.Op, root)
			}
			p.declaration = declare(declarer.Declarer, found)
		}
		p.addFlags(r.declared, p.declaration.flags)
		p.addFlags(r.left, p.declaration.left)
		r.parties = append(r.parties, p)

		stored := r.stored(declarer.entry(witness))
		r.resumes = r.resumes || r.file.Values[stored] != nil || r.file.Config[stored] != nil
	}
}

// redeclare follows a load that has succeeded. A run that had not begun has begun with it, unless the file knows
// nothing of declarations and has changed no flag: then the declaration can wait, and a save gives the same file.
func (r *restoration) redeclare() {
	for _, p := range r.parties {
		own, _ := p.Declaration()
		if !p.begun && !r.recordUsed && len(r.spentSkips) == 0 {
			continue
		}
		d := p.declaration
		d.left = nil
		if !p.begun {
			d.base = r.adoptBase(p)
		}
		if d.outline != nil {
			r.adoptCreated(p, &d)
			r.adoptConstants(p, &d)
			if own.Resuming {
				d.spentSkips = r.spentSkips
			}
		}
		*own = d
	}
}

// adoptCreated takes what the load has made in blank places as declared, if the saved run had declared it.
func (r *restoration) adoptCreated(p party, d *Declaration) {
	if p.begun {
		return
	}
	for _, name := range r.created {
		stored := r.stored(name)
		own, inside := fields.Within(name, p.slot.Name)
		if !inside || r.Original[stored] != nil {
			continue
		}
		d.outline[own] = r.outlineAt(stored)
		if frozen, known := r.Declared[stored]; known {
			d.flags[own] = frozen
		}
	}
}

// adoptConstants lets what the saved run never changed stay constant, whatever the program had there.
func (r *restoration) adoptConstants(p party, d *Declaration) {
	d.constants = maps.Clone(d.constants)
	isConstant := func(name string) (own string, ok bool) {
		own, inside := fields.Within(name, p.slot.Name)
		return own, inside && r.Constants[r.stored(name)] && r.wasRestored(name)
	}
	for _, slot := range r.found.Values {
		if own, ok := isConstant(slot.Name); ok {
			text, _ := exactjson.Encode(slot.Value) // it has just been decoded
			d.constants[own] = sha256.Sum256(text)
		}
	}
	for _, f := range r.fills {
		if own, ok := isConstant(f.slot.Name); ok && f.live != nil {
			d.constants[own] = digest{}
			f.live.MarkUnwritten()
		}
	}
	for _, t := range r.found.Tensors {
		own, _ := fields.Within(t.Name, p.slot.Name)
		if _, listed := d.constants[own]; listed && !p.begun && !r.wasRestored(t.Name) {
			t.MarkUnwritten()
		}
	}
}
