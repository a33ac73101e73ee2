package state

// Staging does all of a load that can fail for want of a sound file or of memory, while the destination's tensors still
// have their old values. An array is read onto the host and checked. Then its fill is handed to a move.Restore, which
// allocates what it needs and changes nothing until it is committed.
//
// What is read becomes the tensor's own memory if it can. Where it has to be converted or uploaded, or turns out to be
// what a frozen parameter has already, it is freed at once. So the file is read in batches with only a few of those.

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"

	"github.com/ferry/ferry/internal/autograd"
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/move"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// fetch reads the arrays, several at a time.
func (r *restoration) fetch(fills []*fill) error {
	errs := make([]error, len(fills))
	parallel.For(len(fills), func(i int) { errs[i] = fills[i].fetch() })
	return cmp.Or(errs...)
}

func (f *fill) fetch() (err error) {
	f.values, err = f.array.Fetch()
	if err == nil && f.grad != nil {
		f.gradValues, err = f.grad.Fetch()
	}
	for _, twin := range f.copies {
		err = cmp.Or(err, f.checkCopy(twin))
	}
	return err
}

func (f *fill) checkCopy(twin *Array) error {
	values, err := twin.Fetch()
	if err != nil || f.values == nil {
		return err
	}
	defer values.Free()
	if !bytes.Equal(values.HostBytes(), f.values.HostBytes()) {
		const detail = "the program ties it to another name, and the file has different values for the two"
		return &Mismatch{[]Problem{{Name: f.slot.Name, Detail: detail}}}
	}
	return nil
}

// stageTensors reads everything, and prepares each change.
func (r *restoration) stageTensors() error {
	// The first fill of a stored name makes the tensor, and later ones are ties to it.
	makers := map[string]*fill{}
	for _, f := range r.fills {
		if f.name != "" && makers[f.name] == nil {
			makers[f.name] = f
		}
	}
	var whole, views, ties []*fill
	for _, f := range r.fills {
		switch {
		case f.array.omitted != nil && f.live != nil:
			f.untouched = true
			r.staged.Later(func() { f.live.SetFrozen(f.frozen) })
			r.staged.SetGrad(f.live, nil, device.SameDType)
		case f.name != "" && makers[f.name] != f:
			ties = append(ties, f)
		case f.view != nil && makers[f.view.Of] != nil:
			views = append(views, f)
		default:
			whole = append(whole, f)
		}
	}
	if err := r.stageInBatches(whole); err != nil {
		return err
	}
	for _, f := range views {
		if f.live == nil {
			r.create(f, &memory.Tensor{})
		}
		r.staged.Link(f.live, makers[f.view.Of].live, f.view.Offset, f.view.Shape, f.view.Strides)
	}
	for _, f := range ties {
		r.create(f, makers[f.name].live)
	}
	return nil
}

func (r *restoration) stageInBatches(fills []*fill) error {
	const batches, leastBatch = 16, 4 << 20
	total := 0
	for _, f := range fills {
		total += f.array.size()
	}
	place := r.nearest()
	for len(fills) > 0 {
		n := 0
		for room := max(total/batches, leastBatch); room > 0 && n < len(fills); n++ {
			if fills[n].isTransient() {
				room -= fills[n].array.size()
			}
		}
		if err := r.fetch(fills[:n]); err != nil {
			return err
		}
		for _, f := range fills[:n] {
			device, dtype := place(f.slot.Name)
			if err := fault.Try(func() { r.stage(f, device, dtype) }); err != nil {
				return named(f.slot.Name, err)
			}
		}
		fills = fills[n:]
	}
	return nil
}

// isTransient reports whether what is read for a parameter may be freed before the commit.
func (f *fill) isTransient() bool {
	t := f.live
	switch {
	case t == nil || !t.IsParam():
		return false
	case t.Storage().IsLazy():
		return t.Device() != memory.CPU || t.DType() != f.array.DType
	}
	return f.frozen
}

func (r *restoration) create(f *fill, t *memory.Tensor) {
	f.live = t
	r.journal.Set(f.slot.Value, reflect.ValueOf((*tensor.Tensor)(t)))
}

