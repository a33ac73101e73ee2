package train

import (
	"context"
	"io"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/collective"
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/tensor"
)

// ranks is nil for a run of one process.
func (t *Trainer) ranks() *collective.Group {
	if t.World.Size() == 1 {
		return nil
	}
	group, _ := collective.Join() // the World has joined
	return group
}

// dir is the folder of the one rank that writes.
func (t *Trainer) dir() string {
	if t.World.Rank() > 0 {
		return ""
	}
	return t.Dir
}

func (t *Trainer) progress() io.Writer {
	if t.World.Rank() > 0 {
		return nil
	}
	return t.Progress
}

// align gives every rank the run of rank 0, and reports whether that has a validation or a save to catch up on.
func (t *Trainer) align() (owed bool) {
	flags := []bool{t.at.unvalidated, t.dir() != "" && newSaver(t).step != t.at.step}
	t.ranks().Broadcast("Fit", t)
	for i, own := range flags {
		flags[i] = t.ranks().Count("Fit", int(truth(own && t.World.Rank() == 0))) > 0
	}
	t.at.unvalidated = flags[0]
	return flags[0] || flags[1]
}

func truth(b bool) uint64 { return map[bool]uint64{true: 1}[b] }

// stopped returns the reason that any rank has to stop. It also brings the streams together again, in
// case shares of different shapes have drawn different amounts.
func (t *Trainer) stopped(ctx, running context.Context, streams []*core.RNG) error {
	const signalled, cancelled = 1, 2
	state := append(make([]uint64, 0, 1+len(streams)), truth(running.Err() != nil)+truth(ctx.Err() != nil))
	if ranks := t.ranks(); ranks != nil {
		for _, r := range streams {
			_, position := r.State()
			state = append(state, position)
		}
		ranks.Largest("the next step", state)
		for i, r := range streams {
			seed, _ := r.State()
			r.SetState(seed, state[1+i])
		}
	}
	switch {
	case ctx.Err() != nil && state[0] > 0:
		return ctx.Err()
	case state[0] == cancelled:
		return context.Canceled
	case state[0] == signalled:
		return ErrInterrupted
	}
	return nil
}

// enter brings a share into a new scope and to the model.
func (f *fitting) enter(scope *tensor.Scope, share data.Share) data.Batch {
	(*core.Scope)(scope).Bind(f.ranks().Share(share), f.streams)
	return f.place(scope, share.Batch)
}

// weight scales a share's mean so that the mean over the ranks is the global batch's.
func (f *fitting) weight(s data.Share) float64 {
	if s.Total == 0 {
		return 1
	}
	return float64(s.Rows*f.World.Size()) / float64(s.Total)
}

// weighted is a measure's part in the mean over the ranks.
func (f *fitting) weighted(measure *tensor.Tensor, s data.Share) *tensor.Tensor {
	if f.ranks() == nil {
		return measure
	}
	return measure.MulScalar(f.weight(s))
}

// averaged turns a weighted measure into the mean over the ranks.
func (f *fitting) averaged(measure *tensor.Tensor) *tensor.Tensor {
	f.ranks().Add("the loss", []*core.Tensor{(*core.Tensor)(measure)}, 1/float64(f.World.Size()))
	return measure
}
