package testkit

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/format"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// Floats are the four float dtypes.
var Floats = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}

// Tolerance is the error that a short computation may gather in each dtype.
var Tolerance = map[tensor.DType]float64{
	tensor.Float64:  1e-11,
	tensor.Float32:  2e-5,
	tensor.Float16:  1e-2,
	tensor.BFloat16: 8e-2,
}

// Near requires equal shapes, and elements within tolerance·(1 + the largest finite one of want).
func Near(tb require.TestingT, want, got *tensor.Tensor, tolerance float64, name string) {
	require.NotNil(tb, got, name)
	require.Equal(tb, want.Shape(), got.Shape(), name)
	a, b := tensor.Values[float64](want), tensor.Values[float64](got)
	scale := 1.0
	for _, x := range a {
		if math.Abs(x) <= math.MaxFloat64 {
			scale = max(scale, 1+math.Abs(x))
		}
	}
	for i := range a {
		same := a[i] == b[i] || math.IsNaN(a[i]) && math.IsNaN(b[i])
		near := math.Abs(a[i]-b[i]) <= tolerance*scale
		if !same && !near {
			require.Failf(tb, "elements differ", "%s, element %d: want %v, got %v", name, i, a[i], b[i])
		}
	}
}

// Identical requires equal dtypes, shapes and bits, but for those of a NaN.
func Identical(tb require.TestingT, want, got *tensor.Tensor, name string) {
	require.Equal(tb, want.DType(), got.DType(), name)
	require.Equal(tb, want.Shape(), got.Shape(), name)
	a, b := tensor.Values[float64](want), tensor.Values[float64](got)
	for i := range a {
		if math.Float64bits(a[i]) != math.Float64bits(b[i]) && (!math.IsNaN(a[i]) || !math.IsNaN(b[i])) {
			require.Failf(tb, "bits differ", "%s, element %d: want %v, got %v", name, i, a[i], b[i])
		}
	}
}

// Fixture reads the tensors under a prefix of a safetensors file.
func Fixture(tb testing.TB, path, prefix string) (tensors map[string]*tensor.Tensor) {
	tb.Helper()
	require.NoError(tb, serialize.Load(path, &tensors, serialize.Subtree(prefix)))
	return tensors
}

// Saved saves root in a new file, and returns its path.
func Saved(tb testing.TB, root any) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "state.safetensors")
	require.NoError(tb, serialize.Save(path, root))
	return path
}

// Bytes is root's checkpoint, which is equal for equal states.
func Bytes(tb testing.TB, root any) string {
	tb.Helper()
	snapshot, err := state.Take("Save", root)
	require.NoError(tb, err)
	var kept inMemory
	require.NoError(tb, checkpoint.Write(&kept, "unwritten.safetensors", snapshot))
	return kept.file.String()
}

// inMemory keeps the file that is put, since making and syncing real ones would be most of some tests' time.
type inMemory struct {
	store.Disk
	file strings.Builder
}

func (m *inMemory) Put(_ string, write func(io.Writer) error) error { return write(&m.file) }

// Read returns a file's contents.
func Read(tb testing.TB, path string) string {
	tb.Helper()
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(text)
}

// Same requires two roots to have the same state, bit for bit.
func Same(tb testing.TB, want, got any) {
	tb.Helper()
	require.True(tb, Bytes(tb, want) == Bytes(tb, got), "the states differ")
}

// Stored returns the tensors of a checkpoint, without the rest of its state.
func Stored(tb testing.TB, path string) map[string]*tensor.Tensor {
	tb.Helper()
	f, err := format.Open(store.Disk{}, path)
	require.NoError(tb, err)
	defer f.Close()
	tensors := map[string]*tensor.Tensor{}
	for name, a := range f.Arrays {
		t, err := a.Fetch()
		require.NoError(tb, err)
		tensors[name] = (*tensor.Tensor)(t)
	}
	return tensors
}
