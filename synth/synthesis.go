package synth

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// window is the number of steps over which a change of the loss is judged.
const window = 50

// A History has one value for each step, from before its update. It stays on the host.
type History struct {
	// Loss is without the penalty, and over all scales. Penalty is before its weight.
	Loss, Penalty []float64
	// GradientNorm and PixelChange are the Euclidean norms of the gradient and of the update.
	GradientNorm, PixelChange []float64
	// Snapshots are the image after the steps SnapshotSteps, as float32. The first is from step 0.
	Snapshots     []*tensor.Tensor
	SnapshotSteps []int
}

// A Synthesis is what a Metamer and a MAD have in common. Its fields may change between calls of Synthesize.
type Synthesis struct {
	// Tolerance, unless it is zero, ends the synthesis once the loss has changed by less over 50 steps. plenoptic's
	// is 1e-4.
	Tolerance float64
	// SnapshotEvery, unless it is zero, is the number of steps between snapshots.
	SnapshotEvery int
	// Dir, SaveEvery, AfterSave, LoadOptions and Progress are those of a train.Trainer.
	Dir         string
	SaveEvery   int
	AfterSave   func(step int, path string) error
	LoadOptions []serialize.Option `ferry:"-"`
	Progress    io.Writer          `ferry:"-"`

	// The trainer is the whole state, so its checkpoints and a Save of the synthesis are the same file.
	trainer train.Trainer `ferry:"inline"`
	run     *run          `ferry:"ref"`
}

// A run is the trainer's State.
type run struct {
	goal      goal                                  `ferry:"inline"`
	penalty   float64                               `ferry:"config"`
	history   History                               `ferry:"host,state"`
	scheduler func(optim.Optimizer) sched.Scheduler `ferry:"-"`

	pixelRange  pixelRange                          `ferry:"config,optional,name=range"`
	penaltyFunc func(*tensor.Tensor) *tensor.Tensor `ferry:"-"`
	penaltyMark mark                                `ferry:"name=penalty_func"`

	// revisedAt is the step at which the program last changed the objective. Convergence is judged from there on.
	revisedAt int `ferry:"state,optional"`
}

// Revise implements state.Reviser.
func (r *run) Revise(v *state.Revision) {
	if v.Changed("mode") {
		v.Restart("reached with other stages", "stage")
	}
	if v.Changed("mode", "penalty", "range", "direction", "tradeoff") {
		v.Restart("measured on an objective that has changed", "recent")
		v.After(func(func(*memory.Tensor) bool) { r.revisedAt = len(r.history.Loss) })
	}
}

// A goal is what makes one kind of synthesis.
type goal interface {
	// prepare returns, for where the image now is, the loss to be recorded and the one to be lowered.
	prepare(image *tensor.Tensor) func(x *tensor.Tensor) (whole, active *tensor.Tensor)
	// observe takes a step's active loss, and reports whether a new stage begins.
	observe(loss float64) bool
	// settled reports whether the last stage has lasted a window.
	settled() bool
	// defersRange reports whether the range is best left alone until the goal has settled.
	defersRange() bool
}

func (s *Synthesis) init(op string, start, target *tensor.Tensor, g goal, o settings) {
	start = cmp.Or(o.start, start)
	if !slices.Equal(start.Shape(), target.Shape()) {
		fault.Fail(op, fault.ErrShape, "the start is %v and the target is %v", start.Shape(), target.Shape())
	}
	image := tensor.Param(start.Detach().As(target.Device(), wide(target).DType()))
	fault.Must(op, image.To(tensor.SameDevice, target.DType()))
	s.run = &run{
		goal:        g,
		penalty:     o.penalty,
		scheduler:   o.scheduler,
		pixelRange:  o.pixelRange,
		penaltyFunc: o.penaltyFunc,
		penaltyMark: markOfPenalty(op, o, target),
	}
	s.trainer = train.Trainer{Model: image, Optimizer: o.optimizer(image), State: s.run}
	s.restartRate()
}

func (s *Synthesis) restartRate() {
	if s.run.scheduler != nil {
		s.trainer.Scheduler = s.run.scheduler(s.trainer.Optimizer)
	}
}

// To implements [ferry.Mover]. It takes the model along.
func (s *Synthesis) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(s, device, dtype)
}

// Image is the live image. It is the same tensor after every move.
func (s *Synthesis) Image() *tensor.Tensor { return s.trainer.Model.(*tensor.Tensor) }

// Steps is the number of steps so far.
func (s *Synthesis) Steps() int { return s.trainer.Steps() }

// Resumed returns the account of the latest resume from Dir, or nil.
func (s *Synthesis) Resumed() *serialize.Account { return s.trainer.Resumed() }

// LR is the present learning rate.
func (s *Synthesis) LR() float64 { return s.trainer.Optimizer.LR() }

// History returns what has been recorded, which the caller must not change.
func (s *Synthesis) History() History { return s.run.history }

// Converged reports whether the loss has met the Tolerance.
func (s *Synthesis) Converged() bool {
	losses := s.run.history.Loss
	return s.run.goal.settled() && len(losses)-s.run.revisedAt >= window && levelled(losses, s.Tolerance)
}

func levelled(losses []float64, tolerance float64) bool {
	return len(losses) >= window && math.Abs(losses[len(losses)-1]-losses[len(losses)-window]) < tolerance
}

// Synthesize goes on until untilStep steps have been made in all, or until it has Converged.
// It resumes, saves and is interrupted as train.Trainer.Fit is.
func (s *Synthesis) Synthesize(ctx context.Context, untilStep int) error {
	t := &s.trainer
	t.Dir, t.SaveEvery, t.LoadOptions, t.Progress = s.Dir, s.SaveEvery, s.LoadOptions, s.Progress
	t.AfterSave = s.AfterSave
	step := &stepper{Synthesis: s}
	return fit(ctx, t, untilStep, step.update, step.finish, s.Converged)
}
