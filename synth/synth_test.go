package synth_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/synth"
	"github.com/ferry/ferry/tensor"
)

type T = tensor.Tensor

func TestModelsAndMetricsMatchSciPy(t *testing.T) {
	want := testkit.Fixture(t, "testdata/references.safetensors", "")
	for name, f := range map[string]func(*T) *T{
		"Gaussian": synth.Gaussian{}.Forward, "CenterSurround": synth.CenterSurround{}.Forward,
		"LinearNonlinear":      synth.LinearNonlinear{CenterSurround: synth.CenterSurround{Center: 2, Off: true}}.Forward,
		"LuminanceGainControl": synth.LuminanceGainControl{}.Forward,
		"ContrastGainControl":  synth.ContrastGainControl{}.Forward,
		"OnOff":                synth.OnOff{}.Forward, "LaplacianPyramid": synth.LaplacianPyramid{}.Forward,
		"SSIM": func(x *T) *T { return synth.SSIM(x, want["y"].Unsqueeze(0, 1).As(tensor.CPU, x.DType())) },
	} {
		for _, dtype := range testkit.Floats {
			got := f(as(want["x"].Unsqueeze(0, 1), dtype))
			testkit.Near(t, want[name].Reshape(-1), got.Reshape(-1), testkit.Tolerance[dtype], name)
		}
	}
	for _, flat := range []*T{tensor.Zeros(1, 1, 1, 1), tensor.Ones(2, 3, 2, 5)} {
		x := tensor.Param(flat)
		synth.OnOff{}.Forward(x).Sum().Add(synth.NLPD(x, x.Detach())).Add(synth.SSIM(x, x.Detach())).Backward()
		assert.Less(t, x.Grad().Abs().Max().Item(), 1e3, "a small flat image has a finite gradient")
	}
}

func target(seed uint64) *T {
	return synth.Gaussian{Sigma: 1, Size: 5}.Forward(tensor.NewRNG(seed+10).Uniform(1, 1, 12, 12))
}

func decaying(opt optim.Optimizer) sched.Scheduler {
	return sched.New(opt, sched.Exponential{Gamma: 0.995})
}

func network(seed uint64) nn.Module {
	rng := tensor.NewRNG(seed)
	return nn.NewSequential(nn.NewConv2d(rng, 1, 2, 3), nn.NewDropout(rng, 0.5), nn.Tanh{})
}

var syntheses = map[string]func() *synth.Synthesis{
	"metamer": func() *synth.Synthesis {
		return &synth.NewMetamer(network(1), target(1), synth.Scheduler(decaying)).Synthesis
	},
	"coarse to fine": func() *synth.Synthesis {
		return &synth.NewMetamer(synth.LaplacianPyramid{Levels: 2}, target(1),
			synth.CoarseToFine(synth.Together), synth.Scheduler(decaying)).Synthesis
	},
	"texture": func() *synth.Synthesis {
		few := synth.Optimizer(func(image *T) optim.Optimizer {
			return optim.NewLBFGS(image, 1, optim.StrongWolfe(), optim.MaxIterations(1), optim.MaxEvaluations(10))
		})
		// From so far off, it is still making long steps at the end of each test.
		start := synth.Start(tensor.NewRNG(0).Uniform(1, 1, 12, 12))
		return &synth.NewTexture(synth.PortillaSimoncelli{Levels: 1, Width: 3}, target(1), few, start).Synthesis
	},
	"MAD": func() *synth.Synthesis {
		m := synth.NewMAD(target(1), synth.MSE, synth.Maximize, synth.OneMinusSSIM, 10, synth.Scheduler(decaying))
		return &m.Synthesis
	},
}

