package tensor_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

func checkGPU(t *testing.T, gpu tensor.Device) {
	for name, check := range map[string]testkit.Check{
		"conformance": conform, "formulas": checkFormulas, "heavy work": checkHeavyWork, "edges": checkEdges, "streams": checkStreams,
		"empty products": emptyProducts, "recompute": checkRecompute,
	} {
		t.Run(name, func(t *testing.T) { check(t, gpu) })
	}
}

func TestOperationsOnGPU(t *testing.T)     { testkit.OnGPU(t, checkGPU) }
func TestOperationsOnStandIn(t *testing.T) { testkit.OnStandIn(t, checkGPU) }
func TestOperationsOnStandInWithCuBLAS(t *testing.T) {
	testkit.OnStandIn(t, checkGPU, testkit.WithCuBLAS)
}

func TestExactModeOnGPU(t *testing.T)     { testkit.OnGPU(t, checkExactMode) }
func TestExactModeOnStandIn(t *testing.T) { testkit.OnStandIn(t, checkExactMode, testkit.WithCuBLAS) }

// checkExactMode takes the conformance table through two orders of gradients, with no tolerance.
func checkExactMode(t *testing.T, gpu tensor.Device) {
	eachRow(t, func(t *testing.T, r row) {
		compare := func(v variant, dtype tensor.DType, layout func(*T) *T) {
			want := r.everything(v, tensor.CPU, dtype, layout)
			for i, got := range r.everything(v, gpu.Exact(), dtype, layout) {
				testkit.Identical(t, want[i], got, fmt.Sprintf("%s in %s, tensor %d", v.name, dtype, i))
			}
		}
		for _, dtype := range testkit.Floats {
			compare(r.whole(), dtype, identity)
		}
		compare(r.whole(), tensor.BFloat16, strided)
		for _, v := range r.narrowed() {
			compare(v, tensor.Float32, identity)
		}
	})
	for _, dtype := range testkit.Floats {
		assert.Equal(t, heavyWork(tensor.CPU, dtype), heavyWork(gpu.Exact(), dtype), dtype)
	}
}

// everything is a row's result, and the gradients of each order by the fused pass.
func (r row) everything(v variant, device tensor.Device, dtype tensor.DType, layout func(*T) *T) []*T {
	inputs := v.on(device, dtype)
	all := []*T{r.f(mapped(inputs, layout))}
	for order := 1; r.differentiable() && !r.hidesDependence && order <= r.orders(2); order++ {
		r.loss(mapped(inputs, layout), order).Backward()
		for _, x := range trainable(inputs) {
			all = append(all, cmp.Or(x.Grad(), x))
			x.SetGrad(nil)
		}
	}
	return all
}

func checkHeavyWork(t *testing.T, gpu tensor.Device) {
	for _, dtype := range []tensor.DType{tensor.Float64, tensor.BFloat16} {
		want, got := heavyWork(tensor.CPU, dtype), heavyWork(gpu, dtype)
		for i := range want {
			scale := 1 / floats(want[i]...).Abs().Max().Item()
			testkit.Near(t, floats(want[i]...).MulScalar(scale), floats(got[i]...).MulScalar(scale), testkit.Tolerance[dtype], dtype.String())
		}
		require.True(t, slices.EqualFunc(got, heavyWork(gpu, dtype), slices.Equal), "a second run has other bits in %s", dtype)
	}
}

// checkEdges compares with the CPU on values that random ones never hit.
func checkEdges(t *testing.T, gpu tensor.Device) {
	inf := math.Inf(1)
	odd := floats(0, 1, -1, 0.5, 2.5, -3.5, 1+0x1p-11, 1+3*0x1p-8, 6e-8, 3e-8, 65519, 65520, 100, -100, inf, -inf, math.NaN(), 7, 7)
	for _, dtype := range testkit.Floats {
		here, there := odd.As(tensor.CPU, dtype), odd.As(gpu, tensor.SameDType).As(gpu, dtype)
		both := func(name string, tolerance float64, f func(*T) *T) {
			want, got := f(here).Reshape(-1), f(there).Reshape(-1)
			for i := range want.Len() {
				testkit.Near(t, want.Select(0, i), got.Select(0, i), tolerance, name+" in "+dtype.String())
			}
		}
		both("the cast", 0, func(x *T) *T { return x })
		for _, name := range []string{"Abs", "Sign", "Round", "ReLU", "Clamp", "Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Softplus", "Erf", "Lgamma"} {
			both(name, testkit.Tolerance[dtype], func(x *T) *T { return operations[name]([]*T{x}) })
		}
		for _, name := range []string{"Maximum", "Minimum", "Equal", "LessEqual"} {
			both(name, 0, func(x *T) *T { return operations[name]([]*T{x.Slice(0, 13, 18).Unsqueeze(1), x.Slice(0, 13, 18)}) })
		}
		for _, from := range []int{0, 17} {
			both("ArgMax", 0, func(x *T) *T { return x.Slice(0, from, 19).Unsqueeze(0).Expand(300, 19-from).Flatten(0).ArgMax(0) })
			both("Min", 0, func(x *T) *T { return x.Slice(0, from, 19).Min() })
		}
	}
	large := tensor.Of([]int64{1<<53 + 1, math.MinInt64, math.MaxInt64}).As(gpu, tensor.SameDType)
	assert.Equal(t, []int64{1<<53 + 1, math.MinInt64, math.MaxInt64}, tensor.Values[int64](tensor.Stack(0, large.Select(0, 0), large.Min(), large.Max())))
	require.ErrorIs(t, odd.As(gpu, tensor.SameDType).To(gpu, tensor.Float16), tensor.ErrOverflow)

	picked := large.IndexSelect(0, tensor.Of([]int{5}).As(gpu, tensor.SameDType))
	err := tensor.Try(func() { picked.Item() })
	require.ErrorIs(t, err, tensor.ErrIndex)
	require.ErrorContains(t, err, "5, which is not in [0, 3)")
	require.NoError(t, gpu.Wait(), "a fault is reported once")
}

func checkStreams(t *testing.T, gpu tensor.Device) {
	here, there := tensor.NewRNG(1<<40+3), tensor.NewRNG(1<<40+3)
	require.NoError(t, ferry.To(there, gpu, tensor.SameDType))
	for _, n := range []int{1, 6, 5001} {
		assert.Equal(t, values(here.Uniform(n)), values(there.Uniform(n)))
		assert.Equal(t, values(here.Integers(1000, n)), values(there.Integers(1000, n)))
		assert.Equal(t, values(here.Normal(n)), values(there.Normal(n)))
	}
}
