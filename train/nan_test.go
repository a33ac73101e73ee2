package train_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

func TestACheckpointIsTheSameWhicheverNaNAProcessorMakes(t *testing.T) {
	saved := func(bits uint32, dtype tensor.DType) string {
		run := newRun(t.TempDir())
		run.State = &struct{ Gaps *tensor.Tensor }{tensor.Of([]float32{1, math.Float32frombits(bits)}).As(tensor.CPU, dtype)}
		return testkit.Read(t, fit(t, run, 1).Checkpoint(1))
	}
	const ofArm, ofX86, ofCUDA, infinity = 0x7fc00000, 0xffc00000, 0x7fffffff, 0x7f800000
	for _, dtype := range testkit.Floats {
		want := saved(ofArm, dtype)
		assert.Equal(t, want, saved(ofX86, dtype), dtype)
		assert.Equal(t, want, saved(ofCUDA, dtype), dtype)
		assert.NotEqual(t, want, saved(infinity, dtype), dtype)
	}
}
