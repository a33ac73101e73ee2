package cuda_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// everyFeature uses each once.
func everyFeature(device tensor.Device) *tensor.Tensor {
	scope := tensor.NewScope()
	defer scope.Release()
	rng := tensor.NewRNG(1)
	noise := func(shape ...int) *tensor.Tensor {
		return rng.Normal(shape...).MulScalar(0.3).As(device, tensor.Float16)
	}
	x := tensor.Param(noise(40, 32))
	y := tensor.Linear(scope.Attach(x), noise(32, 32), noise(32)).MatMul(noise(32, 32))
	y = tensor.Attention(y, y, y, tensor.AttentionOptions{}).Reshape(1, 8, 10, 16)
	y = tensor.Conv2d(y, noise(16, 8, 2, 2), nil, tensor.ConvOptions{})
	y.Reshape(-1, 1).Add(noise(8)).Tanh().Square().Sum().Backward()
	return x.Grad()
}

func TestAKernelThatFailsItsTrialIsNotUsedOnStandIn(t *testing.T) {
	for broken, setting := range map[string]string{
		"nothing":          "",
		"tensorProduct":    "FERRY_GPU_AVOID=tensor-products",
		"flashKeyGradient": "FERRY_GPU_AVOID=flash-attention",
		"productsWithBias": "FERRY_GPU_AVOID=fused-bias",
		"chain":            "FERRY_GPU_AVOID=chains",
		"products":         "FERRY_CUBLAS=off",
		"library":          "FERRY_CUBLAS=off",
	} {
		t.Run(broken, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				logs := testkit.Logs(t)
				for range 2 {
					testkit.Near(t, everyFeature(tensor.CPU), everyFeature(gpu), testkit.Tolerance[tensor.Float16], "the gradient")
				}
				assert.Equal(t, min(1, len(setting)), strings.Count(logs.String(), "is not used"), logs.String())
				assert.Contains(t, logs.String(), setting)
			}, testkit.WithCuBLAS, "STANDIN_BROKEN="+broken)
		})
	}
}

func TestATrialLeavesABadIndexToTheProgramOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		x := tensor.Ones(40, 40).As(gpu, tensor.BFloat16)
		x.IndexSelect(0, tensor.Of([]int{40}).As(gpu, tensor.SameDType))
		x.MatMul(x)
		require.ErrorIs(t, gpu.Wait(), tensor.ErrIndex)
		assert.Positive(t, testkit.Counter(t, "tensorProduct64_bfloat16"))
	})
}

func TestTF32IsUsedOnlyWhenAskedOnStandIn(t *testing.T) {
	const fine = 1 + 0x1p-12 // which TF32 rounds to one
	for setting, want := range map[string]float64{"FERRY_TF32=": 32 * fine, "FERRY_TF32=1": 32} {
		t.Run(setting, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				ones := tensor.Ones(32, 32).As(gpu, tensor.SameDType)
				assert.InDelta(t, want, ones.MulScalar(fine).MatMul(ones).Max().Item(), 0)
			}, setting)
		})
	}
}
