package train_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// newRun has 10 samples in shuffled batches of 4, dropout, batch statistics and class weights.
func newRun(dir string) *train.Trainer {
	rng := tensor.NewRNG(1)
	model := nn.NewSequential(nn.NewLinear(rng, 3, 8), nn.NewBatchNorm1d(8), nn.NewDropout(rng, 0.3), nn.NewLinear(rng, 8, 2))
	opt, weights := optim.NewAdam(model, 0.05), tensor.Of([]float32{1, 2})
	return &train.Trainer{
		Model: model, Optimizer: opt, Scheduler: sched.New(opt, sched.Warmup{Steps: 3, Start: 0.1, Then: sched.Cosine{Steps: 9}}),
		Data:  data.NewLoader(data.Tensors(rng.Normal(10, 3), rng.Integers(2, 10)), 4, data.Shuffle(1)),
		State: weights, Dir: dir,
		Loss: func(b data.Batch) *tensor.Tensor {
			return nn.CrossEntropy(model.Forward(b[0]), b[1], nn.ClassWeights(weights))
		},
	}
}

func fit(t *testing.T, run *train.Trainer, until int) *train.Trainer {
	require.NoError(t, run.Fit(t.Context(), until))
	return run
}

// listen returns what the run will say.
func listen(run *train.Trainer) *strings.Builder {
	said := &strings.Builder{}
	run.Progress = said
	return said
}

// onStep calls f in the middle of the run's nth step from now.
func onStep(run *train.Trainer, n int, f func()) *train.Trainer {
	loss := run.Loss
	run.Loss = func(b data.Batch) *tensor.Tensor {
		if n--; n == 0 {
			defer f()
		}
		return loss(b)
	}
	return run
}

// files leaves out the lock and the metrics.
func files(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != ".ferry.lock" && name != "metrics.jsonl" && !strings.HasPrefix(name, "events.out.") {
			names = append(names, name)
		}
	}
	return names
}

func TestResumingAfterAnyStepsGivesTheSameBits(t *testing.T) {
	want := fit(t, newRun(""), 12)
	for stop := range 10 {
		dir := t.TempDir()
		for _, until := range []int{stop, stop + 1, 12} {
			fit(t, newRun(dir), until)
		}
		assert.Equal(t, testkit.Bytes(t, want), testkit.Read(t, filepath.Join(dir, "step-000000012.safetensors")), stop)
	}
}

func TestDataFollowsTheModel(t *testing.T) {
	run, device := newRun(""), ferrytest.Device(t)
	loss, seen := run.Loss, []any{}
	run.Loss = func(b data.Batch) *tensor.Tensor {
		seen = []any{b[0].Device(), b[0].DType(), b[1].Device(), b[1].DType()}
		return loss(b)
	}
	require.NoError(t, run.To(device, tensor.Float16))
	fit(t, run, 1)
	assert.Equal(t, []any{device, tensor.Float16, device, tensor.Int64}, seen)
}

func TestTheNewestCheckpointWinsAndStraysAreLeftAlone(t *testing.T) {
	dir, out := filepath.Join(t.TempDir(), "new", "folder"), &strings.Builder{}
	first := newRun(dir)
	first.SaveEvery = 9
	fit(t, first, 10)
	for _, stray := range []string{"notes.txt", "step-99.safetensors", "step-000000099.safetensors.bak"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, stray), nil, 0o666))
	}
	second := newRun(dir)
	second.Progress = out
	assert.Equal(t, 10, fit(t, second, 5).Steps())
	assert.Contains(t, out.String(), "resuming from step 10")
	assert.Equal(t, []string{
		"notes.txt", "step-000000009.safetensors", "step-000000010.safetensors", "step-000000099.safetensors.bak", "step-99.safetensors",
	}, files(t, dir))
	fit(t, second, 12)
	assert.Regexp(t, `\nstep 12/12  loss \d\.\d+ +lr \S+ +\S+ steps/s  0s left\n$`, out.String())
}

func TestADamagedCheckpointNeverRestartsTheRun(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "step-000000003.safetensors"), []byte("rubbish"), 0o666))
	require.ErrorIs(t, newRun(dir).Fit(t.Context(), 5), serialize.ErrDamaged)
}

func TestCancellingFinishesTheStepAndSaves(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	dir := t.TempDir()
	require.ErrorIs(t, onStep(newRun(dir), 4, cancel).Fit(ctx, 12), context.Canceled)
	assert.Equal(t, []string{"step-000000004.safetensors"}, files(t, dir))
	testkit.Same(t, fit(t, newRun(""), 12), fit(t, newRun(dir), 12))
}

func TestAFailedStepIsAnErrorIsNotSavedAndCanBeTriedAgain(t *testing.T) {
	run := onStep(newRun(t.TempDir()), 4, func() { tensor.Zeros(2).Add(tensor.Zeros(3)) })
	err := run.Fit(t.Context(), 12)
	require.ErrorIs(t, err, tensor.ErrShape)
	require.ErrorContains(t, err, "step 4: Add")
	assert.Empty(t, files(t, run.Dir))
	testkit.Same(t, fit(t, newRun(""), 12), fit(t, run, 12))
}

func TestAnIncompleteTrainerIsAnError(t *testing.T) {
	require.ErrorIs(t, (&train.Trainer{}).Fit(t.Context(), 1), tensor.ErrArgument)
	run := newRun("")
	run.Loss = func(data.Batch) *tensor.Tensor { return nil }
	require.ErrorIs(t, run.Fit(t.Context(), 1), tensor.ErrArgument)
}

func TestRunsAndInferenceShareAProcess(t *testing.T) {
	want := fit(t, newRun(""), 12)
	shared, x := fit(t, newRun(""), 12).Model.(nn.Module), tensor.NewRNG(5).Normal(9000, 3)
	nn.Eval(shared)
	answer, runs := shared.Forward(x).Sum().Item(), []*train.Trainer{newRun(""), newRun(""), newRun("")}
	var group sync.WaitGroup
	for _, run := range runs {
		group.Go(func() {
			for until := range 13 {
				assert.NoError(t, run.Fit(t.Context(), until))
				assert.InDelta(t, answer, shared.Forward(x).Sum().Item(), 0)
			}
		})
	}
	group.Wait()
	for _, run := range runs {
		testkit.Same(t, want, run)
	}
}
