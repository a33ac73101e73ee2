package cuda_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func TestAnUnusableStandInSaysWhatToDo(t *testing.T) {
	for variable, want := range map[string]string{
		"STANDIN_VERSION=11080": "is for CUDA 11.8, and ferry needs 12.0; install release 525",
		"STANDIN_GPUS=0":        "check nvidia-smi and CUDA_VISIBLE_DEVICES",
		"STANDIN_CAPABILITY=6":  "has compute capability 6.0, and ferry needs 7.0",
		"FERRY_GPU_AVOID=cores": `has "cores", which is not one of tensor-products, flash-attention`,
		"FERRY_TF32=maybe":      "must be 1 or 0",
		"FERRY_CUBLAS=nothing":  "FERRY_CUBLAS must be off, or",
	} {
		t.Run(variable, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				run := fit(t, newRun(t, "Adam", tensor.Best(), tensor.Float32), 1)
				err := run.To(gpu, tensor.BFloat16)
				require.ErrorIs(t, err, tensor.ErrNoDevice)
				require.ErrorContains(t, err, want)
				_, err = gpu.Describe()
				require.ErrorContains(t, err, want)
				testkit.Same(t, fit(t, newRun(t, "Adam", tensor.CPU, tensor.Float32), 2), fit(t, run, 2))
			}, variable)
		})
	}
}

func TestTheStandInIsFoundAndNumbered(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		assert.Equal(t, gpu, tensor.Best())
		require.ErrorContains(t, tensor.Ones().To(tensor.CUDA(2), tensor.SameDType), "this machine shows 2 GPUs")
		x := tensor.Ones().As(gpu, tensor.SameDType)
		require.ErrorIs(t, tensor.Try(func() { x.Add(x.As(tensor.CUDA(1), tensor.SameDType)) }), tensor.ErrPlacement)
	})
}

func TestAStandInWithoutBFloat16UsesOurOwnProduct(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		for _, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float16} {
			x := tensor.Ones(40, 40).As(gpu, dtype)
			assert.InDelta(t, 41, tensor.Linear(x, x, x.Select(0, 0)).Mean().Item(), 0)
			assert.Equal(t, dtype == tensor.Float16, testkit.Counter(t, "productsWithBias") > 0, dtype)
		}
	}, testkit.WithCuBLAS, "STANDIN_CAPABILITY=7")
}

// failInTurn lets attempt have no new allocation, then one, and so on until it succeeds.
func failInTurn(t *testing.T, gpu tensor.Device, attempt func() error, afterFailure func()) (failures int64) {
	for ; ; failures++ {
		// An impossible request makes the pool hand back all that it has cached.
		require.ErrorIs(t, tensor.Try(func() { tensor.Ones().As(gpu, tensor.SameDType).NewFull(0, 1<<34) }), tensor.ErrOutOfMemory)
		testkit.Counter(t, "allowed", failures)
		err := attempt()
		if testkit.Counter(t, "allowed", -1); err == nil {
			return failures
		}
		require.ErrorIs(t, err, tensor.ErrOutOfMemory)
		require.ErrorContains(t, err, "use a smaller batch")
		afterFailure()
	}
}

func TestOutOfMemoryAtEachAllocationOfAMoveOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		run, at := fit(t, newRun(t, "SGD", tensor.CPU, tensor.Float32), 2), tensor.CPU
		for _, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float64} { // to the GPU, and then on it
			before := testkit.Bytes(t, run)
			failures := failInTurn(t, gpu, func() error { return run.To(gpu, dtype) }, func() {
				require.Equal(t, before, testkit.Bytes(t, run))
				device, err := ferry.DeviceOf(run)
				require.NoError(t, err)
				require.Equal(t, at, device)
			})
			assert.Greater(t, failures, int64(40))
			at = gpu
		}
	})
}

func TestOutOfMemoryAtEachAllocationOfAStepOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		run := fit(t, newRun(t, "Adam", gpu, tensor.BFloat16), 1)
		before := testkit.Bytes(t, run)
		failures := failInTurn(t, gpu, func() error { return run.Fit(t.Context(), 2) }, func() { require.Equal(t, before, testkit.Bytes(t, run)) })
		assert.Greater(t, failures, int64(40))
		testkit.Same(t, fit(t, newRun(t, "Adam", gpu, tensor.BFloat16), 2), run)
	})
}

func TestALoopWithoutScopesStaysBoundedOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		x := tensor.Zeros(10_000).As(gpu, tensor.SameDType)
		for range 1000 {
			x = x.AddScalar(1)
		}
		assert.InDelta(t, 1000, x.Min().Item(), 0)
	}, "STANDIN_MEMORY=1000000")
}

func TestABadLabelIsNeverSavedOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		model := nn.NewLinear(tensor.NewRNG(1), 2, 3)
		run := &train.Trainer{
			Model: model, Optimizer: optimizers["SGD"](model), Dir: t.TempDir(),
			Data: data.NewLoader(data.Tensors(tensor.Ones(4, 2), tensor.Arange(4)), 1),
			Loss: func(b data.Batch) *tensor.Tensor { return nn.CrossEntropy(model.Forward(b[0]), b[1]) },
		}
		require.NoError(t, run.To(gpu, tensor.SameDType))
		require.ErrorIs(t, run.Fit(t.Context(), 6), tensor.ErrIndex)
		assert.NoFileExists(t, run.Checkpoint(6))
	})
}

func TestTheStandInRefusesWhatADriverWould(t *testing.T) {
	for name := range cuda.Misuses {
		t.Run(name, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, _ tensor.Device) {
				sound, refused := cuda.Misuse(name)
				require.NoError(t, sound)
				require.ErrorContains(t, refused, "refused by the stand-in")
			})
		})
	}
}

func TestTheDriverKeepsSomeMemoryOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		one := tensor.Ones().As(gpu, tensor.SameDType)
		var held []*tensor.Tensor
		err := tensor.Try(func() {
			for {
				held = append(held, one.NewFull(1, 8192))
			}
		})
		require.ErrorIs(t, err, tensor.ErrOutOfMemory)
		require.ErrorContains(t, err, "use a smaller batch")
		assert.InDelta(t, 7_730_000, testkit.Counter(t, "bytes"), 20_000)
		assert.InDelta(t, 1, tensor.Values[float64](held[0])[0], 0)
	}, "STANDIN_MEMORY=8000000")
}