func TestASynthesisGoesOnWhereverItIsPut(t *testing.T) {
	testkit.EveryPair(t, func(t *testing.T, from, to tensor.Device) {
		for i, name := range slices.Sorted(maps.Keys(syntheses)) {
			for j, dtype := range testkit.Floats {
				// Each synthesis reaches each device in each dtype: half of them from the CPU, and half from elsewhere.
				if ((i+j)%2 == 0) == (from == tensor.CPU) {
					continue
				}
				moved, loaded := syntheses[name](), syntheses[name]()
				moved.SnapshotEvery, loaded.SnapshotEvery = 4, 4
				image := moved.Image()
				require.NoError(t, moved.To(from, tensor.SameDType))
				require.NoError(t, moved.Synthesize(t.Context(), 6))
				require.NoError(t, loaded.To(to, dtype))
				require.NoError(t, serialize.Load(testkit.Saved(t, moved), loaded))
				require.NoError(t, moved.To(to, dtype))
				require.NoError(t, moved.Synthesize(t.Context(), 16))
				require.NoError(t, loaded.Synthesize(t.Context(), 16))

				h := moved.History()
				assert.Same(t, image, moved.Image())
				assert.Equal(t, []any{to, dtype, 16, []int{0, 4, 8, 12, 16}, tensor.CPU},
					[]any{image.Device(), image.DType(), moved.Steps(), h.SnapshotSteps, h.Snapshots[4].Device()})
				assert.Greater(t, slices.Min(h.PixelChange), 0.01, name)
				assert.Less(t, h.Loss[15], h.Loss[6], "%s in %s", name, dtype)
				testkit.Same(t, moved, loaded)
			}
		}
	})
}

func TestAStandInsSynthesisResumesInAProcessWithNoDriver(t *testing.T) {
	dir := os.Getenv("SYNTHESIS_DIR")
	if dir == "" {
		dir = t.TempDir()
	}
	m := syntheses["coarse to fine"]()
	m.Dir = dir
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		require.NoError(t, m.To(gpu, tensor.SameDType))
		require.NoError(t, m.Synthesize(t.Context(), 10))
	}, "SYNTHESIS_DIR="+dir)
	if m.Steps() == 0 { // this is the parent
		require.NoError(t, m.Synthesize(t.Context(), 0))
		require.Equal(t, 10, m.Steps())
		unbroken := syntheses["coarse to fine"]()
		require.NoError(t, m.Synthesize(t.Context(), 20))
		require.NoError(t, unbroken.Synthesize(t.Context(), 20))
		testkit.Near(t, unbroken.Image(), m.Image(), 1e-4, "the image")
	}
}

func TestStagesResetTheRateAndResumeExactlyUntilConverged(t *testing.T) {
	for mode, stages := range map[synth.ScaleMode]int{synth.Together: 2, synth.Separately: 3} {
		build := func(dir string) *synth.Metamer {
			m := synth.NewMetamer(synth.LaplacianPyramid{Levels: 3}, target(1),
				synth.CoarseToFine(mode), synth.Scheduler(decaying))
			m.Dir, m.Tolerance = dir, 1e-4
			return m
		}
		unbroken, dir := build(""), t.TempDir()
		for stage := 0; stage == 0; stage, _ = unbroken.Stage() {
			require.NoError(t, unbroken.Synthesize(t.Context(), unbroken.Steps()+1))
		}
		first := unbroken.Steps()
		assert.GreaterOrEqual(t, first, 50)
		assert.InDelta(t, 0.01, unbroken.LR(), 0)
		require.NoError(t, unbroken.Synthesize(t.Context(), 5000))
		stage, last := unbroken.Stage()
		assert.Zero(t, synth.RangePenalty(unbroken.Image(), 0, 1).Item())
		assert.Equal(t, []any{stages, true, true}, []any{stage, last, unbroken.Converged()})
		assert.Less(t, unbroken.Steps(), 1000)
		var resumed *synth.Metamer
		for _, until := range []int{first - 1, first, first + 20, 5000, 5000} {
			resumed = build(dir)
			require.NoError(t, resumed.Synthesize(t.Context(), until))
		}
		testkit.Same(t, unbroken, resumed)
	}
}