// stage prepares one fill. where and around are the device and the dtype of the tensors around it.
func (r *restoration) stage(f *fill, where memory.Device, around device.DType) {
	if f.name == "" {
		r.journal.Fill(f.slot.Value, historySlice(r.Op, f.values, f.slot.Value.Type()))
		return
	}
	if f.view != nil {
		f.values = f.values.Alias(f.view.Offset, f.view.Shape, f.view.Strides)
	}
	param, isParam := r.Params[f.name]
	stored := f.values.DType()
	if f.live == nil {
		if f.slot.Tag.Has(fields.Host) {
			where = memory.CPU
		}
		r.create(f, r.staged.Create(f.values, where, stored))
		if isParam {
			autograd.MakeParam(f.live)
			fault.Must(r.Op, move.To([]move.Item{{Tensor: f.live}}, where, param.HalfDType()))
		}
	} else {
		r.overwrite(f, around)
	}
	t := f.live
	wide := t.DType()
	if wide.IsHalf() {
		wide = stored.Compute()
	}
	if isParam {
		r.staged.Later(func() {
			if !t.IsParam() {
				autograd.MakeParam(t)
			}
			t.SetFrozen(f.frozen)
		})
	}
	r.staged.SetGrad(t, f.gradValues, wide)
}

func (r *restoration) overwrite(f *fill, around device.DType) {
	rounds := r.roundsForGood(f)
	if f.frozen && f.isPresent(r.Op, rounds) {
		f.values.Free()
		f.untouched = true
		return
	}
	r.staged.Fill(f.live, f.values, f.dtypeAfterLoad(around), rounds)
}

// roundsForGood reports whether a half parameter does without a master for the stored values. A frozen one does, as
// in a cast, unless those are a master that was itself frozen or that a run goes on from.
func (r *restoration) roundsForGood(f *fill) bool {
	stored := r.Params[f.name]
	keepsMaster := stored.Half != "" && (stored.Frozen || r.resumes || !r.File)
	return f.frozen && !keepsMaster
}

// isPresent reports whether a parameter has the values already that the load would give it, as a frozen base has
// when its run resumes.
func (f *fill) isPresent(op string, rounds bool) bool {
	s := f.live.Storage()
	if !f.live.IsParam() || s.IsLazy() || f.view != nil || f.resized {
		return false
	}
	dtype := s.DType
	if dtype.IsHalf() && !rounds && dtype != f.values.DType() {
		dtype = f.values.DType().Compute()
	}
	if dtype != s.Exact().DType {
		return false
	}
	same, at := true, 0
	theirs := f.values.Storage().Whole()
	s.Exact().ReadPieces(op, dtype, func(ours []byte) {
		from := at
		at += len(ours) / dtype.Size()
		if same {
			theirs.Narrow(0, from, at).Read(op, dtype, func(piece []byte) { same = bytes.Equal(ours, piece) })
		}
	})
	return same
}

// dtypeAfterLoad is the live tensor's own, with two exceptions that take the stored one. In a half run the width of
// what is tagged wide is itself state, and a history has a dtype of its own.
func (f *fill) dtypeAfterLoad(around device.DType) device.DType {
	ours, stored := f.live.DType(), f.values.DType()
	if !ours.IsFloat() || f.live.Owner() != nil || stored.IsHalf() {
		return ours
	}
	if f.slot.Tag.Has(fields.Wide) && around.IsHalf() || f.slot.Tag.Has(fields.Host) {
		return stored
	}
	return ours
}

// nearest returns a function that places a new tensor as its neighbours are: those that share the longest prefix with
// its name, among the tensors that To moves.
func (r *restoration) nearest() func(name string) (memory.Device, device.DType) {
	byPrefix := map[string]*walk.Tensor{}
	for _, t := range r.found.Tensors {
		if t.Tag.Has(fields.Host) {
			continue
		}
		for _, prefix := range append(slices.Collect(fields.Prefixes(t.Name)), "") {
			if other := byPrefix[prefix]; other == nil || !castFreely(other) && castFreely(t) {
				byPrefix[prefix] = t
			}
		}
	}
	return func(name string) (where memory.Device, dtype device.DType) {
		for _, prefix := range append(slices.Collect(fields.Prefixes(name)), "") {
			t := byPrefix[prefix]
			if t == nil {
				continue
			}
			where = cmp.Or(where, t.Device())
			if castFreely(t) {
				return where, t.DType()
			}
		}
		return cmp.Or(where, memory.CPU), device.SameDType
	}
}

func castFreely(t *walk.Tensor) bool { return t.DType().IsFloat() && !t.Tag.Has(fields.Wide) }
