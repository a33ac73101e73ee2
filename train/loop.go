package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/tensor"
)

// A fitting is one call of Fit.
type fitting struct {
	*Trainer
	*inventory
	untilStep int
	journal   *memory.Journal
	guard     guard
	saver     saver
	meter     *meter
	// reached is the step of the latest update, if onCourse is set. A hook that loads a checkpoint leaves another.
	reached  int
	onCourse bool
	// ownPortion is the part that this rank's samples had in the last step.
	ownPortion float64
	// countsFirst is set once a step has had to be made again because of its numbers of labels.
	countsFirst bool
	// validationRecords is set once a validation has called Gradients on a result that had no graph.
	validationRecords bool
}

func (f *fitting) unfinished() bool { return f.at.step < f.untilStep && !f.Validation.Stopped() }

func (f *fitting) loop(ctx, running context.Context) (err error) {
	f.guard = guard{fitting: f}
	f.journal = memory.NewJournal(&f.guard)
	defer func() {
		err = f.explain(err)
		err = errors.Join(err, f.finish(err != nil))
	}()
	defer fault.RecoverWithLine(&err)

	if err := f.refresh(); err != nil {
		return err
	}
	f.findPlaceholders()
	if f.allEval {
		f.warn("the model is in evaluation mode; nn.Train turns dropout and batch statistics on")
	}
	if _, err := f.validate(); err != nil {
		return err
	}
	f.meter = newMeter(f.progress(), f.at.step, f.untilStep)
	f.own().setScreen(f.meter.aboveBar())
	for f.stopped(ctx, running, f.streams) == nil && f.unfinished() {
		if err := f.advance(); err != nil {
			return err
		}
	}
	if f.dir() == "" {
		return f.checkUnsaved()
	}
	return f.save(false)
}

// finish keeps what the steps before a fault have logged. It waits for a background save, and returns its error.
func (f *fitting) finish(failed bool) error {
	f.own().setScreen(nil)
	f.meter.close()
	f.at.logged = nil
	f.journal.Close()
	if f.inventory != nil {
		if failed {
			_ = fault.Try(func() { _ = f.settle() })
		}
		f.declaration.Leave(f.found)
	}
	err := f.waitForSave()
	f.flushLog(nil) // in case the disk has recovered
	f.flushFolder()
	return err
}

// advance makes a step, and all that follows from it.
func (f *fitting) advance() error {
	if err := f.setCourse(); err != nil {
		return err
	}
	f.beginLogged()
	if f.BeforeStep != nil {
		if err := f.hook("BeforeStep", f.BeforeStep); err != nil {
			return fmt.Errorf("before step %d: %w", f.reached+1, err)
		}
		if f.at.step != f.reached {
			return nil
		}
	}

	scope := tensor.NewScope()
	defer scope.Release()
	f.checkOverrun()
	loss, rate, err := f.step(scope)
	if err != nil {
		return fmt.Errorf("step %d: %w", f.at.step+1, err)
	}
	results, err := f.follow()
	if err != nil {
		return err
	}

	if f.AfterStep != nil {
		if err := f.hook("AfterStep", func() error { return f.AfterStep(loss) }); err != nil {
			f.note(loss, rate, results)
			return fmt.Errorf("after step %d: %w", f.reached, err)
		}
		if f.at.step != f.reached {
			return nil
		}
	}
	if err := f.report(loss, rate, results); err != nil {
		return err
	}
	return f.saveIfDue()
}

// follow counts an update, and does what follows each. It returns the metrics of a validation, if one is due.
func (f *fitting) follow() (map[string]float64, error) {
	f.at.step++
	f.reached, f.at.loaded = f.at.step, nil
	if f.Scheduler != nil {
		f.Scheduler.Step()
	}
	err := f.irrevocably(func() error {
		if err := f.refresh(); err != nil || f.Average == nil {
			return err
		}
		return f.Average.Update()
	})
	if err != nil {
		return nil, fmt.Errorf("after step %d: %w", f.at.step, err)
	}
	f.at.unvalidated = f.Validation != nil && f.at.step%f.Validation.Every == 0
	return f.validate()
}

// report gives a step to the metrics and to the meter. It waits for the device only now and then.
func (f *fitting) report(loss *tensor.Tensor, rate float64, results map[string]float64) error {
	f.averageLogged()
	full := f.note(loss, rate, results)
	shown := f.meter.due(f.at.step, results != nil)
	if !full && !shown && len(f.guard.unchecked) < mostUnchecked {
		return nil
	}
	if err := f.settle(); err != nil {
		return err
	}
	if shown {
		f.own().speaking.Lock()
		defer f.own().speaking.Unlock()
		f.meter.show(f.at.step, loss, rate, results)
	}
	return nil
}

// irrevocably calls do, and keeps the run from going on if that fails.
func (f *fitting) irrevocably(do func() error) (err error) {
	defer func() {
		if err != nil && f.at.failed == nil {
			f.at.failed = err
		}
	}()
	defer fault.RecoverWithLine(&err)
	return do()
}

// settle waits for the device, hears of its faults, and writes the metrics that it held.
func (f *fitting) settle() error {
	err := f.irrevocably(func() error {
		if err := f.device.Wait(); err != nil {
			return fmt.Errorf("by step %d: %w", f.at.step, err)
		}
		if step, err := f.guard.read(); err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
		return nil
	})
	if err == nil {
		f.flushLog(f.own().logbook.read())
	}
	return err
}
