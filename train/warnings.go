package train

import (
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/optim"
)

func (t *Trainer) progress() io.Writer {
	if t.World.Rank() > 0 {
		return nil
	}
	return t.Progress
}

// setScreen has lines go above a bar, or with nil to Progress again.
func (l *lifetime) setScreen(screen io.Writer) {
	l.speaking.Lock()
	defer l.speaking.Unlock()
	l.screen = screen
}

func (l *lifetime) say(progress io.Writer, line string) {
	l.speaking.Lock()
	defer l.speaking.Unlock()
	if l.screen != nil {
		progress = l.screen
	}
	if progress != nil {
		_, _ = fmt.Fprintln(progress, line)
	}
}

func (t *Trainer) say(format string, args ...any) {
	t.own().say(t.progress(), fmt.Sprintf(format, args...))
}

// warner returns a function that gives a warning from any goroutine.
func (t *Trainer) warner() func(message string) {
	own, progress := t.own(), t.Progress
	return func(message string) {
		if progress == nil {
			slog.Warn("ferry: " + message)
		}
		own.say(progress, "warning: "+message)
	}
}

// warn gives each warning once.
func (t *Trainer) warn(format string, args ...any) {
	message, warned := fmt.Sprintf(format, args...), t.own().warned
	if warned[message] || t.World.Rank() > 0 {
		return
	}
	warned[message] = true
	t.warner()(message)
}

// An overrunner is a scheduler whose schedule may be meant to end with the run.
type overrunner interface{ Overrun() bool }

func (f *fitting) checkScheduler() {
	methods := walk.Methods(f.Scheduler)
	f.schedule, _ = methods.(overrunner)
	scheduler, ok := methods.(interface{ Driven() optim.Optimizer })
	if ok && f.Update == nil && !slices.Equal(sealedIn(scheduler.Driven()), sealedIn(f.Optimizer)) {
		f.warn("the scheduler sets the rate of another optimizer than the trainer's; build it again on the new one")
	}
}

// sealedIn identifies an optimizer, whatever type of the user's wraps it.
func sealedIn(opt optim.Optimizer) []walk.Sealed { return walk.Remember(stateBudget, &opt).Sealed }

func (f *fitting) checkOverrun() {
	if f.schedule != nil && f.schedule.Overrun() {
		f.schedule = nil
		f.warn("the schedule has run out, and has left the learning rate near 0; lengthen it")
	}
}

// A holder is an optimizer.
type holder interface {
	Members() (root any, params []*memory.Tensor)
}

// checkCoverage warns of the model's parameters that no optimizer will train. An optimizer may be built on a part of
// a model on purpose, so there must be another sign too.
func (f *fitting) checkCoverage() {
	own := f.own()
	if own.firstTrainable == nil {
		own.firstTrainable = map[*memory.Tensor]bool{}
		for _, p := range f.params {
			own.firstTrainable[p] = !p.Frozen()
		}
	}
	held, roots := f.heldParams()
	untrained := slices.DeleteFunc(f.model.Params(), func(p *walk.Tensor) bool { return p.Frozen() || held[p.Tensor] })
	if len(untrained) == 0 {
		return
	}

	// An optimizer's root has gained it, or an optimizer still has what it has replaced, or it is new or newly thawed.
	inRoots := map[*memory.Tensor]bool{}
	for _, p := range walk.Must("Fit", roots).Params() {
		inRoots[p.Tensor] = true
	}
	isOrphan := func(p *walk.Tensor) bool { return held[p.Tensor] && p.Tag.Has(fields.Ref) }
	hasOrphans := slices.ContainsFunc(f.found.Params(), isOrphan)
	var names []string
	for _, p := range untrained {
		isLate := f.Update == nil && !own.firstTrainable[p.Tensor] // an Update may have optimizers outside the run
		if inRoots[p.Tensor] || hasOrphans || isLate {
			names = append(names, f.name(p.Tensor))
		}
	}
	if len(names) > 0 {
		f.warn("no optimizer has %s, which will not be trained; build the optimizer again, or use nn.Freeze",
			state.Enumerate(names, 5))
	}
}

// heldParams returns what the optimizers in use update, and what they were built on.
func (f *fitting) heldParams() (held map[*memory.Tensor]bool, roots []any) {
	held = map[*memory.Tensor]bool{}
	for _, sealed := range slices.Concat(sealedIn(f.Optimizer), f.mementos[1].Sealed) {
		if optimizer, ok := sealed.(holder); ok {
			root, params := optimizer.Members()
			roots = append(roots, root)
			for _, p := range params {
				held[p] = true
			}
		}
	}
	return held, roots
}
