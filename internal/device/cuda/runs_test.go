package cuda_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

var optimizers = map[string]func(any) optim.Optimizer{
	"SGD":   func(m any) optim.Optimizer { return optim.NewSGD(m, 0.05, optim.Momentum(0.9)) },
	"Adam":  func(m any) optim.Optimizer { return optim.NewAdam(m, 0.01, optim.Eps(0.01)) },
	"AdamW": func(m any) optim.Optimizer { return optim.NewAdamW(m, 0.01, optim.Eps(0.01), optim.AMSGrad()) },
}

// newRun uses every kind of operation.
func newRun(t *testing.T, optimizer string, device tensor.Device, dtype tensor.DType) *train.Trainer {
	rng := tensor.NewRNG(1)
	images := nn.NewSequential(nn.NewConv2d(rng, 1, 6, 3, nn.Padding(1)), nn.NewBatchNorm2d(6), nn.ReLU{}, nn.MaxPool2d{Size: 2},
		nn.NewConv2d(rng, 6, 6, 1), nn.NewDropout(rng, 0.1))
	words, head := nn.NewEmbedding(rng, 5, 4), nn.NewSequential(nn.NewTransformerBlock(rng, 4, 2, nn.Causal()), nn.Flatten{}, nn.NewLinear(rng, 24, 3))
	model := []nn.Module{images, words, head}
	opt := optimizers[optimizer](model)
	run := &train.Trainer{
		Model: model, Optimizer: opt, Scheduler: sched.New(opt, sched.Cosine{Steps: 20}),
		Data: data.NewLoader(data.Tensors(rng.Normal(10, 1, 4, 4), rng.Integers(5, 10, 6), rng.Integers(3, 10)), 4, data.Shuffle(1)),
		Loss: func(b data.Batch) *tensor.Tensor {
			return nn.CrossEntropy(head.Forward(images.Forward(b[0]).Flatten(2).Add(words.Forward(b[1]))), b[2])
		},
	}
	require.NoError(t, run.To(device, dtype))
	return run
}

func fit(t *testing.T, run *train.Trainer, until int) *train.Trainer {
	require.NoError(t, run.Fit(t.Context(), until))
	return run
}

func requireClose(t *testing.T, want, got *train.Trainer, name string) {
	for i, p := range ferry.Params(want) {
		testkit.Near(t, p, ferry.Params(got)[i], 1e-10, name)
	}
}

func checkRuns(t *testing.T, gpu tensor.Device) {
	t.Run("train here, load there", func(t *testing.T) {
		devices := []tensor.Device{tensor.CPU, ferrytest.Device(t), gpu}
		if _, err := tensor.CUDA(1).Describe(); err == nil {
			devices = append(devices, tensor.CUDA(1))
		}
		for optimizer := range optimizers {
			want := fit(t, newRun(t, optimizer, tensor.CPU, tensor.Float64), 4)
			for _, here := range devices {
				for _, there := range devices {
					moved, loaded := fit(t, newRun(t, optimizer, here, tensor.Float64), 2), newRun(t, optimizer, there, tensor.Float64)
					require.NoError(t, serialize.Load(testkit.Saved(t, moved), loaded))
					require.NoError(t, moved.To(there, tensor.SameDType))
					testkit.Same(t, fit(t, moved, 4), fit(t, loaded, 4))
					requireClose(t, want, loaded, fmt.Sprint(optimizer, " from ", here, " to ", there))
				}
			}
		}
	})
	t.Run("resuming is exact, beside other runs", func(t *testing.T) {
		for _, dtype := range testkit.Floats {
			want, resumed := fit(t, newRun(t, "AdamW", gpu, dtype), 8), []*train.Trainer{}
			var group sync.WaitGroup
			for stop := range 3 {
				run := newRun(t, "AdamW", gpu, dtype)
				require.NoError(t, serialize.Load(testkit.Saved(t, fit(t, newRun(t, "AdamW", gpu, dtype), stop+1)), run))
				resumed = append(resumed, run)
				group.Go(func() { assert.NoError(t, run.Fit(t.Context(), 8)) })
			}
			group.Wait()
			for _, run := range resumed {
				testkit.Same(t, want, run)
			}
		}
	})
	t.Run("a sample at a time", func(t *testing.T) {
		defer cuda.SetScratch(cuda.SetScratch(120))
		requireClose(t, fit(t, newRun(t, "SGD", tensor.CPU, tensor.Float64), 3), fit(t, newRun(t, "SGD", gpu, tensor.Float64), 3), "in pieces")
	})
	t.Run("many and large parameters", func(t *testing.T) {
		var sums []float64
		for _, device := range []tensor.Device{tensor.CPU, gpu} {
			var params []*tensor.Tensor
			for i := range 110 {
				params = append(params, tensor.Param(tensor.NewRNG(1).Normal(1+i*i/2).As(device, tensor.Float64)))
			}
			tensor.Concat(0, params...).Square().Sum().Backward()
			require.NoError(t, optimizers["AdamW"](params).Step())
			sums = append(sums, tensor.Concat(0, params...).Abs().Sum().Item())
		}
		assert.InEpsilon(t, sums[0], sums[1], 1e-12)
	})
	t.Run("transfers that go round the ring", func(t *testing.T) {
		var copies []*tensor.Tensor
		for i := range 5 {
			copies = append(copies, tensor.Arange(1<<20+1000*i).AddScalar(float64(i)).As(gpu, tensor.SameDType))
		}
		for i, c := range copies {
			assert.Zero(t, c.As(tensor.CPU, tensor.SameDType).NotEqual(tensor.Arange(c.Len()).AddScalar(float64(i))).Sum().Item())
		}
	})
}

func TestRunsOnGPU(t *testing.T)               { testkit.OnGPU(t, checkRuns) }
func TestRunsOnStandIn(t *testing.T)           { testkit.OnStandIn(t, checkRuns) }
func TestRunsOnStandInWithCuBLAS(t *testing.T) { testkit.OnStandIn(t, checkRuns, testkit.WithCuBLAS) }
