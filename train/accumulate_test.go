package train_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// sequences have 20 places, of which so many have labels. The columns are the inputs, the labels and a mask.
func sequences(counts ...int) data.Dataset {
	rng := tensor.NewRNG(3)
	labels := tensor.Values[int](rng.Integers(2, len(counts), 20))
	mask := make([]float32, len(labels))
	for i := range labels {
		if i%20 < counts[i/20] {
			mask[i] = 1
		} else {
			labels[i] = -100
		}
	}
	return data.Tensors(rng.Normal(len(counts), 20, 3), tensor.Of(labels).Reshape(-1, 20), tensor.Of(mask).Reshape(-1, 20))
}

func TestAccumulatedSequencesAreOneBatch(t *testing.T) {
	entropy := func(m *nn.Linear, b data.Batch, opts ...nn.Option) *T {
		return nn.CrossEntropy(m.Forward(b[0]).Reshape(-1, 2), b[1].Reshape(-1), opts...)
	}
	for name, c := range map[string]struct {
		loss   func(*nn.Linear, data.Batch) *T
		weight func(data.Batch) float64
		lbfgs  bool
	}{
		"cross-entropy": {loss: func(m *nn.Linear, b data.Batch) *T { return entropy(m, b) }},
		"L-BFGS":        {loss: func(m *nn.Linear, b data.Batch) *T { return entropy(m, b) }, lbfgs: true},
		"class weights": {loss: func(m *nn.Linear, b data.Batch) *T {
			return entropy(m, b, nn.ClassWeights(tensor.Of([]float32{1, 5})), nn.LabelSmoothing(0.1))
		}},
		"with other terms": {loss: func(m *nn.Linear, b data.Batch) *T {
			return entropy(m, b).MulScalar(0.5).Add(m.Forward(b[0]).Square().Mean()).Add(m.Weight.Abs().Sum())
		}},
		"a masked mean": {
			loss: func(m *nn.Linear, b data.Batch) *T {
				return m.Forward(b[0]).Square().Sum(2).Mul(b[2]).Sum().Div(b[2].Sum())
			},
			weight: func(b data.Batch) float64 { return b[2].Sum().Item() },
		},
	} {
		for _, counts := range [][]int{{2, 20}, {0, 20}, {20, 0}, {20, 20, 5, 0}} {
			var weights, losses, validated [2]*T
			for i, accumulate := range []int{1, 2} {
				m := nn.NewLinear(tensor.NewRNG(1), 3, 2)
				run := &train.Trainer{
					Model: m, Optimizer: optim.NewSGD(m, 0.3), Data: data.NewLoader(sequences(counts...), 2/accumulate),
					Loss: func(b data.Batch) *T { return c.loss(m, b) }, Weight: c.weight, Accumulate: accumulate,
				}
				if c.lbfgs {
					run.Optimizer = optim.NewLBFGS(m, 0.3, optim.MaxIterations(1))
				}
				run.AfterStep = func(loss *T) error {
					losses[i] = loss.Keep()
					return nil
				}
				require.NoError(t, run.Fit(t.Context(), 3), "%s with %d", name, counts)
				weights[i] = m.Weight

				run.Validation = &train.Validation{Data: sequences(counts...), BatchSize: len(counts) / accumulate, Every: 1}
				validated[i] = tensor.Of([]float64{fit(t, run, 4).Validation.Last()["loss"]})
			}
			testkit.Near(t, weights[0], weights[1], 1e-5, name)
			testkit.Near(t, losses[0], losses[1], 1e-5, name)
			if name != "with other terms" {
				testkit.Near(t, validated[0], validated[1], 1e-5, name+" in validation")
			}
		}
	}
}

func TestLogGivesTheMeanOverTheStepsOwnBatches(t *testing.T) {
	run, w := descending(nil)
	run.Dir, run.LogEvery, run.Accumulate = t.TempDir(), 1, 2
	run.Data = data.NewLoader(data.Tensors(tensor.Of([]float32{1, 2, 3, 10})), 3)
	run.Validation = &train.Validation{Data: data.Tensors(tensor.Of([]float32{1000})), Every: 1}
	run.Loss = func(b data.Batch) *T {
		run.Log("input", b[0].Mean())
		return w.Sum()
	}
	lines := 0
	for line := range strings.Lines(testkit.Read(t, metricsPath(fit(t, run, 2).Dir))) {
		var r struct{ Values map[string]float64 }
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		assert.InDelta(t, 4, r.Values["input"], 1e-12)
		lines++
	}
	assert.Equal(t, 2, lines)
}

func TestAScheduleThatRunsOutIsAWarning(t *testing.T) {
	for _, schedule := range []sched.Schedule{
		sched.Cosine{Steps: 10},
		sched.Warmup{Steps: 2, Then: sched.Polynomial{Steps: 8, Power: 1}},
		sched.OneCycle{Steps: 10},
	} {
		p, logs := scheduled(newProgram(""), 0.01, schedule), testkit.Logs(t)
		p.fit(t, 10)
		assert.Empty(t, logs.String(), schedule)
		p.fit(t, 20)
		assert.Equal(t, 1, strings.Count(logs.String(), "has run out"), schedule)
	}
}
