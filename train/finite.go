package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/grads"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// The guard sees each gradient, but an update can still overflow, and a hook can write anything. So the whole run is
// looked at before it is saved. A parameter that is not finite is an error. So is a wide tensor, such as a moment or a
// running statistic, unless it began that way. Any other tensor may be a mask or a placeholder. It is saved, with a
// warning, and the last checkpoint from before it is kept for good.

// findPlaceholders notes the tensors that the program or a load has given a value that is not finite.
func (f *fitting) findPlaceholders() {
	if f.at.placeholders != nil || f.dir() == "" {
		return
	}
	f.at.placeholders = map[string]bool{}
	buffers := slices.DeleteFunc(slices.Clone(f.found.Tensors), (*walk.Tensor).IsParam)
	for _, t := range notFiniteAmong(buffers) {
		f.at.placeholders[t.Name] = true
	}
}

// checkFinite returns the names of the tensors that are newly not finite, if none of them is an error.
func (f *fitting) checkFinite(tensors []*walk.Tensor) (suspects []string, err error) {
	err = f.irrevocably(func() error {
		isKnown := func(t *walk.Tensor) bool { return f.at.placeholders[t.Name] || t.KnownFinite() }
		unknown := slices.DeleteFunc(tensors, isKnown)
		for _, t := range notFiniteAmong(unknown) {
			switch {
			case t.IsParam():
				return fmt.Errorf("step %d: the parameter %s is %w", f.at.step, t.Name, ErrNotFinite)
			case t.Tag.Has(fields.Wide):
				return fmt.Errorf("step %d: %s is %w", f.at.step, t.Name, ErrNotFinite)
			}
			suspects = append(suspects, t.Name)
		}
		for _, t := range unknown {
			t.NoteFinite() // so a frozen base is read for the first save alone
		}
		return nil
	})
	return suspects, err
}

// checkUnsaved ends a Fit that has no Dir.
func (f *fitting) checkUnsaved() error {
	if err := f.settle(); err != nil {
		return err
	}
	_, err := f.checkFinite(f.found.Params())
	return err
}

// notFiniteAmong leaves out what is not saved.
func notFiniteAmong(tensors []*walk.Tensor) (broken []*walk.Tensor) {
	var plain []*walk.Tensor
	var masters []*memory.Tensor
	for _, t := range tensors {
		if t.Tag.Has(fields.Derived) || t.Usable("Fit") != nil || !t.DType().IsFloat() || t.View().Len() == 0 {
			continue
		}
		if master := t.Exact(); !master.DType().IsHalf() && master.View().Contiguous() {
			plain, masters = append(plain, t), append(masters, master)
		} else if !isFinite(master) {
			broken = append(broken, t)
		}
	}
	if len(plain) == 0 {
		return broken
	}
	scope := tensor.NewScope(tensor.NoGrad())
	defer scope.Release()
	for i, suspect := range tensor.Values[bool](notFinite(grads.Squares(scope, tensor.CPU, masters))) {
		// Squares overflow long before the values do.
		if suspect && !isFinite(masters[i]) {
			broken = append(broken, plain[i])
		}
	}
	return broken
}

func isFinite(t *memory.Tensor) bool {
	scope := tensor.NewScope(tensor.NoGrad())
	defer scope.Release()
	x := scope.Attach((*tensor.Tensor)(t))
	// The largest and the smallest are NaN if any element is.
	return allFinite(tensor.Stack(0, x.Max(), x.Min()))
}

// allFinite reads values on the host, so it is for a few of them.
func allFinite(values *tensor.Tensor) bool {
	return !slices.ContainsFunc(tensor.Values[float64](values), func(v float64) bool {
		return math.IsNaN(v) || math.IsInf(v, 0)
	})
}
