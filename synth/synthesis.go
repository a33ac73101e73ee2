package synth

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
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
	// Tolerance, unless it is zero, ends the synthesis once the loss has changed by less over 50 steps. plenoptic's is 1e-4.
	Tolerance float64
	// SnapshotEvery, unless it is zero, is the number of steps between snapshots.
	SnapshotEvery int
	// Dir, SaveEvery and Progress are those of a train.Trainer.
	Dir       string
	SaveEvery int
	Progress  io.Writer `ferry:"-"`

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
}

// A goal is what makes one kind of synthesis.
type goal interface {
	// prepare returns, for where the image now is, the loss to be recorded and the one to be lowered.
	prepare(image *tensor.Tensor) func(x *tensor.Tensor) (whole, active *tensor.Tensor)
	// observe takes a step's active loss, and reports whether a new stage begins.
	observe(loss float64) bool
	// settled reports whether the last stage has lasted a window.
	settled() bool
}

func (s *Synthesis) init(op string, start, target *tensor.Tensor, g goal, o settings) {
	if start = cmp.Or(o.start, start); !slices.Equal(start.Shape(), target.Shape()) {
		core.Fail(op, core.ErrShape, "the start is %v and the target is %v", start.Shape(), target.Shape())
	}
	image := tensor.Param(start.Detach().As(target.Device(), wide(target).DType()))
	core.Must(op, image.To(tensor.SameDevice, target.DType()))
	s.run = &run{goal: g, penalty: o.penalty, scheduler: o.scheduler}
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

// LR is the present learning rate.
func (s *Synthesis) LR() float64 { return s.trainer.Optimizer.LR() }

// History returns what has been recorded, which the caller must not change.
func (s *Synthesis) History() History { return s.run.history }

// Converged reports whether the loss has met the Tolerance.
func (s *Synthesis) Converged() bool {
	return s.run.goal.settled() && levelled(s.run.history.Loss, s.Tolerance)
}

func levelled(losses []float64, tolerance float64) bool {
	return len(losses) >= window && math.Abs(losses[len(losses)-1]-losses[len(losses)-window]) < tolerance
}

// Synthesize goes on until untilStep steps have been made in all, or until it has Converged.
// It resumes, saves and is interrupted as train.Trainer.Fit is.
func (s *Synthesis) Synthesize(ctx context.Context, untilStep int) error {
	t := &s.trainer
	t.Dir, t.SaveEvery, t.Progress = s.Dir, s.SaveEvery, s.Progress
	running, stop := context.WithCancel(ctx)
	defer stop()
	step := &stepper{Synthesis: s}
	t.Update = step.update
	t.AfterStep = func(*tensor.Tensor) error {
		if step.record(); s.Converged() {
			stop()
		}
		return nil
	}
	defer func() { t.Update, t.AfterStep = nil, nil }()
	// Only after resuming is it known whether there is anything left to do.
	if s.Steps() == 0 {
		if err := t.Fit(ctx, 0); err != nil {
			return err
		}
	}
	if s.Converged() {
		return t.Fit(ctx, 0)
	}
	err := t.Fit(running, untilStep)
	if s.Converged() && errors.Is(err, context.Canceled) && !errors.Is(err, train.ErrInterrupted) {
		return nil
	}
	return err
}

// A stepper makes the steps of one call.
type stepper struct {
	*Synthesis
	losses func(x *tensor.Tensor) (whole, active *tensor.Tensor)
	// These are from the step in hand: its whole and active loss, penalty and gradient norm, and the image before it.
	measures []float64
	before   *tensor.Tensor
}

// master is a copy of the image at its full width.
func (s *Synthesis) master() *tensor.Tensor {
	return (*tensor.Tensor)((*core.Tensor)(s.Image()).Wide().Detach()).As(tensor.SameDevice, tensor.SameDType)
}

func (s *stepper) objective(scope *tensor.Scope) (total, whole, active, penalty *tensor.Tensor) {
	x := scope.Attach(s.Image())
	whole, active = s.losses(x)
	full := wide(x)
	penalty = full.Sub(full.Detach().Clamp(0, 1)).Square().Sum()
	return like(active, penalty).Add(penalty.MulScalar(s.run.penalty)), whole, active, penalty
}

func (s *stepper) update(data.Batch) (*tensor.Tensor, error) {
	image, scope := s.Image(), tensor.NewScope()
	defer scope.Release()
	if s.losses == nil {
		s.losses = s.run.goal.prepare(image)
	}
	total, whole, active, penalty := s.objective(scope)
	// A mean over many pixels has gradients that float16 would round to nothing.
	scale := 1.0
	if image.DType() == tensor.Float16 {
		scale = 1024
	}
	total.MulScalar(scale).Backward(image)
	if (*core.Tensor)(image).Grad() == nil {
		return nil, optim.ErrNoGradient
	}
	gradient := scope.Attach((*tensor.Tensor)((*core.Tensor)(image).Grad())).DivScalar(scale)
	image.SetGrad(gradient)
	s.measures, s.before = []float64{whole.Item(), active.Item(), penalty.Item(), norm(gradient)}, s.master()

	opt, reevaluates := s.trainer.Optimizer.(interface {
		StepWith(func() *tensor.Tensor) error
	})
	if !reevaluates {
		return total.Detach().Keep(), s.trainer.Optimizer.Step()
	}
	// Its Backward reaches the model's parameters too.
	defer func() {
		for _, p := range ferry.Params(s.run) {
			p.SetGrad(nil)
		}
	}()
	return total.Detach().Keep(), opt.StepWith(func() *tensor.Tensor {
		total, _, _, _ := s.objective(scope)
		return total
	})
}

func norm(t *tensor.Tensor) float64 { return t.Square().Sum().Sqrt().Item() }

func (s *stepper) record() {
	h, after, m := &s.run.history, s.master(), s.measures
	h.Loss, h.Penalty, h.GradientNorm = append(h.Loss, m[0]), append(h.Penalty, m[2]), append(h.GradientNorm, m[3])
	h.PixelChange = append(h.PixelChange, norm(after.Sub(s.before)))
	snapshot := func(step int, image *tensor.Tensor) {
		h.Snapshots, h.SnapshotSteps = append(h.Snapshots, image.As(tensor.CPU, tensor.Float32)), append(h.SnapshotSteps, step)
	}
	if s.SnapshotEvery > 0 && s.Steps() == 1 {
		snapshot(0, s.before)
	}
	if s.SnapshotEvery > 0 && s.Steps()%s.SnapshotEvery == 0 {
		snapshot(s.Steps(), after)
	}
	if observer, ok := s.trainer.Scheduler.(interface{ Observe(float64) }); ok {
		observer.Observe(m[1])
	}
	if s.run.goal.observe(m[1]) {
		s.restartRate()
	}
}
