package train_test

import (
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

type T = tensor.Tensor

// descending is a run on one weight, which starts at zero, with SGD at a rate of 1.
func descending(loss func(w *T, step int) *T) (*train.Trainer, *T) {
	w := tensor.Param(tensor.Zeros(2))
	run := &train.Trainer{Model: w, Optimizer: optim.NewSGD(w, 1)}
	run.Loss = func(data.Batch) *T { return loss(w, run.Steps()+1) }
	return run, w
}

func TestAccumulationIsOneLargeBatch(t *testing.T) {
	var models []*nn.Linear
	for _, sizes := range [][2]int{{10, 1}, {4, 3}} { // 4 + 4 + 2
		rng := tensor.NewRNG(1)
		m := nn.NewLinear(rng, 3, 2)
		fit(t, &train.Trainer{
			Model: m, Optimizer: optim.NewSGD(m, 0.3), Accumulate: sizes[1],
			Data: data.NewLoader(data.Tensors(rng.Normal(10, 3), rng.Integers(2, 10)), sizes[0]),
			Loss: func(b data.Batch) *T { return nn.CrossEntropy(m.Forward(b[0]), b[1]) },
		}, 5)
		models = append(models, m)
	}
	testkit.Near(t, models[0].Weight, models[1].Weight, 1e-6, "the weight")
}

func TestClippingSeesUnscaledGradients(t *testing.T) {
	run, w := descending(func(w *T, _ int) *T { return w.Mul(tensor.Of([]float32{30, -40})).Sum() })
	run.ClipNorm, run.ClipValue, run.LossScale = 5, 3.5, 1024
	fit(t, run, 1)
	testkit.Near(t, tensor.Of([]float32{-3, 3.5}), w, 1e-6, "the weight")
}

func checkLossScaling(t *testing.T, device tensor.Device) {
	// The gradient, 2⁻²⁶, is zero in float16 unless it is scaled. The first scale overflows.
	build := func(scale int) (*train.Trainer, *T) {
		run, w := descending(func(w *T, _ int) *T { return w.MulScalar(0x1p-13).MulScalar(0x1p-13).Sum() })
		run.LossScale, run.LossScaleEvery = scale, 3
		require.NoError(t, run.To(device, tensor.Float16))
		return run, w
	}
	updates := func(scale, steps int) float64 {
		run, w := build(scale)
		require.NoError(t, fit(t, run, steps).To(tensor.CPU, tensor.Float32))
		return w.Mean().Item() / -0x1p-26
	}
	assert.Zero(t, updates(0, 5))
	for steps, want := range map[int]float64{1: 0, 2: 1, 4: 3, 5: 3, 6: 4} {
		assert.InDelta(t, want, updates(65536, steps), 0, "after %d steps", steps)
	}
}

func checkNotFinite(t *testing.T, device tensor.Device) {
	for want, spoil := range map[string]func(w *T) *T{
		"step 7: .*the loss is not finite":              func(w *T) *T { return w.Sum().AddScalar(math.NaN()) },
		"step 7: .*the gradient of model is not finite": func(w *T) *T { return w.Sub(w.Detach()).Sqrt().Sum() },
	} {
		for _, opt := range []func(*T) optim.Optimizer{
			func(w *T) optim.Optimizer { return optim.NewSGD(w, 1) }, func(w *T) optim.Optimizer { return optim.NewLion(w, 1) },
		} {
			run, w := descending(func(w *T, step int) *T {
				if step == 7 {
					return spoil(w)
				}
				return w.Sum()
			})
			run.Optimizer, run.Dir, run.SaveEvery = opt(w), t.TempDir(), 5
			require.NoError(t, run.To(device, tensor.SameDType))
			for range 2 {
				err := run.Fit(t.Context(), 20)
				require.ErrorIs(t, err, train.ErrNotFinite)
				assert.Regexp(t, want, err.Error())
				assert.InDelta(t, -6, w.Mean().Item(), 0, "the updates from the fault on are masked")
				assert.Equal(t, []string{"step-000000005.safetensors"}, files(t, run.Dir))
			}
			require.NoError(t, serialize.Load(run.Checkpoint(5), run))
			fit(t, run, 6)
		}
	}
	run, _ := descending(func(w *T, _ int) *T { return w.Sum().MulScalar(1e18) })
	run.Optimizer, run.Dir = optim.NewSGD(run.Model, 1e30), t.TempDir()
	require.NoError(t, run.To(device, tensor.SameDType))
	require.ErrorContains(t, run.Fit(t.Context(), 1), "the parameter model is not finite")
	assert.Empty(t, files(t, run.Dir))
}

func checkGuards(t *testing.T, device tensor.Device) {
	checkLossScaling(t, device)
	checkNotFinite(t, device)
}

func TestGuards(t *testing.T)          { checkGuards(t, tensor.CPU) }
func TestGuardsOnStandIn(t *testing.T) { testkit.OnStandIn(t, checkGuards) }
func TestGuardsOnGPU(t *testing.T)     { testkit.OnGPU(t, checkGuards) }

// overshooting has a weight of -step, and a validation that is best at step 6.
func overshooting(t *testing.T, dir string) *train.Trainer {
	run, w := descending(func(w *T, _ int) *T { return w.Sum() })
	best, err := ferry.Clone(w)
	require.NoError(t, err)
	run.Dir, run.Keep, run.SaveEvery, run.Average, run.LossScale = dir, 1, 1, optim.NewEMA(w, 0.5), 8
	run.Validation = &train.Validation{
		Data: data.Tensors(tensor.Of([]float32{4, 4, 10})), BatchSize: 2, Every: 2, Patience: 3, Best: best, Monitor: "miss",
		Metrics: func(b data.Batch) map[string]*T { return map[string]*T{"miss": b[0].Add(w.Mean()).Square().Mean()} },
	}
	return run
}

func TestEarlyStoppingKeepsTheBestAndResumes(t *testing.T) {
	dir := t.TempDir()
	fit(t, overshooting(t, dir), 9)
	run := fit(t, overshooting(t, dir), 100)
	testkit.Same(t, fit(t, overshooting(t, ""), 100), run)
	step, miss := run.Validation.BestStep()
	assert.Equal(t, []any{12, true, 6, 8.0}, []any{run.Steps(), run.Validation.Stopped(), step, miss})
	assert.Equal(t, map[string]float64{"miss": 44}, run.Validation.Last())
	assert.InDelta(t, -6, run.Validation.Best.(*T).Mean().Item(), 0)
	assert.Equal(t, []string{"step-000000006.safetensors", "step-000000012.safetensors"}, files(t, dir))
	assert.Equal(t, 12, fit(t, overshooting(t, dir), 100).Steps())
}

func TestValidationLeavesNoTraceAndFeedsAPlateau(t *testing.T) {
	plain, validated := newRun(""), newRun("")
	validated.Validation = &train.Validation{Data: data.Tensors(tensor.Ones(5, 3), tensor.NewRNG(1).Integers(2, 5)), Every: 2}
	testkit.Same(t, fit(t, plain, 7).Model, fit(t, validated, 7).Model)

	run := overshooting(t, "")
	run.Scheduler = sched.NewPlateau(run.Optimizer, sched.Plateau{Factor: 0.5, Patience: 1})
	assert.InDelta(t, 0.5, fit(t, run, 10).Optimizer.LR(), 0)
}

func TestAValidationThatFailsIsMadeAgain(t *testing.T) {
	run := overshooting(t, "")
	run.Validation.Monitor = "mis"
	require.ErrorContains(t, run.Fit(t.Context(), 5), `Monitor must be one of ["miss"]`)
	run.Validation.Monitor = "miss"
	testkit.Same(t, fit(t, overshooting(t, ""), 2).Validation, fit(t, run, 2).Validation)
}

func TestHooksSeeEachStepAndMayMoveTheRun(t *testing.T) {
	run, refusal := newRun(t.TempDir()), errors.New("enough")
	var seen []float64
	run.BeforeStep = func() error { return run.To(tensor.CPU, testkit.Floats[run.Steps()%4]) }
	run.AfterStep = func(loss *T) error {
		if seen = append(seen, loss.Item()); run.Steps() == 6 {
			return refusal
		}
		return nil
	}
	require.ErrorIs(t, run.Fit(t.Context(), 9), refusal)
	assert.Len(t, seen, 6)
	assert.Empty(t, files(t, run.Dir))
	fit(t, run, 9)
}

func TestAnUpdateThatFailsHalfWayIsNeverSaved(t *testing.T) {
	w := tensor.Param(tensor.Zeros())
	opt := optim.NewSGD(w, 1)
	run := &train.Trainer{Model: w, State: opt, Dir: t.TempDir(), LogEvery: 1}
	run.Update = func(data.Batch) (*T, error) {
		w.Backward()
		run.Log("weight", w)
		if err := opt.Step(); err != nil || run.Steps() < 2 {
			return nil, err
		}
		return nil, os.ErrClosed
	}
	require.ErrorIs(t, run.Fit(t.Context(), 5), os.ErrClosed)
	require.ErrorContains(t, run.Fit(t.Context(), 2), "gone past a fault")
	assert.Empty(t, files(t, run.Dir))
	assert.Contains(t, testkit.Read(t, run.Dir+"/metrics.jsonl"), `"values":{"weight":-1}`)
}

func TestLBFGSFitsALineInOneStep(t *testing.T) {
	rng := tensor.NewRNG(1)
	x, m := rng.Normal(20, 1), nn.NewLinear(rng, 1, 1)
	out := &strings.Builder{}
	fit(t, &train.Trainer{
		Model: m, Optimizer: optim.NewLBFGS(m, 1, optim.StrongWolfe()), Accumulate: 2, Progress: out,
		Data: data.NewLoader(data.Tensors(x, x.MulScalar(3)), 10),
		Loss: func(b data.Batch) *T { return nn.MSE(m.Forward(b[0]), b[1]) },
	}, 1)
	assert.InDelta(t, 3, m.Weight.Item(), 1e-4)
}
