package state

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A fill is stored elements on their way to a slot.
type fill struct {
	slot walk.Slot
	// name is the stored one. It is empty for a slice of numbers.
	name string
	// live is nil for a blank slot.
	live *memory.Tensor
	// view is set if the elements are part of array, and copies are other arrays that must equal it.
	view        *View
	array, grad *Array
	copies      []*Array
	// frozen is for a parameter.
	frozen bool
	// resized is set for a parameter that has been given the stored shape, and no values.
	resized bool
	// untouched is set for one that has the stored values already.
	untouched bool

	values, gradValues *memory.Tensor
}

func (r *restoration) holdsTensor(name string) bool {
	_, isView := r.Views[name]
	return isView || r.Arrays[name] != nil
}

func (r *restoration) newFill(slot walk.Slot, name string, live *memory.Tensor) *fill {
	f := &fill{slot: slot, name: name, live: live, array: r.Arrays[name], frozen: r.Params[name].Frozen}
	if _, isParam := r.Params[name]; !isParam && live != nil {
		f.frozen = live.Frozen()
	}
	if view, ok := r.Views[name]; ok {
		f.view = &view
		f.array = r.Arrays[view.Of]
	}
	if r.Params[name].Grad {
		f.grad = r.Arrays[name+gradSuffix]
		r.matchedBy[name+gradSuffix] = slot.Name
	}
	return f
}

func (r *restoration) blankFill(slot walk.Slot, name string) *fill {
	f := r.newFill(slot, name, nil)
	if f.array.omitted != nil {
		const detail = "%s leaves it out as part of a frozen base, and %s has no tensor there; load that base first%s"
		r.problem(slot.Name, detail, r.source, r.destination, r.hint("to go without it", "Skip"))
	}
	if _, taken := r.matchedBy[name]; !taken {
		r.matchedBy[name] = slot.Name
		if _, isParam := r.Params[name]; isParam {
			r.created = append(r.created, slot.Name)
		}
		if f.view != nil && f.view.Tracked {
			r.refuseView(f)
		}
	}
	return f
}

func (r *restoration) refuseView(f *fill) {
	r.problem(f.slot.Name, "%s has a view of the parameter %s, and %s does not have the same view",
		r.source, f.view.Of, r.destination)
}

func (f *fill) shape() []int {
	if f.view != nil {
		return f.view.Shape
	}
	return f.array.Shape
}

func (r *restoration) matchTensors() {
	r.digestBase()
	r.averaged = averagedIn(r.found)
	listed := map[*memory.Tensor]bool{}
	for _, t := range r.found.Tensors {
		listed[t.Tensor] = true
	}
	for _, t := range r.found.Tensors {
		names := slices.DeleteFunc(r.candidates(t.Name), func(name string) bool { return !r.holdsTensor(name) })
		viewsParam := !t.IsParam() && listed[t.Owner()]
		switch err := t.Usable(r.Op); {
		case r.isExcluded(t.Slot) || len(names) == 0 && r.Foreign && viewsParam:
		case len(names) == 0 && r.Foreign && strings.HasSuffix("."+t.Name, ".num_batches_tracked"):
			// PyTorch does without it too, since its older files and those from other frameworks have none.
		case err != nil:
			r.problem(t.Name, "%v", errors.Unwrap(err))
		case len(names) > 0:
			if r.take(names[0], t.Slot) {
				r.matchTensor(t, names, viewsParam)
			}
		case r.Blanks[r.stored(t.Name)] && !t.IsParam() && !t.Tag.Has(fields.Optional):
			if r.writable(t.Slot) {
				r.journal.Set(t.Value, reflect.Zero(t.Value.Type()))
			}
		default:
			r.missing(t.Slot)
		}
	}
}

