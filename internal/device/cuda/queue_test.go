package cuda_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// counted returns by how much f raises some of the stand-in's counters.
func counted(t *testing.T, f func(), counters ...string) (rises []int64) {
	for _, counter := range counters {
		rises = append(rises, -testkit.Counter(t, counter))
	}
	f()
	for i, counter := range counters {
		rises[i] += testkit.Counter(t, counter)
	}
	return rises
}

// Each step has another batch, another rate and other draws. The data has epochs of two whole batches and a short one.
func TestATrainersStepIsOneGraphAndNeitherWaitsNorGrowsOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		const first, last = 60, 120
		counters := []string{"graphLaunches", "launches", "downloads", "allocations", "calls"}
		run := newRun(t, "AdamW", gpu, tensor.BFloat16)
		loss, seen := run.Loss, map[int][]int64{}
		run.Loss = func(b data.Batch) *tensor.Tensor {
			for _, counter := range counters {
				seen[run.Steps()] = append(seen[run.Steps()], testkit.Counter(t, counter))
			}
			return loss(b)
		}
		fit(t, run, last+1)
		for i, want := range []int64{last - first, 0, 0, 0} {
			assert.Equal(t, want, seen[last][i]-seen[first][i], counters[i])
		}
		for step := first; step < last; step++ {
			assert.LessOrEqual(t, seen[step+1][4]-seen[step][4], int64(1+5), "calls in step %d", step)
		}
	}, testkit.WithCuBLAS)
}

func TestGraphsChangeNoBitOnStandIn(t *testing.T) {
	for _, setting := range []string{"FERRY_GPU_AVOID=", "FERRY_GPU_AVOID=Graphs, chains", "STANDIN_BROKEN=capture"} {
		t.Run(setting, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				logs := testkit.Logs(t)
				testkit.Same(t, fit(t, newRun(t, "AdamW", tensor.CPU, tensor.Float32), 16), fit(t, newRun(t, "AdamW", gpu.Exact(), tensor.Float32), 16))
				assert.Equal(t, setting == "FERRY_GPU_AVOID=", testkit.Counter(t, "graphLaunches") > 0)
				assert.Equal(t, setting == "STANDIN_BROKEN=capture", strings.Contains(logs.String(), "graphs are not used"))
			}, setting)
		})
	}
}

func TestOnlySoManyGraphsAreKeptOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		one := tensor.Ones().As(gpu, tensor.SameDType)
		for length := 4; length < 140; length++ {
			for range 3 {
				sum := one
				for range length {
					sum = sum.Add(one)
				}
				require.InDelta(t, length+1, sum.Item(), 0)
			}
		}
		assert.Equal(t, int64(128), testkit.Counter(t, "graphs"))
	})
}

func TestKernelsCompileWhenFirstNeededOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		var x *tensor.Tensor
		for _, step := range []struct {
			do      func()
			modules int64
		}{
			{func() { require.NoError(t, gpu.Wait()) }, 0},
			{func() { x = tensor.Ones(3).As(gpu, tensor.SameDType) }, 1},
			{func() { x.Exp().Sin() }, 1},
			{func() { x.Sum() }, 1},
			{func() { x.As(gpu.Exact(), tensor.SameDType).Cos().Mean() }, 0},
		} {
			assert.Equal(t, []int64{step.modules}, counted(t, step.do, "modules"))
		}
	})
}

func TestAChainIsOneKernelAndOnePassOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		const n = 1 << 15
		x := tensor.Ones(n).As(gpu, tensor.SameDType)
		chain := func() {
			scope := tensor.NewScope(tensor.NoGrad())
			defer scope.Release()
			scope.Attach(x).MulScalar(2).Tanh().AddScalar(1).Sqrt().Exp().Keep()
			require.NoError(t, gpu.Wait())
		}
		chain() // its trial
		rises := counted(t, chain, "kernels", "bytesTouched")
		assert.Equal(t, int64(1), rises[0])
		assert.InEpsilon(t, 2*4*n, rises[1], 0.05)
	})
}

func TestMemoryGrowsWithTheContextAndNotWithItsSquareOnStandIn(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		t.Run(dtype.String(), func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				// The pool keeps what the first round took, so this is a bound on what each takes.
				newBytes := func(context int) int64 {
					return counted(t, func() {
						scope := tensor.NewScope()
						defer scope.Release()
						x := scope.Attach(tensor.Param(tensor.Ones(1, context, 8).As(gpu, dtype)))
						mask, rng := x.NewFull(0, context).Detach(), tensor.NewRNG(1)
						require.NoError(t, ferry.To(rng, gpu, tensor.SameDType))
						tensor.Attention(x, x, x, tensor.AttentionOptions{Causal: true, Mask: mask, Dropout: 0.1, RNG: rng}).Sum().Backward()
						require.NoError(t, gpu.Wait())
					}, "bytes")[0]
				}
				newBytes(16)
				short := newBytes(160)
				assert.Less(t, newBytes(640), 5*short)
			})
		})
	}
}

func TestAConvolutionBuildsNoPatchesOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		convolve := func(side int) {
			x := tensor.Param(tensor.Ones(1, side, side, 16).As(gpu, tensor.BFloat16)).Permute(0, 3, 1, 2)
			filter := tensor.Param(tensor.Ones(16, 16, 5, 5).As(gpu, tensor.BFloat16))
			tensor.Conv2d(x, filter, nil, tensor.ConvOptions{}).Sum().Backward()
			require.NoError(t, gpu.Wait())
		}
		convolve(12)
		const side, patchBytes = 44, 40 * 40 * 16 * 5 * 5 * 2
		assert.Less(t, counted(t, func() { convolve(side) }, "bytes")[0], int64(patchBytes*3/4))
	})
}
