package nn_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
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

// The large eps keeps Adam from turning the rounding of a zero gradient into a full step.
var optimizers = map[string]func(model any) optim.Optimizer{
	"SGD":      func(m any) optim.Optimizer { return optim.NewSGD(m, 0.05) },
	"momentum": func(m any) optim.Optimizer { return optim.NewSGD(m, 0.02, optim.Momentum(0.9), optim.Nesterov()) },
	"Adam":     func(m any) optim.Optimizer { return optim.NewAdam(m, 0.02, optim.Eps(0.05)) },
	"AMSGrad":  func(m any) optim.Optimizer { return optim.NewAdam(m, 0.02, optim.Eps(0.05), optim.AMSGrad()) },
	"AdamW": func(m any) optim.Optimizer {
		return optim.NewAdamW(m, 0.02, optim.Eps(0.05), optim.Group(ferry.Params(m)[0], optim.LR(0.01)))
	},
}

var schedules = map[string]sched.Schedule{
	"Cosine": sched.Cosine{Steps: 6}, "Step": sched.Step{Every: 2, Gamma: 0.5}, "Linear": sched.Linear{Start: 1, End: 0.1, Steps: 5},
	"Exponential": sched.Exponential{Gamma: 0.8}, "Warmup": sched.Warmup{Steps: 2, Start: 0.1, Then: sched.Cosine{Steps: 4}},
}

type subject struct{ layer, optimizer, schedule string }

// subjects has every layer, and every optimizer with every schedule.
func subjects() (all []subject) {
	for _, layer := range slices.Sorted(maps.Keys(layers(tensor.NewRNG(1), 0))) {
		all = append(all, subject{layer, "Adam", "Cosine"})
	}
	for _, optimizer := range slices.Sorted(maps.Keys(optimizers)) {
		for _, schedule := range slices.Sorted(maps.Keys(schedules)) {
			all = append(all, subject{"Sequential", optimizer, schedule})
		}
	}
	return all
}

type placement struct {
	device tensor.Device
	dtype  tensor.DType
}

// build trains the layer's input too, so that a layer without parameters has a run.
func (s subject) build(t *testing.T, fixture map[string]*T, seed uint64, at placement) *train.Trainer {
	model := &struct {
		Input *T
		Layer nn.Module
	}{fixture["x"].As(tensor.CPU, tensor.SameDType), layers(tensor.NewRNG(seed), 0.25)[s.layer]}
	if model.Input.DType().IsFloat() {
		require.NoError(t, tensor.Param(model.Input).To(tensor.CPU, tensor.Float32))
	}
	opt := optimizers[s.optimizer](model)
	run := &train.Trainer{
		Model: model, Optimizer: opt, Scheduler: sched.New(opt, schedules[s.schedule]),
		Data: data.NewLoader(data.Tensors(tensor.NewRNG(9).Normal(append([]int{3}, fixture["y"].Shape()...)...)), 1, data.Shuffle(1)),
		Loss: func(b data.Batch) *T { return nn.MSE(model.Layer.Forward(model.Input), b[0].Squeeze(0)) },
	}
	require.NoError(t, run.To(at.device, at.dtype))
	return run
}

func fit(t *testing.T, run *train.Trainer, until int) *train.Trainer {
	require.NoError(t, run.Fit(context.Background(), until))
	return run
}

func requirePlaced(t *testing.T, run *train.Trainer, at placement) {
	device, err := ferry.DeviceOf(run)
	require.NoError(t, err)
	dtype, err := ferry.DTypeOf(run)
	require.NoError(t, err)
	require.Equal(t, at, placement{device, dtype})
}

// cross trains each subject for two steps at one placement, and two more at another, to which
// it gets by To and by a file. The two devices have the same arithmetic if exact is set.
func cross(t *testing.T, other tensor.Device, exact bool) {
	path := filepath.Join(t.TempDir(), "run.safetensors")
	for _, s := range subjects() {
		t.Run(s.layer+"+"+s.optimizer+"+"+s.schedule, func(t *testing.T) {
			fixture := testkit.Fixture(t, fixtures, s.layer+".run")
			for i, first := range testkit.Floats {
				unbroken := fit(t, s.build(t, fixture, 1, placement{tensor.CPU, first}), 4)
				for j, second := range testkit.Floats {
					from, to := placement{tensor.CPU, first}, placement{other, second}
					if (i+j)%2 == 1 || i == j && len(s.layer)%2 == 1 {
						from.device, to.device = to.device, from.device
					}
					moved, loaded := fit(t, s.build(t, fixture, 1, from), 2), s.build(t, fixture, 2, to)
					require.NoError(t, os.WriteFile(path, []byte(testkit.Bytes(t, moved)), 0o666))
					require.NoError(t, serialize.Load(path, loaded))
					require.NoError(t, moved.To(to.device, to.dtype))
					requirePlaced(t, moved, to)
					requirePlaced(t, loaded, to)
					testkit.Same(t, fit(t, moved, 4), fit(t, loaded, 4))
					if exact && first == second {
						testkit.Same(t, unbroken, moved)
					}
					requireClose(t, unbroken, moved, max(testkit.Tolerance[first], testkit.Tolerance[second]))
				}
			}
		})
	}
}

func requireClose(t *testing.T, want, got *train.Trainer, tolerance float64) {
	assert.InDelta(t, want.Optimizer.LR(), got.Optimizer.LR(), 0)
	tensors := maps.Collect(ferry.Tensors(got))
	for name, x := range ferry.Tensors(want) {
		testkit.Near(t, x, tensors[name], tolerance, fmt.Sprint(name, " in ", x.DType(), " and ", tensors[name].DType()))
	}
}

func TestEverythingCrossesDevicesAndDTypes(t *testing.T) { cross(t, ferrytest.Device(t), true) }

func TestRunsHaveTheSameBitsOnAnyProcessor(t *testing.T) {
	folder := testkit.SharedBits(t)
	for _, s := range subjects() {
		fixture := testkit.Fixture(t, fixtures, s.layer+".run")
		for _, dtype := range testkit.Floats {
			t.Run(fmt.Sprint(s.layer, "+", s.optimizer, "+", s.schedule, "+", dtype), func(t *testing.T) {
				folder.Same(t, fit(t, s.build(t, fixture, 1, placement{tensor.CPU, dtype}), 4))
			})
		}
	}
}

func checkGPU(t *testing.T, gpu tensor.Device) {
	t.Run("losses", func(t *testing.T) { checkLosses(t, gpu) })
	t.Run("decoding", func(t *testing.T) { checkDecoding(t, gpu) })
	cross(t, gpu.Exact(), true)
}

func TestEverythingCrossesOnGPU(t *testing.T)     { testkit.OnGPU(t, checkGPU) }
func TestEverythingCrossesOnStandIn(t *testing.T) { testkit.OnStandIn(t, checkGPU, testkit.WithCuBLAS) }
