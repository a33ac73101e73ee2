package cuda_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/fft"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

type T = tensor.Tensor

// A problem is a function of parameters of some shapes.
type problem struct {
	shapes [][]int
	f      func(x []*T) *T
}

// size is mostly small, and now and then near one of the sizes at which a method or a tile changes.
func size(t *rapid.T, name string, edges ...int) int {
	return max(1, rapid.SampledFrom(append(edges, 1, 4, 8)).Draw(t, name)+rapid.SampledFrom([]int{0, 0, -1, 1, 3}).Draw(t, name+" more"))
}

func pairIn(t *rapid.T, name string, low, high int) [2]int {
	return [2]int(rapid.SliceOfN(rapid.IntRange(low, high), 2, 2).Draw(t, name))
}

func drawConvolution(t *rapid.T) problem {
	groups := rapid.SampledFrom([]int{1, 1, 1, 2, 9}).Draw(t, "groups")
	in, out, taps := size(t, "in", 1, 16, 64), size(t, "out", 1, 16, 64), pairIn(t, "taps", 1, 3)
	opts := tensor.ConvOptions{Groups: groups, Padding: pairIn(t, "padding", 0, 3)}
	if rapid.Bool().Draw(t, "spaced") {
		opts.Stride, opts.Dilation = pairIn(t, "stride", 1, 3), pairIn(t, "dilation", 1, 2)
	} else if rapid.Bool().Draw(t, "square") {
		taps = [2]int{3, 3}
	}
	longest := min(40, 4+600/(groups*max(in, out)))
	sides := pairIn(t, "sides", 5, max(5, longest))
	x, filter := []int{rapid.IntRange(1, 2).Draw(t, "batch"), groups * in, sides[0], sides[1]}, []int{groups * out, in, taps[0], taps[1]}
	if rapid.Bool().Draw(t, "transposed") {
		x[1], opts.Padding = groups*out, [2]int{opts.Padding[0] / 2, opts.Padding[1] / 2}
		return problem{[][]int{x, filter, {groups * in}}, func(x []*T) *T { return tensor.ConvTranspose2d(x[0], x[1], x[2], opts) }}
	}
	return problem{[][]int{x, filter, filter[:1]}, func(x []*T) *T { return tensor.Conv2d(x[0], x[1], x[2], opts) }}
}

func drawProduct(t *rapid.T) problem {
	batch, rows, cols := size(t, "batch"), size(t, "rows", 32, 128), size(t, "cols", 32, 64, 128)
	depth := size(t, "depth", 32, 128, 1024)
	if rows*cols*depth > 1<<18 {
		batch = 1
	}
	left, right := rapid.Bool().Draw(t, "left transposed"), rapid.Bool().Draw(t, "right transposed")
	matrices := func(x *T, transposed bool, rows, cols int) *T {
		if transposed {
			return x.Reshape(batch, cols, rows).Transpose(1, 2)
		}
		return x.Reshape(batch, rows, cols)
	}
	return problem{[][]int{{batch * rows * depth}, {batch * depth * cols}}, func(x []*T) *T {
		return matrices(x[0], left, rows, depth).MatMul(matrices(x[1], right, depth, cols))
	}}
}

func drawAttention(t *rapid.T) problem {
	queries, keys := size(t, "queries", 32, 64, 128), size(t, "keys", 32, 64, 128)
	widths := rapid.SampledFrom([]int{5, 8, 64, 72})
	depth, width := widths.Draw(t, "depth"), widths.Draw(t, "width")
	order, mask := rapid.IntRange(0, 2).Draw(t, "order"), rapid.IntRange(0, 2).Draw(t, "mask")
	dropout, maskRows := rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "dropout"), rapid.SampledFrom([]int{1, queries}).Draw(t, "mask's rows")
	return problem{[][]int{{2, queries, depth}, {1, keys, depth}, {1, keys, width}}, func(x []*T) *T {
		rng := tensor.NewRNG(3)
		require.NoError(t, ferry.To(rng, x[0].Device(), tensor.SameDType))
		opts := tensor.AttentionOptions{Causal: order == 1, CausalLowerRight: order == 2, GroupedQuery: true, Dropout: dropout, RNG: rng}
		draws := rng.Uniform(maskRows, keys).As(tensor.SameDevice, x[0].DType())
		if seen := draws.Less(draws.NewFull(0.6)); mask == 1 {
			opts.Mask = seen
		} else if mask == 2 {
			opts.Mask = tensor.Where(seen, draws, draws.NewFull(math.Inf(-1)))
		}
		return tensor.Attention(x[0], x[1], x[2], opts)
	}}
}

func drawRows(t *rapid.T) problem {
	shape := []int{size(t, "outer"), size(t, "n", 24, 128, 1024), size(t, "inner", 1, 1, 64, 128)}
	if shape[1]*shape[2] > 1<<15 {
		shape[0], shape[1] = 1, shape[1]/4
	}
	all := []func(x *T) *T{
		func(x *T) *T { return x.Sum(1) },
		func(x *T) *T { return x.Mean(0, 2) },
		func(x *T) *T { return x.Max(1) },
		func(x *T) *T { return x.LogSoftmax(1).Add(x.Softmax(2)) },
		func(x *T) *T { return tensor.RMSNorm(x.Transpose(1, 2), nil, 1e-5) },
		func(x *T) *T { return fft.FFT(fft.RFFT(x.As(tensor.SameDevice, tensor.Float32), 1), 2).Re },
	}
	f := all[rapid.IntRange(0, len(all)-1).Draw(t, "operation")]
	return problem{[][]int{shape}, func(x []*T) *T { return f(x[0]) }}
}

// solve returns the result and the gradients.
func (p problem) solve(device tensor.Device, dtype tensor.DType) []*T {
	rng := tensor.NewRNG(1)
	var params []*T
	for _, shape := range p.shapes {
		params = append(params, tensor.Param(rng.Normal(shape...).As(device, dtype)))
	}
	y := p.f(params)
	y.Mul(rng.Normal(y.Shape()...).As(device, y.DType())).Sum().Backward()
	all := []*T{y}
	for _, x := range params {
		all = append(all, x.Grad())
	}
	return all
}

func checkAnyShape(t *testing.T, gpu tensor.Device) {
	kinds := []func(*rapid.T) problem{drawConvolution, drawProduct, drawAttention, drawRows}
	testkit.Property(t, func(t *rapid.T) {
		p := kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")](t)
		dtype := rapid.SampledFrom(testkit.Floats).Draw(t, "dtype")
		exact, fast := p.solve(gpu.Exact(), dtype), p.solve(gpu, dtype)
		for i, want := range p.solve(tensor.CPU, dtype) {
			testkit.Identical(t, want, exact[i], fmt.Sprint("tensor ", i, " in exact mode"))
			testkit.Near(t, want, fast[i], testkit.Tolerance[dtype]/2, fmt.Sprint("tensor ", i))
		}
	})
}

func TestAnyShapeOnGPU(t *testing.T)     { testkit.OnGPU(t, checkAnyShape) }
func TestAnyShapeOnStandIn(t *testing.T) { testkit.OnStandIn(t, checkAnyShape) }
