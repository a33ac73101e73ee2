package train_test

// These tests are of a program that changes its run while that goes on.

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// spoil makes the loss NaN from a step on.
func (p program) spoil(step int) program {
	loss := p.Loss
	p.Loss = func(b data.Batch) *T {
		if p.Steps()+1 >= step {
			return loss(b).MulScalar(math.NaN())
		}
		return loss(b)
	}
	return p
}

func requireFinite(t *testing.T, path string) {
	for name, x := range testkit.Stored(t, path) {
		sum := x.As(tensor.CPU, tensor.Float64).Abs().Sum().Item()
		require.Less(t, sum, math.Inf(1), "%s in %s", name, path)
	}
}

func checkReplacedPartsAreGuarded(t *testing.T, device tensor.Device) {
	replace := func(p program) {
		p.model.Head = newHead(2)
		require.NoError(t, ferry.To(p.model.Head, device, tensor.SameDType))
		p.Optimizer = optim.NewSGD(p.model.Head, 0.1)
	}
	for name, install := range map[string]func(program){
		"BeforeStep": func(p program) { p.at(3, func() { replace(p) }) },
		"Loss":       func(p program) { onStep(p.Trainer, 3, func() { p.Optimizer = optim.NewLion(p.model, 0.1) }) },
		"AfterStep": func(p program) {
			p.AfterStep = func(*T) error {
				if p.Steps() == 3 {
					replace(p)
				}
				return nil
			}
		},
	} {
		p := newProgram(t.TempDir()).spoil(6)
		p.SaveEvery, p.Keep = 1, 2
		install(p)
		require.NoError(t, p.To(device, tensor.SameDType))
		require.ErrorIs(t, p.Fit(t.Context(), 12), train.ErrNotFinite, name)
		assert.Equal(t, []string{"step-000000004.safetensors", "step-000000005.safetensors"}, files(t, p.Dir), name)
		requireFinite(t, p.Checkpoint(5))
		requireFinite(t, testkit.Saved(t, p.model.Head))
	}
}

func TestReplacedPartsAreGuarded(t *testing.T) { checkReplacedPartsAreGuarded(t, tensor.CPU) }
func TestReplacedPartsAreGuardedOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, checkReplacedPartsAreGuarded)
}
func TestReplacedPartsAreGuardedOnGPU(t *testing.T) { testkit.OnGPU(t, checkReplacedPartsAreGuarded) }

// steep has a gradient of 1000 for whichever weight its model holds.
func steep() (*train.Trainer, *struct{ W *T }) {
	model := &struct{ W *T }{tensor.Param(tensor.Zeros(1))}
	return &train.Trainer{
		Model: model, Optimizer: optim.NewSGD(model, 1),
		Loss: func(data.Batch) *T { return model.W.Sum().MulScalar(1000) },
	}, model
}

func TestAReplacedWeightIsClippedAndUnscaled(t *testing.T) {
	for want, set := range map[float64]func(*train.Trainer){
		-3:    func(run *train.Trainer) { run.ClipNorm = 1 },
		-6:    func(run *train.Trainer) { run.ClipValue = 2 },
		-3000: func(run *train.Trainer) { run.LossScale = 1024 },
	} {
		run, model := steep()
		set(run)
		program{Trainer: run}.at(2, func() {
			model.W = tensor.Param(tensor.Zeros(1))
			run.Optimizer = optim.NewSGD(model, 1)
		}).fit(t, 5)
		assert.InDelta(t, want, model.W.Item(), 1e-4)
	}
}

func TestEachTrainerGuardsItsOwnUpdates(t *testing.T) {
	for name, shared := range map[string]bool{"two optimizers": false, "one optimizer": true} {
		outer, model := steep()
		inner := &train.Trainer{Model: model, Optimizer: optim.NewSGD(model, 1), Loss: outer.Loss, ClipNorm: 10}
		if shared {
			inner.Optimizer = outer.Optimizer
		}
		outer.ClipNorm, outer.LossScale = 1, 64
		program{Trainer: outer}.at(2, func() { fit(t, inner, 2) }).fit(t, 5)
		assert.InDelta(t, -25, model.W.Item(), 1e-4, name)
	}
}

func TestAnOptimizerThatAnUpdateBuildsIsGuarded(t *testing.T) {
	run, model := steep()
	loss := run.Loss
	run.Loss, run.Optimizer, run.ClipNorm = nil, nil, 1
	run.Update = func(data.Batch) (*T, error) {
		loss(nil).MulScalar(math.Sqrt(float64(2 - run.Steps()))).Backward()
		return nil, optim.NewSGD(model, 1).Step()
	}
	require.ErrorIs(t, run.Fit(t.Context(), 5), train.ErrNotFinite)
	assert.InDelta(t, -2, model.W.Item(), 1e-4)
}

func TestAHooksOwnUpdateIsGuarded(t *testing.T) {
	run, model := steep()
	run.AfterStep = func(*T) error {
		model.W.Sum().MulScalar(math.NaN()).Backward()
		return optim.NewSGD(model, 1).Step()
	}
	require.ErrorIs(t, run.Fit(t.Context(), 5), train.ErrNotFinite)
	assert.InDelta(t, -1000, model.W.Item(), 0)
}

