package train_test

// A script is the life of a run whose program keeps changing. It has editions: each is a program that is run until it
// reaches its last step, and is then edited. An edition may also change the run, from a hook or between two Fits.

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// A setup is what changes. Its numbers are indices into anyOptimizer and anySchedule.
type setup struct {
	Frozen                             bool
	Head, Classes, Optimizer, Schedule int
}

// changed draws one change. A hook cannot make a part of another shape or type, since a load would not know how to.
func (s setup) changed(t *rapid.T, byHook bool) setup {
	switch rapid.SampledFrom([]string{"freeze or thaw", "head", "optimizer", "schedule"}).Draw(t, "change") {
	case "freeze or thaw":
		s.Frozen = !s.Frozen
	case "head":
		s.Head++
		if !byHook {
			s.Classes = rapid.IntRange(2, 3).Draw(t, "classes")
		}
	case "optimizer":
		if !byHook {
			s.Optimizer = rapid.IntRange(0, len(anyOptimizer)-2).Draw(t, "optimizer")
		}
	case "schedule":
		if !byHook || s.Schedule > 0 {
			s.Schedule = rapid.IntRange(0, len(anySchedule)-2).Draw(t, "schedule")
		}
	}
	return s
}

// apply takes a run from one setup to another.
func (s setup) apply(t require.TestingT, run *train.Trainer, from setup) {
	model := run.Model.(*nn.Sequential)
	if s.Head != from.Head {
		dtype := ferry.Params(model)[0].DType()
		model.Layers[4] = nn.NewLinear(tensor.NewRNG(uint64(s.Head)), 8, s.Classes)
		require.NoError(t, ferry.To(model, tensor.CPU, dtype))
	}
	if s.Frozen != from.Frozen {
		nn.Unfreeze(model)
		if s.Frozen {
			nn.Freeze(model.Layers[:2])
		}
	}
	rebuilt := s.Head != from.Head || s.Optimizer != from.Optimizer
	if rebuilt {
		run.Optimizer = anyOptimizer[s.Optimizer](model)
	}
	if s.Optimizer == 0 { // L-BFGS
		run.ClipNorm, run.ClipValue, run.LossScale = 0, 0, 0
	}
	if rebuilt || s.Schedule != from.Schedule {
		run.Scheduler = nil
		if s.Schedule > 0 {
			run.Scheduler = sched.New(run.Optimizer, anySchedule[s.Schedule])
		}
	}
}

type edition struct {
	Declared, Later setup
	// The run becomes Later at the step ChangesAt. It starts from the end of the edition BackTo, unless that is negative.
	Start, ChangesAt, End int
	ByHook                bool
	BackTo                int
}

func anyScript(t *rapid.T) (script []edition) {
	last := edition{Later: setup{Head: 1, Classes: 2, Optimizer: 2, Schedule: 1}}
	for i := range rapid.IntRange(1, 3).Draw(t, "editions") {
		e := edition{Declared: last.Later.changed(t, false), Start: last.End, BackTo: -1}
		if i == 2 && rapid.Bool().Draw(t, "goes back") {
			e.BackTo, e.Start = 0, script[0].End
		}
		e.ByHook = rapid.Bool().Draw(t, "by a hook")
		e.Later = e.Declared.changed(t, e.ByHook)
		e.ChangesAt = e.Start + rapid.IntRange(1, 2).Draw(t, "steps before")
		e.End = e.ChangesAt + rapid.IntRange(1, 3).Draw(t, "steps after")
		script, last = append(script, e), e
	}
	return script
}

// A mishap strikes once, in the step after the given one.
type mishap struct {
	Kind string
	Step int
}

var errCrash = errors.New("crash")

// install returns the context for Fit.
func (m mishap) install(run *train.Trainer) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	loss, struck := run.Loss, false
	skipsNaN := func() bool { return run.LossScale > 0 && ferry.Params(run)[0].DType() == tensor.Float16 }
	run.Loss = func(b data.Batch) *T {
		isValidation := !run.Model.(*nn.Sequential).Layers[2].(*nn.Dropout).Training()
		if struck || isValidation || run.Steps() != m.Step {
			return loss(b)
		}
		struck = true
		switch {
		case m.Kind == "interrupt":
			cancel()
		case m.Kind == "NaN" && !skipsNaN():
			return loss(b).MulScalar(math.NaN())
		case m.Kind == "failure":
			return loss(b).Reshape(2)
		}
		return loss(b)
	}
	run.AfterStep = func(*T) error {
		if struck && m.Kind == "crash" {
			return errCrash
		}
		return nil
	}
	return ctx
}

// run is one process. If it retries, a step that has failed is made again.
func (e edition) run(t require.TestingT, run *train.Trainer, backTo string, m mishap, retries bool) error {
	if run.Validation != nil {
		run.Validation.Patience = 0
	}
	nn.Unfreeze(run.Model)
	e.Declared.apply(t, run, setup{})
	listen(run)
	run.LoadOptions = []serialize.Option{serialize.Accept("model.4", "optimizer", "scheduler", "clip_*", "loss_scale", "scaler")}
	if backTo != "" {
		require.NoError(t, serialize.Load(backTo, run, append(run.LoadOptions, serialize.Explain(&serialize.Account{}))...))
	}
	ctx := m.install(run)
	fit := func(until int) error {
		err := run.Fit(ctx, until)
		if retries && (errors.Is(err, tensor.ErrShape) || errors.Is(err, train.ErrNotFinite)) {
			return run.Fit(ctx, until)
		}
		return err
	}

	changed := false
	run.BeforeStep = func() error {
		if e.ByHook && run.Steps() == e.ChangesAt && !changed {
			e.Later.apply(t, run, e.Declared)
			changed = true
		}
		return nil
	}
	if !e.ByHook {
		if err := fit(e.ChangesAt); err != nil {
			return err
		}
		e.Later.apply(t, run, e.Declared)
	}
	return fit(e.End)
}

func TestAScriptEndsOnTheSameBitsWhereverItIsStopped(t *testing.T) {
	kinds := rapid.SampledFrom([]string{"interrupt", "crash", "NaN", "failure"})
	testkit.Property(t, func(rt *rapid.T) {
		build, script := anyRun(rt), anyScript(rt)
		rt.Logf("%+v", script)
		play := func(troubled bool) (last string) {
			dir := t.TempDir()
			defer os.RemoveAll(dir)
			firstEnd := filepath.Join(dir, "first")
			for i, e := range script {
				backTo := ""
				if e.BackTo >= 0 {
					backTo = firstEnd
				}
				for troubled && rapid.Bool().Draw(rt, "another mishap") {
					m := mishap{kinds.Draw(rt, "mishap"), rapid.IntRange(e.Start, e.End-1).Draw(rt, "at")}
					err := e.run(rt, build(dir), backTo, m, rapid.Bool().Draw(rt, "retries"))
					if err != nil {
						require.Regexp(rt, "crash|canceled|Reshape|not finite", err.Error())
					}
					backTo = "" // the folder has branched
					saved, _ := filepath.Glob(filepath.Join(dir, "step-*"))
					require.True(rt, i == 0 || len(saved) > 0)
					for _, path := range saved {
						requireFinite(t, path)
					}
				}
				run := build(dir)
				require.NoError(rt, e.run(rt, run, backTo, mishap{Step: -1}, false))
				requireEachStepOnce(rt, dir, e.End)
				last = testkit.Read(t, run.Checkpoint(e.End))
				if i == 0 {
					require.NoError(rt, os.WriteFile(firstEnd, []byte(last), 0o666))
				}
			}
			return last
		}
		require.True(rt, play(false) == play(true))
	})
}
