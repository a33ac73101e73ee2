package train

import (
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/walk"
)

// internals are the methods of a Trainer that only ferry's own packages call.
type internals struct{ *Trainer }

type delegate struct{}

func (delegate) For(owner any) any { return internals{owner.(*Trainer)} }

// Declaration implements state.Declarer.
func (t internals) Declaration() (*state.Declaration, string) { return &t.declaration, "step" }

// UserState implements state.Program. A State that revises itself, as that of a synthesis does, is not the user's.
func (t internals) UserState() string {
	if _, isFerrys := t.State.(state.Reviser); isFerrys {
		return ""
	}
	return "state"
}

// Revise implements state.Reviser.
func (t internals) Revise(v *state.Revision) {
	v.RemovedByRun("scheduler", &t.Scheduler)
	v.RemovedByRun("average", &t.Average)
	v.RemovedByRun("validation", &t.Validation)
	if v.Changed("loss_scale") {
		v.Restart("found from another first scale", "scaler")
	}
	if v.Replaced("model") {
		v.Restart("measured on a model that has changed",
			"validation.last", "validation.best", "validation.best_metric", "validation.best_step", "validation.stale",
			"scheduler.best", "scheduler.bad")
	}
	if t.UserState() == "" && v.Changed("state") {
		v.Restart("measured on an objective that has changed", "scheduler.best", "scheduler.bad")
	}
}

// declare begins the run, unless a load or an earlier Fit has.
func (t *Trainer) declare() {
	if !t.declaration.Begun() {
		state.Begin(internals{t}, walk.Must("Fit", t))
	}
}
