package train_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func TestACastAndBackLeavesADerivedTableAsItWas(t *testing.T) {
	type rotary struct {
		Table *T `ferry:"derived"`
	}
	for _, route := range [][]tensor.DType{{tensor.BFloat16}, {tensor.Float16, tensor.BFloat16}, {tensor.BFloat16, tensor.Float64}} {
		layer := &rotary{tensor.Of([]float32{0.7498942})}
		for _, dtype := range route {
			require.NoError(t, ferry.To(layer, tensor.CPU, dtype))
			assert.Equal(t, dtype, layer.Table.DType())
		}
		clone, err := ferry.Clone(layer)
		require.NoError(t, err)
		for _, l := range []*rotary{layer, clone} {
			require.NoError(t, ferry.To(l, tensor.CPU, tensor.Float32))
			assert.Equal(t, []float32{0.7498942}, tensor.Values[float32](l.Table), route)
		}
	}
}

func TestAProgramWithStagesMayBeStoppedAnywhereAndRunAgain(t *testing.T) {
	cast := func(dtype tensor.DType) func(program) {
		return func(p program) { require.NoError(t, p.To(tensor.CPU, dtype)) }
	}
	for name, between := range map[string]func(program){
		"float64":    cast(tensor.Float64),
		"bfloat16":   cast(tensor.BFloat16),
		"a new head": func(p program) { p.replaceHead(5) },
		"a freeze":   func(p program) { nn.Freeze(p.model.Body) },
		"SGD":        func(p program) { p.Optimizer = optim.NewSGD(p.model, 0.1, optim.Momentum(0.9)) },
		"shrinking":  func(p program) { p.model.Head.Weight.Assign(p.model.Head.Weight.Detach().MulScalar(0.5)) },
	} {
		script := func(dir string, stop int) program {
			p := newProgram(dir)
			listen(p.Trainer)
			p.fit(t, min(4, stop))
			if stop > 4 {
				between(p)
				p.fit(t, min(8, stop))
			}
			return p
		}
		want := script("", 8)
		for stop := 3; stop <= 8; stop++ {
			got := script(script(t.TempDir(), stop).Dir, 8)
			assert.True(t, testkit.Bytes(t, want.Trainer) == testkit.Bytes(t, got.Trainer), "%s, stopped at %d", name, stop)
			assert.True(t, testkit.Bytes(t, want.Trainer) == testkit.Read(t, got.Checkpoint(8)), "%s, stopped at %d", name, stop)
		}
	}
}

// overflowing is a float16 run, whose batch overflows in the first layer at the given steps.
func overflowing(t *testing.T, device tensor.Device, at func(step int) bool) program {
	p := newProgram("")
	loss := p.Loss
	p.LossScale, p.Loss = 16, func(b data.Batch) *T {
		if at(p.Steps() + 1) {
			b[0] = b[0].MulScalar(6e4).MulScalar(6e4)
		}
		return loss(b)
	}
	require.NoError(t, p.To(device, tensor.Float16))
	return p
}

func checkAnOverflowingBatchIsSkipped(t *testing.T, device tensor.Device) {
	p := overflowing(t, device, func(step int) bool { return step == 3 || step > 5 }).fit(t, 2)
	said := listen(p.Trainer)
	before := testkit.Stored(t, testkit.Saved(t, p.Optimizer))
	for name, after := range testkit.Stored(t, testkit.Saved(t, p.fit(t, 3).Optimizer)) {
		testkit.Near(t, before[name], after, 0, name)
	}
	require.Contains(t, before, "model.body.1.running_var")
	assert.Contains(t, said.String(), "step 3 is skipped")
	assert.InDelta(t, 16, p.stored(t, "scaler.scale").Item(), 0)

	trunk := p.trunk()
	assert.NotEqual(t, trunk, p.fit(t, 5).trunk())
	err := p.Fit(t.Context(), 100)
	require.ErrorIs(t, err, train.ErrNotFinite)
	assert.Regexp(t, "step 15: .*10th step in a row", err.Error())
}

func TestAnOverflowingBatchIsSkipped(t *testing.T) { checkAnOverflowingBatchIsSkipped(t, tensor.CPU) }
func TestAnOverflowingBatchIsSkippedOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, checkAnOverflowingBatchIsSkipped)
}
func TestAnOverflowingBatchIsSkippedOnGPU(t *testing.T) {
	testkit.OnGPU(t, checkAnOverflowingBatchIsSkipped)
}

func TestAWideColumnKeepsItsDigits(t *testing.T) {
	var seen []float64
	run, w := descending(nil)
	set := data.Tensors(tensor.Of([]float32{998.39}), tensor.Of([]float32{998.39}))
	run.Data, run.Validation = data.NewLoader(set, 1, data.Wide(1)), &train.Validation{Data: set, Every: 1}
	run.Loss = func(b data.Batch) *T {
		seen = append(seen, b[0].Item(), math.Round(b[1].Item()*100)/100)
		return w.Sum()
	}
	require.NoError(t, run.To(tensor.CPU, tensor.BFloat16))
	fit(t, run, 1)
	assert.Equal(t, []float64{1000, 998.39, 1000, 998.39}, seen)

	run.Data = data.NewLoader(set, 1, data.Wide(2))
	require.ErrorContains(t, run.Fit(t.Context(), 2), "Wide names column 2, and there are 2")
}
