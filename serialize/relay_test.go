package serialize_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// tiedTransformer declares its own parameter last, and PyTorch lists it first.
type tiedTransformer struct {
	Tokens *nn.Embedding
	Block  *nn.TransformerBlock
	Head   *nn.Linear
	Places *tensor.Tensor
}

func (m *tiedTransformer) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Head.Forward(m.Block.Forward(m.Tokens.Forward(x).Add(m.Places))).Mean(1)
}

func relayModel(name string) nn.Module {
	rng := tensor.NewRNG(1)
	switch name {
	case "mlp":
		return nn.NewSequential(nn.NewLinear(rng, 5, 5), nn.Tanh{}, nn.NewLinear(rng, 5, 5))
	case "cnn":
		return nn.NewSequential(
			nn.NewConv2d(rng, 1, 2, 3, nn.NoBias()),
			nn.NewBatchNorm2d(2),
			nn.ReLU{},
			nn.Flatten{},
			nn.NewLinear(rng, 8, 5),
		)
	case "matrix":
		return nn.NewLinear(rng, 5, 5, nn.NoBias())
	}
	m := &tiedTransformer{
		nn.NewEmbedding(rng, 5, 8),
		nn.NewTransformerBlock(rng, 8, 2, nn.Hidden(16)),
		nn.NewLinear(rng, 8, 5, nn.NoBias()),
		tensor.Param(rng.Normal(3, 8)),
	}
	m.Head.Weight = m.Tokens.Weight
	return m
}

func plainly[O optim.Optimizer](
	build func(any, float64, ...optim.Option) O,
	opts ...optim.Option,
) func(nn.Module) optim.Optimizer {
	return func(m nn.Module) optim.Optimizer { return build(m, 0.01, opts...) }
}

var relayOptimizers = map[string]func(nn.Module) optim.Optimizer{
	"SGD":  plainly(optim.NewSGD, optim.Momentum(0.9), optim.Dampening(0.1)),
	"Adam": plainly(optim.NewAdam, optim.Eps(1e-4), optim.AMSGrad()),
	"AdamW": plainly(
		optim.NewAdamW,
		optim.Eps(1e-4),
		optim.WeightDecay(0.1),
		optim.Group(optim.Vectors(), optim.WeightDecay(0)),
	),
	"RMSprop": plainly(optim.NewRMSprop, optim.Momentum(0.5), optim.Centered()),
	"Adadelta": plainly(
		optim.NewAdadelta,
	),
	"Adafactor": plainly(optim.NewAdafactor),
	"Adagrad":   plainly(optim.NewAdagrad),
	"Adamax": plainly(
		optim.NewAdamax,
	),
	"ASGD":  plainly(optim.NewASGD),
	"NAdam": plainly(optim.NewNAdam),
	"RAdam": plainly(optim.NewRAdam),
	"Rprop": plainly(optim.NewRprop),
	"Muon":  plainly(optim.NewMuon),
}

var relaySchedules = map[string]sched.Schedule{
	"cosine": sched.Cosine{
		Steps: 60,
		MinLR: 1e-4,
	},
	"step":        sched.Step{Every: 7, Gamma: 0.8},
	"linear":      sched.Linear{Start: 0.1, End: 0.9, Steps: 50},
	"exponential": sched.Exponential{Gamma: 0.97},
	"multistep":   sched.MultiStep{At: []int{10, 30, 50}, Gamma: 0.5},
	"constant": sched.Constant{
		Factor: 0.5,
		Steps:  45,
	},
	"polynomial": sched.Polynomial{Steps: 70, Power: 2},
	"restarts":   sched.WarmRestarts{Steps: 6, Grow: 2},
	"cyclic":     sched.Cyclic{MaxLR: 0.05, Up: 8, Down: 5, Halve: true, MinMomentum: 0.8, MaxMomentum: 0.9},
	"onecycle":   sched.OneCycle{Steps: 70, MinMomentum: 0.85, MaxMomentum: 0.95},
	"warmup":     sched.Warmup{Steps: 30, Start: 0.1, Then: sched.Cosine{Steps: 40}},
	"sequence": sched.Sequence{
		{Schedule: sched.Exponential{Gamma: 0.9}, Steps: 10},
		{Schedule: sched.Step{Every: 4, Gamma: 0.5}, Steps: 40},
		{Schedule: sched.Cosine{Steps: 20}},
	},
	"chain":   sched.Chain{sched.Exponential{Gamma: 0.99}, sched.Step{Every: 9, Gamma: 0.5}},
	"lambda":  sched.Func(func(step int) float64 { return 1 / float64(1+step) }),
	"plateau": nil,
}

