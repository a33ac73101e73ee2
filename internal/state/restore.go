package state

// A load is all or nothing, and reports all its problems together. It has four phases.
//
//  1. Match. The walker goes through the destination, and each thing that it finds is looked up in the snapshot. Plain
//     values are set at once, through a journal that can take them back. Each tensor only becomes a fill.
//  2. Revise. What was computed from something that the program has changed must start afresh (revision.go). If there
//     is any, the first match is taken back, and made again without it.
//  3. Stage. The fills are read and checked, and what they need on a device is allocated (stage.go).
//  4. Commit. Nothing can fail any more.
//
// Throughout, a name is the destination's and a stored name is the snapshot's. Likewise ours is the destination's
// value, and theirs the snapshot's.

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/move"
	"github.com/ferry/ferry/internal/state/walk"
)

// Options say how strictly a snapshot is restored.
type Options struct {
	Op string
	// File is set when the snapshot is a file's, and the options below are on offer.
	File bool
	// Source and Destination, if they are set, are what messages call the two sides.
	Source, Destination string
	// Mirror gives the root the snapshot's flags, whatever the two have declared.
	Mirror bool
	// Subtree is the name in the snapshot that the root corresponds to.
	Subtree                  string
	AllowMissing, KeepConfig bool
	// Skip chooses what stays as it is in the root, and Accept what stays if it does not fit.
	Skip, Accept fields.Patterns
	// Problems have been found already, and are reported with the rest.
	Problems []Problem
}

// A Restorer has more to do once its state is back. It cannot refuse.
type Restorer interface{ Restored() }

// A Checker can refuse its plain values once they are set, and again the tensors that were created for its blanks.
type Checker interface{ CheckState() error }

// A restoration matches a snapshot with a root. Go values are changed at once,
// through a journal, and tensors only after everything has been checked and staged.
type restoration struct {
	Options
	root any
	// file is the snapshot as it came.
	file *Snapshot
	// source and destination are what messages call the two sides.
	source, destination string

	parties []party
	// declared and left are the parties' flags, by the destination's names.
	declared, left map[string]bool
	// resumes is set if both sides have a run, and not only weights.
	resumes    bool
	spentSkips []string

	revisions
	// removals are the fields that the run has set to nil.
	removals []reflect.Value
	attempt
}

// An attempt is one matching, which can be taken back.
type attempt struct {
	// The Snapshot lacks what is skipped or starts afresh.
	*Snapshot
	found    *walk.Found
	journal  exactjson.Journal
	staged   *move.Restore
	problems []Problem
	account  Account
	fills    []*fill

	// matchedBy has, for each stored entry that has been matched, the destination's name for it.
	matchedBy map[string]string
	// aliases leads from a first name in the destination to its later ones.
	aliases map[string][]string
	// occupied has every prefix under which something is stored, and held the same for the destination.
	occupied, held map[string]bool
	tensorNames    map[*memory.Tensor]string
	// averaged leads from each mean in the destination to its parameter.
	averaged map[*memory.Tensor]*memory.Tensor

	// changed has the config and flags that the program overrides.
	changed map[string]bool
	// replaced has the entries that keep the program's value for want of a stored one that fits.
	replaced map[string]bool
	// recordUsed is set once a flag has needed a declaration.
	recordUsed bool
	castNoted  bool
	growth
}

// Restore gives root the snapshot's state, or else changes nothing. If the two do
// not fit, the error is or wraps a *Mismatch.
func (s *Snapshot) Restore(root any, opts Options) (account Account, err error) {
	r := &restoration{Options: opts, root: root, file: s.withBaseListed()}
	r.source = cmp.Or(opts.Source, "the source")
	r.destination = cmp.Or(opts.Destination, "the destination")
	if opts.File {
		r.source = "the file"
		r.destination = "the program"
	}
	committed := false
	defer func() {
		if !committed {
			r.takeBack()
		}
	}()
	defer fault.Recover(&err)

	r.rebindAll()
	r.settleSkips()
	r.matchRevised()
	if err := r.check(); err != nil {
		return account, err
	}
	if err := r.stageTensors(); err != nil {
		return account, fmt.Errorf("%w; nothing was changed", err)
	}
	if err := r.check(); err != nil {
		return account, err
	}
	committed = true
	r.commit()
	return r.finishAccount(), nil
}

func (r *restoration) takeBack() {
	if r.staged != nil {
		r.staged.Abandon()
	}
	r.journal.Undo()
	r.attempt = attempt{}
}

// matchRevised matches, and does so again if a Reviser asks for it.
func (r *restoration) matchRevised() {
	r.revisions = revisions{restarts: map[string]string{}, moves: map[string]string{}}
	r.removals = nil
	r.match()
	r.askRevisers()
	if r.again {
		r.match()
	}
}

