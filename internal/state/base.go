package state

// A run's base is the parameters that its program builds or loads for itself at each start, and that the run never
// changes. A snapshot may leave them out, and keep their digests. A restoration then leaves them as they are, once it
// has seen that they are the same.
//
// Being frozen is not enough to belong to the base. What a run has trained, and frozen only later, is in no other file.
// So a run marks its frozen parameters when it begins, and its base is those names that still have their marks. Another
// run on the same model has marks of its own, and a parameter that has gone to another name has the wrong one.

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/walk"
)

// An Omitted is a parameter of the base, whose elements are not stored.
type Omitted struct {
	Param
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
	// Digests has one for DType, and one for each narrower dtype that the run might be resumed in.
	Digests map[string]string `json:"sha256,omitempty"`
	// Mean marks what is no parameter, but the average of one in the base, and equal to it. It has no digest.
	Mean bool `json:"mean,omitempty"`
}

// digestBytes of a SHA-256 are kept, since the header may be much of a small checkpoint.
const digestBytes = 16

var floats = []device.DType{device.Float64, device.Float32, device.Float16, device.BFloat16}

func digestOf(op string, t *memory.Tensor, dtype device.DType) string {
	digest := t.Storage().Digest(op, dtype)
	return hex.EncodeToString(digest[:digestBytes])
}

// dtype is SameDType for a name that is no float's.
func (o *Omitted) dtype() device.DType {
	at := slices.IndexFunc(floats, func(d device.DType) bool { return d.String() == o.DType })
	if at < 0 {
		return device.SameDType
	}
	return floats[at]
}

func (o *Omitted) isSound() bool {
	hasShape := fault.Try(func() { memory.Count("", o.Shape) }) == nil
	return hasShape && o.dtype() != device.SameDType && (o.Mean || o.Digests[o.DType] != "") && !o.Grad
}

// Matches compares t's values with those that were left out, in the narrower of the two dtypes.
func (o *Omitted) Matches(op string, t *memory.Tensor) bool {
	dtype := t.Storage().Exact().DType
	if o.Digests[dtype.String()] == "" {
		dtype = o.dtype()
	}
	return t.Compact() && digestOf(op, t, dtype) == o.Digests[dtype.String()]
}

// OmitBase leaves the base out of a snapshot that Take made. Outside a run, that is all the frozen parameters.
func (s *Snapshot) OmitBase(op string) error {
	var names []string
	for name, p := range s.Params {
		if p.Frozen && !p.Grad && s.isAsBuilt(name) {
			names = append(names, name)
		}
	}
	entries := make([]Omitted, len(names))
	errs := make([]error, len(names))
	parallel.For(len(names), func(i int) {
		errs[i] = named(names[i], fault.Try(func() { entries[i] = s.describe(op, names[i]) }))
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	s.Base = map[string]Omitted{}
	base := map[*memory.Tensor]bool{}
	for i, name := range names {
		base[s.Arrays[name].param] = true
		s.Base[name] = entries[i]
		delete(s.Params, name)
		delete(s.Arrays, name)
	}
	return s.omitMeans(op, base)
}

// isAsBuilt reports whether a parameter is as it was before its run began, if it has one.
func (s *Snapshot) isAsBuilt(name string) bool {
	if _, declared := s.Declared[name]; !declared {
		return s.Original[name] == nil
	}
	return !s.Arrays[name].ofTheRun
}

// noteChangesToBase finds the declared parameters that a new start of the program would not build as they are now.
func (s *Snapshot) noteChangesToBase(declarer declarerAt, d *Declaration) {
	for name := range d.flags {
		a := s.Arrays[declarer.target(name)]
		if a != nil && a.param != nil && !a.param.HasMark(d.base[name]) {
			a.ofTheRun = true
		}
	}
}

func (s *Snapshot) describe(op, name string) Omitted {
	a := s.Arrays[name]
	o := Omitted{Param: s.Params[name], DType: a.DType.String(), Shape: a.Shape, Digests: map[string]string{}}
	for _, dtype := range floats {
		if dtype == a.DType || dtype.Size() < a.DType.Size() {
			o.Digests[dtype.String()] = digestOf(op, a.param, dtype)
		}
	}
	return o
}

// markBase begins a run's watch on its frozen parameters.
func markBase(found *walk.Found) map[string]memory.Mark {
	marks := map[string]memory.Mark{}
	for _, t := range found.Tensors {
		if t.IsParam() && t.Frozen() {
			marks[t.Name] = t.MarkUnwritten()
		}
	}
	return marks
}

// adoptBase is markBase for a run that has begun with a load. What it has had to take from a run's file is no base.
func (r *restoration) adoptBase(p party) map[string]memory.Mark {
	overwritten := map[*memory.Tensor]bool{}
	for _, f := range r.fills {
		overwritten[f.live] = r.resumes && !f.untouched
	}
	asBuilt := map[string]*memory.Tensor{}
	for _, t := range r.found.Tensors {
		if t.IsParam() && !overwritten[t.Tensor] {
			asBuilt[t.Name] = t.Tensor
		}
	}
	marks := map[string]memory.Mark{}
	for name, frozen := range p.declaration.flags {
		if t := asBuilt[p.target(name)]; frozen && t != nil {
			marks[name] = t.MarkUnwritten()
		}
	}
	return marks
}

var errOmitted = errors.New("its elements were left out of the file")

// withBaseListed returns s with an array that cannot be fetched for each parameter of the base, so that those are
// matched like any others. s is not changed.
func (s *Snapshot) withBaseListed() *Snapshot {
	if len(s.Base) == 0 {
		return s
	}
	listed := *s
	listed.Base, listed.Arrays, listed.Params = nil, maps.Clone(s.Arrays), map[string]Param{}
	maps.Copy(listed.Params, s.Params)
	refuse := func() (*memory.Tensor, error) { return nil, errOmitted }
	for name, o := range s.Base {
		if !o.Mean {
			listed.Params[name] = o.Param
		}
		listed.Arrays[name] = &Array{DType: o.dtype(), Shape: o.Shape, Fetch: refuse, omitted: &o}
	}
	return &listed
}

// digestBase reads the destination's base on all threads. The comparisons then find the digests known.
func (r *restoration) digestBase() {
	var checks []func()
	for _, t := range r.found.Tensors {
		a := r.Arrays[r.stored(t.Name)]
		hasDigest := a != nil && a.omitted != nil && !a.omitted.Mean
		if hasDigest && !r.isExcluded(t.Slot) && slices.Equal(a.Shape, t.Shape()) {
			checks = append(checks, func() { a.omitted.Matches(r.Op, t.Tensor) })
		}
	}
	parallel.For(len(checks), func(i int) {
		_ = fault.Try(checks[i]) // the comparison fails again, and says why
	})
}

// describeOtherBase says that a tensor is not the one that was left out.
func (r *restoration) describeOtherBase(t *walk.Tensor, o *Omitted) string {
	detail := fmt.Sprintf("%s leaves it out as part of a frozen base, and %s has other values there",
		r.source, r.destination)
	if ours := t.DType().String(); ours != o.DType {
		detail += fmt.Sprintf(" (in %s, where that base was in %s)", ours, o.DType)
	}
	return detail + "; load the same base first" + r.hint("to go on with another", "Accept")
}
