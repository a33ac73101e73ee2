package optim_test

import (
	"cmp"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

type params = map[string]*tensor.Tensor

const fixtures = "testdata/steps.safetensors"

type builder func(p params) optim.Optimizer

func with[O optim.Optimizer](build func(any, float64, ...optim.Option) O, lr float64, opts ...optim.Option) builder {
	return func(p params) optim.Optimizer { return build(p, lr, opts...) }
}

func muon(opts ...optim.Option) builder {
	return func(p params) optim.Optimizer { return optim.NewMuon([]*tensor.Tensor{p["a"], p["c"]}, 0.02, opts...) }
}

func searching(lr float64) builder {
	return with(
		optim.NewLBFGS,
		lr,
		optim.History(5),
		optim.MaxIterations(3),
		optim.MaxEvaluations(12),
		optim.StrongWolfe(),
	)
}

var decay = optim.WeightDecay(0.1)

// optimizers mirrors testdata/steps.py.
var optimizers = map[string]builder{
	"SGD":          with(optim.NewSGD, 0.1),
	"SGD-norm":     with(optim.NewSGD, 0.1),
	"SGD-value":    with(optim.NewSGD, 0.1),
	"SGD-momentum": with(optim.NewSGD, 0.02, optim.Momentum(0.9), optim.Dampening(0.2), optim.WeightDecay(0.05)),
	"SGD-nesterov": with(optim.NewSGD, 0.002, optim.Momentum(0.8), optim.Nesterov(), optim.Maximize()),
	"Adam":         with(optim.NewAdam, 0.01),
	"Adam-options": with(optim.NewAdam, 0.01, optim.Betas(0.8, 0.5), optim.Eps(1e-3), decay, optim.AMSGrad()),
	"AdamW":        with(optim.NewAdamW, 0.01),
	"AdamW-groups": with(optim.NewAdamW, 0.01, optim.Group(optim.Vectors(), optim.WeightDecay(0)),
		optim.Group(optim.Matching("[bc]*"), optim.LR(0.03)), optim.WeightDecay(0.3), optim.Eps(1e-2)),
	"Adagrad": with(optim.NewAdagrad, 0.1),
	"Adagrad-options": with(
		optim.NewAdagrad,
		0.1,
		optim.LRDecay(0.05),
		decay,
		optim.InitialSum(0.5),
		optim.Eps(1e-3),
		optim.Maximize(),
	),
	"Adadelta":         with(optim.NewAdadelta, 1),
	"Adadelta-options": with(optim.NewAdadelta, 0.5, optim.Rho(0.7), optim.Eps(1e-3), decay),
	"Adafactor":        with(optim.NewAdafactor, 0.01),
	"Adafactor-options": with(
		optim.NewAdafactor,
		0.15,
		optim.Beta2Decay(-0.5),
		optim.Eps(1e-2),
		optim.MinScale(1),
		optim.UpdateClip(1.1),
		decay,
	),
	"Adamax":         with(optim.NewAdamax, 0.02),
	"Adamax-options": with(optim.NewAdamax, 0.02, optim.Betas(0.7, 0.9), optim.Eps(1e-2), decay),
	"ASGD":           with(optim.NewASGD, 0.05),
	"ASGD-options":   with(optim.NewASGD, 0.05, optim.Lambda(0.3), optim.Alpha(0.6), optim.AverageFrom(20), decay),
	"NAdam":          with(optim.NewNAdam, 0.02),
	"NAdam-options": with(
		optim.NewNAdam,
		0.02,
		optim.Betas(0.8, 0.9),
		decay,
		optim.MomentumDecay(0.05),
		optim.Decoupled(),
	),
	"RAdam":         with(optim.NewRAdam, 0.02),
	"RAdam-options": with(optim.NewRAdam, 0.02, optim.Betas(0.8, 0.9), optim.Eps(1e-3), decay),
	"RMSprop":       with(optim.NewRMSprop, 0.01),
	"RMSprop-options": with(
		optim.NewRMSprop,
		0.002,
		optim.Alpha(0.9),
		optim.Eps(1e-2),
		decay,
		optim.Momentum(0.7),
		optim.Centered(),
	),
	"Rprop":         with(optim.NewRprop, 0.01),
	"Rprop-options": with(optim.NewRprop, 0.01, optim.Etas(0.3, 1.5), optim.StepSizes(1e-3, 0.05)),
	"SparseAdam":    with(optim.NewSparseAdam, 0.02, optim.Eps(1e-3)),
	"Lion":          with(optim.NewLion, 0.01, optim.WeightDecay(0.2)),
	"Muon":          muon(),
	"Muon-rounded":  muon(),
	"Muon-options": muon(
		optim.WeightDecay(0),
		optim.Momentum(0.8),
		optim.NoNesterov(),
		optim.NewtonSchulz(3, 2, -1.5, 0.5),
		optim.MatchAdamW(),
	),
	"LBFGS-plain": with(optim.NewLBFGS, 0.05, optim.History(5), optim.MaxIterations(2)),
	"LBFGS-wolfe": searching(1),
	"LBFGS-short": searching(0.05),
	"LBFGS-long":  searching(40),
}

func descend(t *testing.T, name string, opt optim.Optimizer, p params, step int) {
	if lbfgs, ok := opt.(*optim.LBFGS); ok {
		require.NoError(t, lbfgs.StepWith(func() *tensor.Tensor {
			loss := p["a"].NewFull(0)
			for i, x := range ferry.Params(p) {
				shifted := x.AddScalar(-float64(step) / 7).MulScalar(float64(1 + i))
				loss = loss.Add(shifted.Square().AddScalar(1).Sqrt().Sum().Add(x.Square().Sum()))
			}
			return loss
		}))
		return
	}
	rows := p["a"].Slice(0, step%4, 9)
	loss := rows.AddScalar(float64(step) / 10).Sin().Sum().Add(rows.Square().Sum().MulScalar(0.1))
	if step%3 > 0 {
		loss = loss.Add(p["b"].Square().Log1p().Sum().Mul(p["a"].Slice(0, 4, 9).Mean().Cos()))
		loss = loss.Add(p["c"].AddScalar(-1).Square().Mean())
	}
	loss.Backward()
	switch name {
	case "SGD-norm":
		optim.ClipNorm(p, 3.5)
	case "SGD-value":
		optim.ClipValue(p, 0.3)
	}
	require.NoError(t, opt.Step())
	p["b"].SetGrad(nil) // Muon does not have it
}

type optimized struct {
	Params    params
	Optimizer optim.Optimizer
}

func start(t *testing.T, build builder, device tensor.Device, dtype tensor.DType) (run optimized) {
	run.Params = testkit.Fixture(t, fixtures, "start")
	for _, p := range run.Params {
		tensor.Param(p)
	}
	run.Optimizer = build(run.Params)
	require.NoError(t, ferry.To(run, device, dtype))
	return run
}

// checkOptimizers rebuilds each optimizer from a file a few times on the way.
func checkOptimizers(t *testing.T, device tensor.Device) {
	for name, build := range optimizers {
		t.Run(name, func(t *testing.T) {
			fresh := func(dtype tensor.DType) optimized { return start(t, build, device, dtype) }
			unbroken, resumed, narrow := fresh(tensor.Float64), fresh(tensor.Float64), fresh(tensor.Float32)
			for step := range cmp.Or(map[string]int{"LBFGS-short": 5, "LBFGS-long": 5}[name], 100) {
				if step%40 == 1 {
					path := testkit.Saved(t, resumed)
					resumed = fresh(tensor.Float64)
					require.NoError(t, serialize.Load(path, &resumed))
				}
				descend(t, name, unbroken.Optimizer, unbroken.Params, step)
				descend(t, name, resumed.Optimizer, resumed.Params, step)
				if step < 8 && !strings.HasPrefix(name, "LBFGS") || step < 2 && name == "LBFGS-wolfe" {
					descend(t, name, narrow.Optimizer, narrow.Params, step)
					testkit.Near(t, unbroken.Params["a"], narrow.Params["a"], 1e-3, "in float32")
				}
			}
			testkit.Same(t, unbroken, resumed)
			tolerance := 1e-10
			if name == "Muon-rounded" {
				tolerance = 1e-2
			}
			for key, want := range testkit.Fixture(t, fixtures, name) {
				testkit.Near(t, want, unbroken.Params[key], tolerance, key)
			}
		})
	}
}

func TestAveragesMatchPyTorchAndFollowTheirModel(t *testing.T) {
	for name, want := range testkit.Fixture(t, fixtures, "averages") {
		w := tensor.Param(tensor.Of(make([]float64, 3)))
		average := map[string]*optim.Average{"EMA": optim.NewEMA(w, 0.9), "SWA": optim.NewSWA(w, 30)}[name]
		for step := range 100 {
			if step == 50 {
				require.NoError(t, w.To(ferrytest.Device(t), tensor.BFloat16))
			}
			w.Assign(tensor.Of([]float64{0, 1, 2}).AddScalar(float64(step)).Sin())
			require.NoError(t, average.Update())
		}
		got := tensor.Param(tensor.Of(make([]float64, 3)))
		require.NoError(t, average.CopyTo(got))
		testkit.Near(t, want, got, 1e-12, name)
		require.ErrorIs(t, average.CopyTo(tensor.Param(tensor.Zeros(2))), tensor.ErrShape)
	}
}

func TestAFormulaThatFailsChangesNothing(t *testing.T) {
	type state struct{ Last, Before *tensor.Tensor }
	p := params{"a": tensor.Param(tensor.Ones(2)), "b": tensor.Param(tensor.Ones(3))}
	opt := optim.New("Mine", p, 1, func(u optim.Update, s *state) *tensor.Tensor {
		s.Before = s.Last
		s.Last = u.Grad
		if u.Step.Item() == 2 && u.Param.Len() == 3 {
			return u.Param.Sum()
		}
		return u.Param.Sub(u.Grad)
	})
	p["a"].Sum().Add(p["b"].Sum()).Backward()
	require.NoError(t, opt.Step())
	p["a"].Sum().Add(p["b"].Sum()).Backward()
	before := testkit.Bytes(t, opt)
	require.ErrorContains(t, opt.Step(), "the formula gives float32[] in place of float32[3]")
	assert.Equal(t, before, testkit.Bytes(t, opt))
}

func TestOptimizersMatchPyTorch(t *testing.T) { checkOptimizers(t, tensor.CPU) }
func TestOptimizersOnGPU(t *testing.T)        { testkit.OnGPU(t, checkOptimizers) }
func TestOptimizersOnStandIn(t *testing.T)    { testkit.OnStandIn(t, checkOptimizers) }

func checkOptimizersInExactMode(t *testing.T, gpu tensor.Device) {
	for name, build := range optimizers {
		t.Run(name, func(t *testing.T) {
			after := func(device tensor.Device, dtype tensor.DType) (run optimized) {
				run = start(t, build, device, dtype)
				for step := range 3 {
					descend(t, name, run.Optimizer, run.Params, step)
				}
				return run
			}
			for _, dtype := range []tensor.DType{tensor.Float64, tensor.Float32, tensor.BFloat16, tensor.Float16} {
				testkit.Same(t, after(tensor.CPU, dtype), after(gpu.Exact(), dtype))
			}
		})
	}
}

func TestOptimizersInExactModeOnGPU(t *testing.T) { testkit.OnGPU(t, checkOptimizersInExactMode) }
func TestOptimizersInExactModeOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, checkOptimizersInExactMode)
}

