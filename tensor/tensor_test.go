package tensor_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/tensor"
)

func floats(values ...float64) *T { return tensor.Of(values) }

func values(t *T) []float64 { return tensor.Values[float64](t) }

func TestOfAndValuesCopy(t *testing.T) {
	source := []int64{math.MaxInt64, math.MinInt64, 1<<53 + 1}
	x := tensor.Of(source)
	source[0], tensor.Values[int64](x)[1], x.Shape()[0] = 0, 0, 0
	assert.Equal(t, []int64{math.MaxInt64, math.MinInt64, 1<<53 + 1}, tensor.Values[int64](x))
	assert.Equal(t, []int64{1<<53 + 2}, tensor.Values[int64](x.Slice(0, 2, 3).AddScalar(1)))
	assert.Equal(t, []bool{false, true, true}, tensor.Values[bool](floats(0, 0.5, -2)))
	assert.Equal(t, []int{0, 1, -2}, tensor.Values[int](floats(0.9, 1.5, -2.5)))
	assert.Equal(t, []uint8{1, 0}, tensor.Values[uint8](tensor.Of([]bool{true, false})))
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	for dtype, ulp := range map[tensor.DType]float64{tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7} {
		got := floats(1+ulp/2, 1+3*ulp/2, 1+0.51*ulp, math.Inf(-1)).As(tensor.CPU, dtype)
		assert.Equal(t, []float64{1, 1 + 2*ulp, 1 + ulp, math.Inf(-1)}, values(got), dtype)
		// A sum kept in a half would stick far below this.
		assert.InDelta(t, 8192.0, tensor.Ones(8192).As(tensor.CPU, dtype).Sum().Item(), 0, dtype)
	}
}

func TestExtremeInputs(t *testing.T) {
	inf := math.Inf(1)
	assert.Equal(t, []float64{0, 1, 0}, values(floats(-inf, 1e300, 0).Softmax(0)))
	assert.Equal(t, []float64{-2000, 0}, values(floats(-1000, 1000).LogSoftmax(0)))
	assert.Equal(t, []float64{0, 1000, inf}, values(floats(-inf, 1000, inf).Softplus()))
	assert.Equal(t, []float64{-inf}, values(floats(-inf, -inf).LogSumExp()))
	assert.True(t, math.IsNaN(floats(1, math.NaN(), 2).Max().Item()))
	assert.True(t, math.IsNaN(floats(math.NaN()).ReLU().Item()))
	assert.Equal(t, []float64{1}, values(floats(1, 7, 7).ArgMax(0)))
}

func TestMistakesPanicWithTheirCause(t *testing.T) {
	x, device := tensor.Zeros(2, 3), ferrytest.Device(t)
	for want, c := range map[string]struct {
		kind error
		f    func()
	}{
		"Add: wrong shape: [2 3] and [2] do not broadcast": {tensor.ErrShape, func() { x.Add(tensor.Zeros(2)) }},
		"MatMul: wrong shape: [2 3] cannot be multiplied":  {tensor.ErrShape, func() { x.MatMul(x) }},
		"Reshape: wrong shape: the 6 elements":             {tensor.ErrShape, func() { x.Reshape(4, -1) }},
		"Sum: wrong shape: there is no axis 2":             {tensor.ErrShape, func() { x.Sum(2) }},
		"Of: wrong shape: [2 2] holds 4 values":            {tensor.ErrShape, func() { tensor.Of([]int{1}, 2, 2) }},
		"Zeros: wrong shape: [-1] has a negative size":     {tensor.ErrShape, func() { tensor.Zeros(-1) }},
		"has more than":     {tensor.ErrShape, func() { tensor.Zeros(1<<30, 1<<30, 1<<30) }},
		"Item: wrong shape": {tensor.ErrShape, func() { x.Item() }},
		"Backward: wrong shape: the loss must be one":  {tensor.ErrShape, func() { x.Backward() }},
		"depends on no trainable parameter":            {tensor.ErrArgument, func() { x.Sum().Backward() }},
		"Mul: wrong argument: the tensor is nil":       {tensor.ErrArgument, func() { x.Mul(nil) }},
		"Exp: wrong argument: it needs floats":         {tensor.ErrArgument, func() { tensor.Arange(2).Exp() }},
		"Param: wrong argument: only floats":           {tensor.ErrArgument, func() { tensor.Param(tensor.Arange(2)) }},
		"0.5 is not a value of int64":                  {tensor.ErrArgument, func() { tensor.Arange(2).MulScalar(0.5) }},
		"IndexSelect: index out of range: 2 is not in": {tensor.ErrIndex, func() { x.IndexSelect(0, tensor.Arange(3)) }},
		"Slice: index out of range: 1:4":               {tensor.ErrIndex, func() { x.Slice(1, 1, 4) }},
		"As: no such device: cuda:99":                  {tensor.ErrNoDevice, func() { x.As(tensor.CUDA(99), tensor.SameDType) }},
		"Sub: mixed placements: one tensor is float32 on cpu and another is bfloat16 on cpu": {
			tensor.ErrPlacement, func() { x.Sub(x.As(tensor.CPU, tensor.BFloat16)) },
		},
		"Linear: mixed placements: one tensor is float32 on cpu and another is float32 on " + device.String(): {
			tensor.ErrPlacement, func() { tensor.Linear(x, x.As(device, tensor.SameDType), nil) },
		},
	} {
		err := tensor.Try(c.f)
		require.ErrorIs(t, err, c.kind, want)
		require.ErrorContains(t, err, want)
	}
	assert.PanicsWithValue(t, "not ours", func() { _ = tensor.Try(func() { panic("not ours") }) })
}

func TestParsing(t *testing.T) {
	for text, want := range map[string]tensor.Device{
		"cpu": tensor.CPU, " CUDA ": tensor.CUDA(0), "cuda:3": tensor.CUDA(3), "auto": tensor.Best(),
		"cuda+exact": tensor.CUDA(0).Exact(), "CUDA:1+Exact": tensor.CUDA(1).Exact().Exact(), "cpu+exact": tensor.CPU,
	} {
		got, err := tensor.ParseDevice(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "+exact", "cuda+fast", "cuda+exact+exact"} {
		_, err := tensor.ParseDevice(text)
		require.ErrorIs(t, err, tensor.ErrNoDevice, text)
	}
	assert.Equal(t, tensor.CPU, tensor.CPU.Exact())
	assert.Equal(t, "cuda:1+exact", tensor.CUDA(1).Exact().String())
	dtype, err := tensor.ParseDType("BFloat16")
	require.NoError(t, err)
	assert.Equal(t, tensor.BFloat16, dtype)
	_, err = tensor.ParseDType("same")
	require.ErrorIs(t, err, tensor.ErrArgument)
}

func FuzzParseDevice(f *testing.F) {
	f.Add("cuda:1")
	f.Fuzz(func(t *testing.T, text string) {
		if device, err := tensor.ParseDevice(text); err == nil {
			again, err := tensor.ParseDevice(device.String())
			require.NoError(t, err)
			require.Equal(t, device, again)
		}
	})
}

func TestPrinting(t *testing.T) {
	assert.Equal(t, "float32[] on cpu 2.5", tensor.Full(2.5).String())
	assert.Equal(t, "int64[1000] on cpu [  0   1   2 ... 997 998 999]", tensor.Arange(1000).String())
	assert.Equal(t, "float32[0 3] on cpu []", tensor.Zeros(0, 3).String())
	assert.Equal(t, "<nil tensor>", (*T)(nil).String())
	assert.Less(t, strings.Count(tensor.Zeros(100, 100, 100).String(), "\n"), 60)
}