// matchTensor takes the stored names that t can go by. viewsParam is set if it is a view of a parameter in the root.
func (r *restoration) matchTensor(t *walk.Tensor, names []string, viewsParam bool) {
	f := r.newFill(t.Slot, names[0], t.Tensor)
	r.takeCopies(f, names[1:])
	_, isParam := r.Params[f.name]
	switch {
	case f.array.DType != t.DType() && (!f.array.DType.IsFloat() || !t.DType().IsFloat()):
		r.misfit(t.Name, "%s has %s, %s has %s", r.source, f.array.DType, r.destination, t.DType())
	case !r.fitShape(t, f):
		r.misfit(t.Name, "%s has %v, %s has %v", r.source, f.shape(), r.destination, t.Shape())
	case f.view != nil && (f.view.Tracked || t.Owner() != nil):
		r.matchParamView(f, viewsParam)
	case viewsParam && !r.Foreign, isParam && !t.IsParam() && t.Owner() != nil:
		r.problem(t.Name, "%s has a tensor of its own, and %s has a view of a parameter", r.source, r.destination)
	case f.array.omitted != nil && f.view != nil:
		// A view has its values from the base, which is compared under its own name.
		if t.Storage().Param == nil || !t.IsView() {
			r.refuseView(f)
		}
	case f.array.omitted != nil && f.array.omitted.Mean:
		r.remakeMean(f)
	case f.array.omitted != nil && !f.array.omitted.Matches(r.Op, t.Tensor):
		r.misfit(t.Name, "%s", r.describeOtherBase(t, f.array.omitted))
	case r.isChangedConstant(t, f) && r.keepsConstant(t.Name):
	default:
		if isParam && t.IsParam() {
			f.frozen = r.settleFlag(t.Name, f.name, frozenFlag, t.Frozen(), f.frozen)
			r.noteCast(t, f)
		}
		r.fills = append(r.fills, f)
	}
}

// matchParamView is for a stored view, where either side's is of a parameter. Such a view gets its values with the
// parameter's, so the two sides need only agree, unless the parameter lies outside the subtree that is loaded.
func (r *restoration) matchParamView(f *fill, viewsParam bool) {
	ours := f.live.View()
	switch {
	case !viewsParam && r.Subtree != "" && f.array.omitted == nil:
		r.fills = append(r.fills, f)
	case !viewsParam || ours.Offset != f.view.Offset || !slices.Equal(ours.Strides, f.view.Strides):
		r.refuseView(f)
	}
}

// isChangedConstant reports whether the program now has other values in a tensor that the run never changed.
func (r *restoration) isChangedConstant(t *walk.Tensor, f *fill) bool {
	isComparable := f.view == nil && slices.Equal(f.shape(), t.Shape())
	return r.isConstant(f.name) && isComparable && r.tensorDiffers(t, f.array)
}

// takeCopies takes a tied weight's other names, under each of which PyTorch lists it.
func (r *restoration) takeCopies(f *fill, names []string) {
	for _, name := range names {
		if _, taken := r.matchedBy[name]; taken || !r.Foreign {
			continue
		}
		r.matchedBy[name] = f.slot.Name
		if twin := r.Arrays[name]; twin != nil && twin != f.array {
			f.copies = append(f.copies, twin)
		}
	}
}

// fitShape reports whether t can take the stored shape: if that is its own, if t is a history of another length,
// or if the run has changed it from the one that the program still declares.
func (r *restoration) fitShape(t *walk.Tensor, f *fill) bool {
	theirs, ours := f.shape(), t.Shape()
	isHistory := t.Tag.Has(fields.Host) && t.Owner() == nil && len(ours) > 0 && len(theirs) > 0
	if slices.Equal(theirs, ours) || isHistory && (t.View().Len() == 0 || slices.Equal(ours[1:], theirs[1:])) {
		return true
	}
	if f.array.omitted != nil {
		return false
	}
	if !r.runChanged(t.Name, shapeText(ours)) || t.Owner() != nil && (!t.IsParam() || f.view != nil) {
		return false
	}
	note(&r.account.Restored, t.Name, "%v, as the run left it; it began as %v", theirs, ours)
	if t.IsParam() {
		r.staged.Resize(t.Tensor, theirs)
		f.resized = true
	}
	return true
}

// noteCast says once that a run goes on in another dtype than it was saved in.
func (r *restoration) noteCast(t *walk.Tensor, f *fill) {
	theirs := cmp.Or(r.Params[f.name].HalfDType(), f.array.DType)
	if r.resumes && !r.castNoted && theirs != t.DType() {
		r.castNoted = true
		note(&r.account.Overridden, "dtype", "%s; %s has %s", t.DType(), r.source, theirs)
	}
}