func TestStepConsumesTheGradients(t *testing.T) {
	w := tensor.Param(tensor.Ones(2))
	opt := optim.NewSGD(w, 0.25)
	require.ErrorIs(t, opt.Step(), optim.ErrNoGradient)
	w.Sum().Backward()
	w.Sum().Backward()
	held := w.Grad()
	require.NoError(t, opt.Step())
	assert.Equal(t, []float32{0.5, 0.5}, tensor.Values[float32](w))
	assert.Equal(t, []float32{2, 2}, tensor.Values[float32](held))
	assert.Nil(t, w.Grad())
	require.ErrorIs(t, opt.Step(), optim.ErrNoGradient)
}

func TestAFrozenParameterIsKnownAndCountsFromItsFirstUpdate(t *testing.T) {
	p := params{"a": tensor.Param(tensor.Ones()), "b": tensor.Param(tensor.Ones())}
	nn.Freeze(p["b"])
	opt := optim.NewAdam(p, 0.125)
	for step := range 6 {
		if step == 5 {
			assert.InDelta(t, 1, p["b"].Item(), 0)
			nn.Unfreeze(p)
		}
		p["a"].Add(p["b"]).Backward()
		require.NoError(t, opt.Step())
	}
	assert.InDelta(t, 0.875, p["b"].Item(), 1e-6)
	counters := map[string]float64{}
	for name, x := range ferry.Tensors(opt) {
		if x.DType() == tensor.Int64 {
			counters[name] = x.Item()
		}
	}
	assert.Equal(t, map[string]float64{"state.a.step": 6, "state.b.step": 1}, counters)
}

func TestMistakesPanicWithTheirCause(t *testing.T) {
	w := tensor.Param(tensor.Ones())
	for want, f := range map[string]func(){
		"chooses no parameter": func() {
			optim.NewSGD(w, 1, optim.Group(optim.Matching("*bais")))
		},
		"Muon takes only matrices":                          func() { optim.NewMuon(w, 1) },
		"holds no parameter":                                func() { optim.NewSGD(tensor.Ones(), 1) },
		"the learning rate is NaN":                          func() { optim.NewSGD(w, math.NaN()) },
		"Nesterov needs Momentum":                           func() { optim.NewSGD(w, 1, optim.Nesterov()) },
		`the option "Momentum" does not apply`:              func() { optim.NewAdam(w, 1, optim.Momentum(0.9)) },
		"Betas has 1, and needs at least 0 and less than 1": func() { optim.NewAdam(w, 1, optim.Betas(0.9, 1)) },
		"is not among the optimizer's parameters,": func() {
			optim.NewAdam(w, 1, optim.Group(tensor.Param(tensor.Ones())))
		},
	} {
		assert.ErrorContains(t, tensor.Try(f), want)
	}
}