func TestWhatAHookSpoilsIsNeverSaved(t *testing.T) {
	for name, victim := range map[string]func(program) *T{
		"a parameter":         func(p program) *T { return p.model.Head.Bias },
		"a running statistic": func(p program) *T { return p.model.Body.Layers[1].(*nn.BatchNorm1d).RunningMean },
	} {
		p := newProgram(t.TempDir())
		p.SaveEvery, p.Keep = 1, 1
		p.AfterStep = func(*T) error {
			if p.Steps() == 3 {
				victim(p).Assign(victim(p).NewFull(math.NaN()))
			}
			return nil
		}
		require.ErrorIs(t, p.Fit(t.Context(), 6), train.ErrNotFinite, name)
		assert.Equal(t, []string{"step-000000002.safetensors"}, files(t, p.Dir), name)
	}
}

func TestStateThatIsNoLongerFiniteLeavesASoundCheckpoint(t *testing.T) {
	p := newProgram(t.TempDir())
	state := &struct{ Mask, Mean *T }{tensor.Of([]float32{0, float32(math.Inf(-1))}), tensor.Zeros(3)}
	p.State, p.SaveEvery, p.Keep = state, 1, 1
	said := listen(p.Trainer)
	p.at(2, func() { state.Mean.Assign(tensor.Of([]float32{0, float32(math.NaN()), 0})) }).fit(t, 6)
	assert.Contains(t, said.String(), "at step 3, state.mean is no longer finite")
	kept := testkit.Stored(t, p.Dir+"/abandoned/1/step-000000002.safetensors")
	assert.Zero(t, kept["state.mean"].Sum().Item())
}

func TestAHooksBackwardLeavesTheTrainingAlone(t *testing.T) {
	saliency := func(p program) {
		x := tensor.Param(tensor.Ones(2, 4))
		p.model.Head.Forward(x).Sum().Backward()
		require.NotZero(t, x.Grad().Abs().Sum().Item())
	}
	want := newProgram("").fit(t, 5)

	p := newProgram("")
	p.AfterStep = func(*T) error {
		saliency(p)
		return nil
	}
	testkit.Same(t, want.Trainer, p.fit(t, 5).Trainer)

	p = newProgram("")
	said := listen(p.Trainer)
	testkit.Same(t, want.Trainer, p.at(2, func() { saliency(p) }).fit(t, 5).Trainer)
	assert.Contains(t, said.String(), "BeforeStep has left gradients")

	p = newProgram("").fit(t, 2)
	saliency(p)
	testkit.Same(t, want.Trainer, p.fit(t, 5).Trainer)
}

func TestAPartThatNoOptimizerHasIsNamed(t *testing.T) {
	for want, change := range map[string]func(program){
		"no optimizer has model.head.weight, model.head.bias": func(p program) { p.model.Head = newHead(2) },
		"no optimizer has model.head.weight": func(p program) {
			p.at(2, func() { p.model.Head = newHead(2) })
		},
		"no optimizer has model.body.0.weight": func(p program) {
			nn.Freeze(p.model.Body)
			p.Optimizer = optim.NewAdam(p.model.Head, 0.01)
			p.at(2, func() { nn.Unfreeze(p.model) })
		},
		"the scheduler sets the rate of another optimizer": func(p program) {
			p.Scheduler = sched.New(p.Optimizer, sched.Cosine{Steps: 9})
			p.at(2, func() { p.replaceHead(2) })
		},
	} {
		p, logs := newProgram(""), testkit.Logs(t)
		change(p)
		p.fit(t, 4)
		assert.Contains(t, logs.String(), want)
	}

	p, logs := newProgram(""), testkit.Logs(t)
	p.Optimizer = optim.NewAdam(p.model.Head, 0.01)
	p.fit(t, 4)
	assert.Empty(t, logs.String(), "an optimizer may be built on one part")

	p = newProgram("")
	p.model.Head = newHead(2)
	p.model.Forward(tensor.Ones(2, 3)).Sum().Backward()
	require.NoError(t, p.Optimizer.Step())
	assert.Contains(t, logs.String(), "head.weight, head.bias came into the model after its optimizer was built")
}

func TestAFailedStepTakesBackWhatLossReplaced(t *testing.T) {
	type carried struct {
		Hidden *T
		Past   []*T
		ByName map[string]*T
		Seen   int `ferry:"state"`
	}
	build := func() program {
		p := newProgram("")
		state := &carried{Hidden: tensor.Zeros(4), ByName: map[string]*T{}}
		p.State = state
		p.Loss = func(b data.Batch) *T {
			hidden := p.model.Body.Forward(b[0]).Add(state.Hidden)
			state.Hidden = hidden.Mean(0).Detach().Keep()
			state.Past = append(state.Past, state.Hidden.Neg())
			state.ByName[string(rune('a'+state.Seen))] = state.Hidden.Abs()
			state.Seen++
			return nn.CrossEntropy(p.model.Head.Forward(hidden), b[1])
		}
		return p
	}
	p := build()
	onStep(p.Trainer, 3, func() { tensor.Zeros(2).Add(tensor.Zeros(3)) })
	require.ErrorIs(t, p.Fit(t.Context(), 6), tensor.ErrShape)
	testkit.Same(t, build().fit(t, 6).Trainer, p.fit(t, 6).Trainer)
}

func TestARunWhoseHookReplacesItsHeadResumes(t *testing.T) {
	build := func(dir string) program {
		p := newProgram(dir)
		p.Average = optim.NewEMA(p.model, 0.5)
		return p.at(3, func() { p.replaceHead(2) })
	}
	want := build("").fit(t, 7)
	for stop := 2; stop < 6; stop++ {
		dir := build(t.TempDir()).fit(t, stop).Dir
		testkit.Same(t, want.Trainer, build(dir).fit(t, 7).Trainer)
	}
}
