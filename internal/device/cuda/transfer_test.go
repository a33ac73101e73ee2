package cuda_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

func TestADownloadOfSeveralSlabsOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		want := tensor.Arange(1_700_001) // three slabs and a part
		got := want.As(gpu, tensor.SameDType).As(tensor.CPU, tensor.SameDType)
		assert.True(t, slices.Equal(tensor.Values[int64](want), tensor.Values[int64](got)))
	})
}

func TestFreeingWaitsOnlyWithoutPoolsOnStandIn(t *testing.T) {
	for setting, waits := range map[string]int64{"STANDIN_POOLS=1": 0, "STANDIN_POOLS=0": 1} {
		t.Run(setting, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				backend, err := memory.Device(gpu).Backend()
				require.NoError(t, err)
				block, err := backend.Alloc(1000)
				require.NoError(t, err)
				require.NoError(t, backend.Upload(block, 0, make([]byte, 1000)))
				rises := counted(t, func() {
					backend.Free(block)
					tensor.NewScope().Release()
				}, "waits", "bytes")
				assert.Equal(t, []int64{waits, -1000}, []int64{min(1, rises[0]), rises[1]})
				require.NoError(t, gpu.Wait(), "the upload comes before the free")
			}, setting)
		})
	}
}

func TestGPUsCopyWithoutTheHostOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		for _, other := range []tensor.Device{tensor.CUDA(1), tensor.CUDA(1).Exact(), gpu.Exact()} {
			require.NoError(t, other.Wait())
			source := tensor.Arange(6).As(gpu, tensor.Float32).Reshape(2, 3).AddScalar(1)
			var whole, transposed *tensor.Tensor
			rises := counted(t, func() {
				whole, transposed = source.As(other, tensor.SameDType), source.T().As(other, tensor.SameDType)
				source.Assign(source.Neg())
			}, "waits", "downloads")
			assert.Equal(t, []int64{0, 0}, rises, other)
			require.NoError(t, gpu.Wait()) // the source runs ahead if it can
			assert.Equal(t, []float32{1, 2, 3, 4, 5, 6}, tensor.Values[float32](whole), other)
			assert.Equal(t, []float32{1, 4, 2, 5, 3, 6}, tensor.Values[float32](transposed), other)
		}
	})
}

func TestABackgroundSaveLeavesTheStreamRunningOnStandIn(t *testing.T) {
	for setting, hasRoom := range map[string]bool{"STANDIN_MEMORY=100000000": true, "STANDIN_MEMORY=12000000": false} {
		t.Run(setting, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				root := []*tensor.Tensor{tensor.Arange(600_000).As(gpu, tensor.SameDType), tensor.Ones(3).As(gpu, tensor.Float16), tensor.Ones(2)}
				take := func() *state.Snapshot {
					snapshot, err := state.Take("Save", root)
					require.NoError(t, err)
					return snapshot
				}
				want, err := checkpoint.DigestOf(take())
				require.NoError(t, err)

				frozen := take()
				waits := counted(t, func() { require.NoError(t, frozen.Freeze(make([]byte, frozen.Size()))) }, "waits")[0]
				assert.Equal(t, hasRoom, waits == 0)
				root[1].Assign(root[1].Neg())
				tensor.NewScope().Release()
				laterKernels := counted(t, func() {
					got, err := checkpoint.DigestOf(frozen)
					require.NoError(t, err)
					assert.Equal(t, want, got)
				}, "kernels")[0]
				assert.Zero(t, laterKernels, "the save does not wait for them")
			}, setting)
		})
	}
}