func (r *restoration) match() {
	r.takeBack()
	r.attempt = attempt{
		Snapshot:  r.file.edited(r.Skip, r.moves),
		staged:    move.NewRestore(r.Op),
		problems:  slices.Clone(r.Problems),
		matchedBy: map[string]string{},
		aliases:   map[string][]string{},
		changed:   map[string]bool{},
		replaced:  map[string]bool{},
	}
	for _, field := range r.removals {
		r.journal.Set(field, reflect.Zero(field.Type()))
	}
	r.prepareGrowth()
	found, err := walk.Walk(r.Op, r.root, r.grow)
	if err != nil {
		panic(err)
	}
	r.found = found
	for name, first := range found.Ties {
		r.aliases[first] = append(r.aliases[first], name)
	}
	if r.declared == nil {
		r.findParties()
	}
	r.matchValues()
	r.matchStreams()
	r.matchTensors()
	r.matchBlanks()
	r.matchReferences()
	r.matchPlaceholders()
	r.matchLeftovers()
	r.compareLayers()
}

func (r *restoration) commit() {
	r.staged.Commit()
	r.found.WriteBack()
	r.redeclare()
	restored := func(t *memory.Tensor) bool { return r.wasRestored(r.nameOf(t)) }
	for _, do := range r.after {
		do(restored)
	}
	for _, slot := range r.found.Structs {
		if restorer, ok := fields.Methods(slot.Value).(Restorer); ok {
			restorer.Restored()
		}
	}
}

// check asks the Checkers, and returns all the problems so far.
func (r *restoration) check() error {
	for _, slot := range r.found.Structs {
		checker, ok := fields.Methods(slot.Value).(Checker)
		if !ok {
			continue
		}
		if err := checker.CheckState(); err != nil {
			r.problem(slot.Name, "%v", err)
		}
	}
	switch {
	case len(r.problems) == 0:
		return nil
	case r.isOutgrown():
		return &Outgrown{&Mismatch{r.problems}}
	}
	return &Mismatch{r.problems}
}

func (r *restoration) problem(name, format string, args ...any) {
	r.problems = append(r.problems, Problem{name, fmt.Sprintf(format, args...)})
}

// misfit is a problem, unless the options accept a change there. The destination then keeps what it has.
func (r *restoration) misfit(name, format string, args ...any) {
	if !r.accepts(name) {
		r.problem(name, format, args...)
		return
	}
	r.replaced[name] = true
	note(&r.account.Fresh, name, format, args...)
}

func (r *restoration) missing(slot walk.Slot) {
	if !r.AllowMissing && !r.accepts(slot.Name) {
		r.problem(slot.Name, "not in %s%s", r.source, r.hint("to keep its current value", "AllowMissing"))
		return
	}
	r.replaced[slot.Name] = true
	note(&r.account.Fresh, slot.Name, "not in %s", r.source)
}

func (r *restoration) hint(purpose, option string) string {
	if !r.File {
		return ""
	}
	return " (" + purpose + ", use serialize." + option + ")"
}

// matchLeftovers goes through what is stored and has found no place.
func (r *restoration) matchLeftovers() {
	root := resolve(r.Subtree, r.Ties)
	var leftovers []string
	for stored := range r.entries() {
		_, inside := fields.Within(stored, root)
		if _, taken := r.matchedBy[stored]; inside && !taken && !r.inUnwantedPlaceholder(stored) {
			leftovers = append(leftovers, stored)
		}
	}
	slices.Sort(leftovers)
	for _, stored := range leftovers {
		name, _ := fields.Within(stored, root)
		name = cmp.Or(name, walk.RootName)
		config, isConfig := r.Config[stored]
		switch {
		case r.accepts(name) || isConfig && r.KeepConfig:
			r.changed[name] = true
			note(&r.account.Overridden, r.highestAbsent(name), "dropped, since %s does not have it", r.destination)
		case isConfig:
			r.differs(name, exactjson.Brief(config), "no such field")
		default:
			hint := r.hint("if it has another name or place", "Rename, Subtree or Skip")
			r.problem(name, "in %s, but not in %s%s", r.source, r.destination, hint)
		}
	}
}

// highestAbsent is the shortest start of a name under which the destination has nothing.
func (r *restoration) highestAbsent(name string) string {
	for !r.holds(fields.Parent(name)) {
		name = fields.Parent(name)
	}
	return name
}

// finishAccount puts together the notes of the Revisers and of the last attempt, in an order of their own.
func (r *restoration) finishAccount() Account {
	var parts []Note
	seen := map[string]bool{"": true}
	for _, name := range r.matchedBy {
		part, _, _ := strings.Cut(name, ".")
		if !seen[part] && r.isState(name) && r.wasRestored(name) {
			seen[part] = true
			parts = append(parts, Note{Name: part})
		}
	}
	r.noteSkips()
	ordered := func(lists ...[]Note) []Note {
		notes := slices.Concat(lists...)
		slices.SortFunc(notes, func(a, b Note) int {
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Detail, b.Detail))
		})
		return slices.Compact(notes)
	}
	return Account{
		Restored:   slices.Concat(ordered(parts), ordered(r.notes.Restored, r.account.Restored)),
		Overridden: ordered(r.notes.Overridden, r.account.Overridden),
		Fresh:      ordered(r.notes.Fresh, r.account.Fresh),
		Warnings:   ordered(r.account.Warnings),
	}
}