func TestAnotherTargetModelOrLossIsNamed(t *testing.T) {
	l1 := synth.Loss(func(x, y *T) *T { return nn.L1(x, y) })
	testkit.EveryPair(t, func(t *testing.T, from, to tensor.Device) {
		build := func(device tensor.Device, model nn.Module, image *T, opts ...synth.Option) *synth.Metamer {
			require.NoError(t, ferry.To(model, device, tensor.SameDType))
			return synth.NewMetamer(model, image.As(device, tensor.SameDType), opts...)
		}
		path := testkit.Saved(t, build(from, network(1), target(1)))
		require.NoError(t, serialize.Load(path, build(to, network(1), target(1))))
		for what, other := range map[string]*synth.Metamer{
			"target": build(to, network(1), target(2)),
			"model":  build(to, network(2), target(1)),
			"loss":   build(to, network(1), target(1), l1),
		} {
			require.ErrorContains(t, serialize.Load(path, other),
				"1 problem, nothing was changed\n  state."+what+": the saved synthesis is for another "+what)
		}
		require.ErrorContains(t, serialize.Load(path, syntheses["MAD"]()), `the file has "metamer", the program has "MAD"`)
	})
	path := testkit.Saved(t, synth.NewMetamer(network(1), target(1)))
	err := serialize.Load(path, synth.NewMetamer(network(1), tensor.Ones(1, 1, 5, 5)))
	require.ErrorContains(t, err, "the saved synthesis is for another target")
}

func TestLBFGSLeavesTheModelAlone(t *testing.T) {
	model := network(1)
	m := synth.NewMetamer(model, target(1), lbfgs)
	before := testkit.Bytes(t, model)
	require.NoError(t, m.Synthesize(t.Context(), 4))
	assert.Less(t, m.History().Loss[3], m.History().Loss[0]/100)
	assert.Equal(t, before, testkit.Bytes(t, model))
}

func TestAnotherObjectiveIsRefusedOrJudgedAfresh(t *testing.T) {
	for name, build := range map[string]func(penalty float64) *synth.Synthesis{
		"metamer": func(penalty float64) *synth.Synthesis {
			return &synth.NewMetamer(network(1), target(1), synth.Penalty(penalty)).Synthesis
		},
		"MAD": func(penalty float64) *synth.Synthesis {
			return &synth.NewMAD(target(1), synth.MSE, synth.Maximize, synth.OneMinusSSIM, 10, synth.Penalty(penalty)).Synthesis
		},
	} {
		dir := t.TempDir()
		run := func(penalty float64, until int, opts ...serialize.Option) (*synth.Synthesis, error) {
			s := build(penalty)
			s.Dir, s.Tolerance, s.LoadOptions = dir, 1e9, opts
			return s, s.Synthesize(t.Context(), until)
		}
		s, err := run(0.1, 1000)
		require.NoError(t, err)
		require.Equal(t, 50, s.Steps())
		_, err = run(5, 1000)
		require.ErrorContains(t, err, `serialize.Accept("state.penalty")`)

		s, err = run(5, 70, serialize.Accept("state.penalty"))
		require.NoError(t, err)
		assert.Equal(t, "state.penalty", s.Resumed().Overridden[0].Name, name)
		s, err = run(5, 1000)
		require.NoError(t, err)
		assert.Equal(t, 100, s.Steps(), name)
	}
}

func TestOtherStagesStartFromTheFirst(t *testing.T) {
	build := func(mode synth.ScaleMode) *synth.Metamer {
		return synth.NewMetamer(synth.LaplacianPyramid{Levels: 3}, target(1), synth.CoarseToFine(mode))
	}
	first, second := build(synth.Together), build(synth.Separately)
	require.NoError(t, first.Synthesize(t.Context(), 200))
	require.NoError(t, serialize.Load(testkit.Saved(t, first), second, serialize.Accept("state.mode")))
	before, _ := first.Stage()
	after, _ := second.Stage()
	assert.Positive(t, before)
	assert.Zero(t, after)
}

func TestASynthesisWithACastMayBeStoppedAndRunAgain(t *testing.T) {
	script := func(dir string, stop int) *synth.Synthesis {
		s := syntheses["metamer"]()
		s.Dir = dir
		require.NoError(t, s.Synthesize(t.Context(), 20))
		require.NoError(t, s.To(tensor.CPU, tensor.Float64))
		require.NoError(t, s.Synthesize(t.Context(), stop))
		return s
	}
	testkit.Same(t, script("", 30), script(script(t.TempDir(), 25).Dir, 30))
}