// secondLeg takes a run from step 20 to step 40, in its file.
func secondLeg(t *testing.T, path string, parts []string) {
	model, given := relayModel(parts[0]), &struct{ X, Y *tensor.Tensor }{}
	run := &train.Trainer{Model: model, Optimizer: relayOptimizers[parts[1]](model)}
	run.Loss = func(data.Batch) *tensor.Tensor { return nn.CrossEntropy(model.Forward(given.X), given.Y) }
	if schedule := relaySchedules[parts[2]]; schedule != nil {
		run.Scheduler = sched.New(run.Optimizer, schedule)
	} else {
		run.Scheduler = sched.NewPlateau(
			run.Optimizer,
			sched.Plateau{Factor: 0.5, Patience: 6, Cooldown: 2, Threshold: 1e-4},
		)
	}
	require.NoError(t, run.To(tensor.CPU, tensor.Float64))
	require.NoError(t, serialize.Load(path, run, serialize.Skip("x", "y")))
	require.NoError(t, serialize.Load(path, given, serialize.Skip("model", "optimizer", "scheduler")))
	require.Equal(t, 20, run.Steps())
	if plateau, ok := run.Scheduler.(*sched.PlateauScheduler); ok {
		for range 20 {
			run.Loss(nil).Backward()
			require.NoError(t, run.Optimizer.Step())
			plateau.Observe(1)
		}
	} else {
		require.NoError(t, run.Fit(context.Background(), 40))
	}
	require.NoError(t, serialize.SaveTorch(path, run))
}

func TestARunGoesFromPyTorchToFerryAndBack(t *testing.T) {
	python, dir, cases := testkit.Python(t), t.TempDir(), []string{"matrix-Muon-step", "mlp-Adam-onecycle"}
	for _, model := range []string{"cnn", "transformer"} {
		cases = append(cases, model+"-SGD-step", model+"-Adam-cosine", model+"-AdamW-warmup")
	}
	for name := range relayOptimizers {
		if name != "Muon" && name != "SGD" {
			cases = append(cases, "mlp-"+name+"-cosine")
		}
	}
	for name := range relaySchedules {
		cases = append(cases, "mlp-SGD-"+name)
	}
	// One process runs both of PyTorch's legs, since it takes longer to start than to run them.
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), python, append([]string{"testdata/relay.py", dir}, cases...)...)
	cmd.Stderr = &complaints
	baton, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	if _, err := fmt.Fscanf(out, "saved\n"); err != nil {
		require.NoError(t, errors.Join(err, baton.Close(), cmd.Wait()), &complaints)
	}
	for _, name := range cases {
		t.Run(name, func(t *testing.T) { secondLeg(t, filepath.Join(dir, name+".pt"), strings.Split(name, "-")) })
	}
	require.NoError(t, baton.Close())
	lastLeg, err := io.ReadAll(out)
	require.NoError(t, errors.Join(err, cmd.Wait()), &complaints)
	results := strings.Fields(string(lastLeg))
	require.Len(t, results, 2*len(cases))
	for i, name := range cases {
		difference, err := strconv.ParseFloat(results[2*i+1], 64)
		require.NoError(t, err)
		t.Log(name, difference)
		if strings.Contains(name, "Muon") {
			assert.Less(t, difference, 5e-3, "PyTorch's Muon rounds to bfloat16")
		} else {
			assert.Less(t, difference, 1e-9, name)
		}
	}
}
