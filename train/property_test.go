package train_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/store/storetest"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// gentle builds an optimizer with a rate of 0.02.
func gentle[O optim.Optimizer](build func(any, float64, ...optim.Option) O, opts ...optim.Option) func(any) optim.Optimizer {
	return func(m any) optim.Optimizer { return build(m, 0.02, opts...) }
}

var (
	anyOptimizer = []func(any) optim.Optimizer{
		gentle(optim.NewLBFGS, optim.History(2), optim.MaxIterations(3), optim.StrongWolfe()),
		gentle(optim.NewSGD, optim.Momentum(0.9)), gentle(optim.NewAdam, optim.AMSGrad()), gentle(optim.NewAdamW, optim.Group(optim.Vectors(), optim.WeightDecay(0))),
		gentle(optim.NewAdagrad), gentle(optim.NewAdadelta), gentle(optim.NewAdafactor), gentle(optim.NewAdamax), gentle(optim.NewASGD, optim.AverageFrom(3)),
		gentle(optim.NewNAdam), gentle(optim.NewRAdam), gentle(optim.NewRMSprop, optim.Momentum(0.5)), gentle(optim.NewRprop), gentle(optim.NewSparseAdam), gentle(optim.NewLion),
		func(m any) optim.Optimizer {
			return optim.NewMuon(m.(*nn.Sequential).Layers[0].(*nn.Linear).Weight, 0.02)
		},
	}
	anySchedule = []sched.Schedule{
		nil, sched.Warmup{Steps: 3, Then: sched.Cosine{Steps: 9}}, sched.OneCycle{Steps: 12, MinMomentum: 0.8, MaxMomentum: 0.9},
		sched.Sequence{{Schedule: sched.Cyclic{MaxLR: 0.03, Up: 2, MinMomentum: 0.5, MaxMomentum: 0.7}, Steps: 5}, {Schedule: sched.WarmRestarts{Steps: 2, Grow: 2}}},
		sched.Multiplicative(func(step int) float64 { return 1 - 0.2/float64(step) }),
	}
	anyBody = []func(*tensor.RNG) nn.Module{
		func(*tensor.RNG) nn.Module { return nn.NewBatchNorm1d(2) },
		func(rng *tensor.RNG) nn.Module { return nn.NewTransformerBlock(rng, 4, 2, nn.DropoutRate(0.2)) },
		func(rng *tensor.RNG) nn.Module { return nn.NewGRU(rng, 4, 4) },
	}
)

// withoutSyncs spares the disk. No power fails in these tests.
func withoutSyncs(c storetest.Call) error {
	if c.Op == storetest.Syncing || c.Op == storetest.SyncingFolder {
		return nil
	}
	return c.Make()
}

// anyRun draws a recipe, and returns what builds a run from it.
func anyRun(t *rapid.T) func(dir string) *train.Trainer {
	pick := func(n int, what string) int { return rapid.IntRange(0, n-1).Draw(t, what) }
	has := func(what string) bool { return rapid.Bool().Draw(t, what) }
	optimizer, schedule, body, dtype := pick(len(anyOptimizer), "optimizer"), pick(len(anySchedule), "schedule"), pick(len(anyBody), "body"), pick(4, "dtype")
	accumulate, saveEvery, workers := pick(3, "accumulate"), pick(4, "save every"), pick(3, "workers")
	clipped, scaled, averaged, validated, augmented, thawed := has("clipped"), has("scaled"), has("averaged"), has("validated"), has("augmented"), has("thawed")
	return func(dir string) *train.Trainer {
		rng := tensor.NewRNG(1)
		model := nn.NewSequential(nn.NewLinear(rng, 3, 4), anyBody[body](rng), nn.NewDropout(rng, 0.2), nn.Flatten{}, nn.NewLinear(rng, 8, 2))
		set, opts := data.Tensors(rng.Normal(10, 2, 3), rng.Integers(2, 10)), []data.Option{data.Shuffle(1), data.Workers(workers)}
		if augmented {
			opts = append(opts, data.Augment(2, func(rng *tensor.RNG, s data.Sample) data.Sample { return data.Sample{s[0].Add(rng.Normal(3)), s[1]} }))
		}
		run := &train.Trainer{
			Model: model, Optimizer: anyOptimizer[optimizer](model), Data: data.NewLoader(set, 4, opts...),
			Loss:       func(b data.Batch) *T { return nn.CrossEntropy(model.Forward(b[0]), b[1]) },
			Accumulate: accumulate, Dir: dir, SaveEvery: saveEvery, LogEvery: 1,
		}
		intercept(run, withoutSyncs)
		if schedule > 0 {
			run.Scheduler = sched.New(run.Optimizer, anySchedule[schedule])
		} else if validated {
			run.Scheduler = sched.NewPlateau(run.Optimizer, sched.Plateau{Factor: 0.5})
		}
		if clipped && optimizer > 0 {
			run.ClipNorm, run.ClipValue = 0.5, 0.1
		}
		if scaled && optimizer > 0 {
			run.LossScale, run.LossScaleEvery = 1<<16, 2
		}
		if averaged {
			run.Average = optim.NewEMA(model, 0.8)
		}
		if validated {
			run.Validation = &train.Validation{Data: set, Every: 2, Patience: 4}
		}
		if thawed {
			nn.Freeze(model.Layers[4])
		}
		run.BeforeStep = func() error {
			if run.Steps() == 5 {
				nn.Unfreeze(model)
			}
			return nil
		}
		require.NoError(t, run.To(tensor.CPU, testkit.Floats[dtype]))
		return run
	}
}

func TestAnyRunEndsOnTheSameBitsWhateverHappensToIt(t *testing.T) {
	const steps = 12
	devices, crash := []tensor.Device{tensor.CPU, ferrytest.Device(t)}, errors.New("crash")
	testkit.Property(t, func(rt *rapid.T) {
		build, dir, ctx := anyRun(rt), t.TempDir(), context.Background()
		defer os.RemoveAll(dir)
		want, run := build(""), build(dir)
		require.NoError(rt, want.Fit(ctx, steps))
		for _, action := range rapid.SliceOfN(rapid.SampledFrom([]string{"step", "move", "reload", "crash", "fail"}), 1, 6).Draw(rt, "actions") {
			until := rapid.IntRange(min(run.Steps()+1, steps), min(run.Steps()+4, steps)).Draw(rt, "until")
			switch action {
			case "step":
				require.NoError(rt, run.Fit(ctx, until))
			case "move":
				require.NoError(rt, run.To(rapid.SampledFrom(devices).Draw(rt, "device"), tensor.SameDType))
			case "reload":
				path := testkit.Saved(t, run)
				run = build(dir)
				require.NoError(rt, serialize.Load(path, run))
			case "crash": // nothing since the last checkpoint survives
				run.AfterStep = func(*T) error { return map[bool]error{true: crash}[run.Steps() >= until] }
				if err := run.Fit(ctx, steps); err != nil {
					require.ErrorIs(rt, err, crash)
				}
				run = build(dir)
			case "fail":
				loss := run.Loss
				run.Loss = func(b data.Batch) *T { return loss(b).Reshape(2) }
				if err := run.Fit(ctx, until); err != nil {
					require.ErrorIs(rt, err, tensor.ErrShape)
				}
				run.Loss = loss
			}
		}
		require.NoError(rt, run.Fit(ctx, steps))
		require.True(rt, testkit.Bytes(t, want) == testkit.Read(t, run.Checkpoint(want.Steps())))
		requireEachStepOnce(rt, dir, want.Steps())
	})
}
