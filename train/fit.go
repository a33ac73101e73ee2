package train

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/tensor"
)

// Fit trains until the run has made untilStep steps, or its validation stops it, and then
// saves it. A trainer that has not yet stepped first resumes from the newest sound
// checkpoint in Dir. If the target is already passed, Fit only sees that the run is saved as it now is.
// If Dir has later checkpoints than the step that Fit trains on from, they are set aside.
//
// When ctx ends, Fit finishes the step in hand, saves, and returns an error that wraps
// ctx's. With a Dir, it does the same on Ctrl-C or SIGTERM, and a second one ends the
// program at once.
//
// A step that fails is never saved, and an operation's panic comes back as an error. The
// error's text has the line of your code at which it arose, or else that of the call of Fit.
// If a loss or a gradient is not finite, Fit calls Loss or Update once more on the same batch,
// without any update, and names the operation that made the first NaN or infinity.
func (t *Trainer) Fit(ctx context.Context, untilStep int) error {
	var stop, err error
	if panicked := tensor.Try(func() { stop, err = t.fit(ctx, untilStep) }); panicked != nil {
		err = fmt.Errorf("fit: %w", panicked)
	}
	switch {
	case err != nil:
		return t.World.Fail(fault.WithLine(err))
	case stop != nil:
		return fmt.Errorf("fit: stopped at step %d: %w", t.at.step, stop)
	case t.Validation.Stopped():
		t.say("stopped early at step %d; the best was step %d", t.at.step, t.Validation.bestStep)
	}
	return nil
}

// fit also returns what has stopped the run, if anything has.
func (t *Trainer) fit(ctx context.Context, untilStep int) (stop, err error) {
	if err := t.checkSettings(untilStep); err != nil {
		return nil, fmt.Errorf("fit: %w", err)
	}
	if t.at.failed != nil {
		return nil, fmt.Errorf("fit: the run has gone past a fault, so build it again or load a checkpoint: %w",
			t.at.failed)
	}
	running, release := t.watchSignals(ctx)
	defer release()

	t.rebindAverages(t.remember().sealed())
	if t.dir() != "" {
		leave, err := t.enterFolder(running, untilStep)
		if err != nil {
			return nil, asInterruption(ctx, err)
		}
		defer leave()
	}
	t.declare()
	t.reviseValidation()

	f := &fitting{Trainer: t, untilStep: untilStep, saver: newSaver(t)}
	if !f.unfinished() {
		if err := f.compareWithCheckpoint(); err != nil {
			return nil, fmt.Errorf("fit: %w", err)
		}
	}
	if f.alignRanks() || f.unfinished() {
		if err := f.loop(ctx, running); err != nil {
			return nil, fmt.Errorf("fit: %w", err)
		}
	}
	// This also keeps the other ranks until rank 0 has saved.
	stop = t.stopped(ctx, running, nil)
	if f.unfinished() || errors.Is(stop, ErrInterrupted) {
		return stop, nil
	}
	return nil, nil
}

// asInterruption is for an error that a signal may have caused, by ending the context that watchSignals gave.
func asInterruption(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrInterrupted, err)
	}
	return err
}

// watchSignals returns a context that ends with ctx, and on a signal if the run has anywhere to be saved.
func (t *Trainer) watchSignals(ctx context.Context) (running context.Context, release func()) {
	if t.ranks().Count("Fit", len(t.dir())) == 0 || t.IgnoreSignals {
		return ctx, func() {}
	}
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if t.ranks() != nil {
		// A rank may well get one signal from the terminal or the scheduler, and another from its launcher.
		return signal.NotifyContext(ctx, append(signals, jobSignals...)...)
	}
	running, release = signal.NotifyContext(ctx, signals...)
	context.AfterFunc(running, release) // so that a second signal ends the program
	return running, release
}

func (t *Trainer) checkSettings(untilStep int) error {
	if problem := t.problem(untilStep); problem != "" {
		return fmt.Errorf("%w: %s", tensor.ErrArgument, problem)
	}
	return nil
}

func (t *Trainer) problem(untilStep int) string {
	_, reevaluates := t.Optimizer.(optim.Reevaluator)
	_, observes := t.Scheduler.(observer)
	negative := min(untilStep, t.SaveEvery, t.Accumulate, t.LossScale, t.LossScaleEvery) < 0 || t.SaveInterval < 0
	switch {
	case t.Model == nil || t.Update == nil && (t.Optimizer == nil || t.Loss == nil):
		return "the trainer needs a Model, and an Optimizer and a Loss or else an Update"
	case t.Update != nil && (t.Loss != nil || t.Accumulate > 1 || t.LossScale != 0):
		return "with an Update there can be no Loss, Accumulate or LossScale"
	case reevaluates && (t.LossScale != 0 || t.ClipNorm != 0 || t.ClipValue != 0):
		return "L-BFGS needs true gradients, so there can be no LossScale, ClipNorm or ClipValue"
	case negative || !(min(t.ClipNorm, t.ClipValue) >= 0):
		return "the target, the intervals, Accumulate, the clipping and the loss scale must not be negative"
	case t.Validation != nil:
		return t.Validation.problem(t)
	case observes && t.AfterStep == nil:
		return "the scheduler waits for a metric, so it needs a Validation, or an AfterStep that calls Observe"
	}
	return ""
}
