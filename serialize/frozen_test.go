package serialize_test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/observe"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func newStack(seed uint64, layers, width int) *nn.Sequential {
	rng, stack := tensor.NewRNG(seed), nn.NewSequential()
	for range layers {
		stack.Layers = append(stack.Layers, nn.NewLinear(rng, width, width))
	}
	return stack
}

func frozenIn[M any](tb require.TestingT, model M, dtype tensor.DType) M {
	nn.Freeze(model)
	require.NoError(tb, ferry.To(model, tensor.SameDevice, dtype))
	return model
}

// weightsFile has a model's tensors in dtype, and nothing else.
func weightsFile(tb testing.TB, model any, dtype tensor.DType) string {
	weights := map[string]*T{}
	for name, w := range ferry.Tensors(model) {
		weights[name] = w.Detach().As(tensor.CPU, dtype)
	}
	snapshot, err := state.Take("Save", weights)
	require.NoError(tb, err)
	snapshot.Index = state.Index{Foreign: true}
	file, err := checkpoint.Encode(snapshot)
	require.NoError(tb, err)
	return written(tb, tb.TempDir(), file)
}

// output is the stack's result for ones.
func output(stack *nn.Sequential) []float32 {
	w := ferry.Params(stack)[0]
	return tensor.Values[float32](stack.Forward(tensor.Ones(1, w.Size(1)).As(w.Device(), w.DType())))
}

var orders = []string{
	"freeze cast load", "freeze load cast", "cast freeze load",
	"cast load freeze", "load freeze cast", "load cast freeze",
}

// prepare freezes, casts and loads a model in the given order.
func prepare(tb testing.TB, model any, order, path string, device tensor.Device) {
	for step := range strings.FieldsSeq(order) {
		switch step {
		case "freeze":
			nn.Freeze(model)
		case "cast":
			require.NoError(tb, ferry.To(model, device, tensor.BFloat16))
		case "load":
			require.NoError(tb, serialize.Load(path, model))
		}
	}
}

func allocatedBy(f func()) (total float64) {
	for _, cost := range observe.Costs(f) {
		total += float64(cost.Bytes)
	}
	return total
}

func TestFrozenHalvesTakeTheirOwnSizeInAnyOrder(t *testing.T) {
	const layers, width, size = 4, 128, 4 * 129 * 128 * 2
	path := weightsFile(t, newStack(1, layers, width), tensor.BFloat16)
	want := newStack(1, layers, width)
	require.NoError(t, want.To(tensor.CPU, tensor.BFloat16))
	wanted := output(want)
	for _, order := range orders {
		var model *nn.Sequential
		allocated := allocatedBy(func() {
			model = newStack(2, layers, width)
			nn.InitTruncNormal(tensor.NewRNG(3), ferry.Params(model)[0], 0, 0.02, -2, 2)
			prepare(t, model, order, path, tensor.CPU)
			assert.Equal(t, wanted, output(model), order)
		})
		assert.InEpsilon(t, size, allocated, 0.05, order)
		assert.InEpsilon(t, size, len(testkit.Bytes(t, model)), 0.05, order)

		model = newStack(2, layers, width)
		prepare(t, model, order, path, ferrytest.Device(t, ferrytest.MemoryLimit(size*11/10)))
		assert.Equal(t, wanted, output(model), order)
	}
}

func TestNothingIsDrawnBeforeItIsRead(t *testing.T) {
	rng := tensor.NewRNG(1)
	allocated := allocatedBy(func() {
		model := []any{
			nn.NewEmbedding(rng, 1000, 256), nn.NewTransformerBlock(rng, 256, 4), nn.NewLSTM(rng, 256, 256),
			nn.NewConv2d(rng, 256, 256, 3), nn.NewConvTranspose3d(rng, 64, 64, 3),
		}
		require.NoError(t, nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 1}, "*"))
		opt := optim.NewAdamW(model, 0.1)
		require.NoError(t, opt.To(tensor.CPU, tensor.BFloat16))
		clone, err := ferry.Clone(model)
		require.NoError(t, err)
		assert.Contains(t, nn.Summary(clone), "parameters: 2,")
	})
	assert.Less(t, allocated, 100e3, "only vectors, and the smallest matrix would take 131 kB")
}

// The expected values are drawn at once, by the operations that define them.
func TestFirstWeightsAreThoseOfTheStream(t *testing.T) {
	rng, twin := tensor.NewRNG(1), tensor.NewRNG(1)
	linear, embedding, redrawn := nn.NewLinear(rng, 256, 99), nn.NewEmbedding(rng, 3, 5), nn.NewEmbedding(rng, 3, 5)
	nn.InitNormal(rng, redrawn.Weight, 1, 2)
	next := rng.Uniform(3)
	uniform := func(shape ...int) *T { return twin.Uniform(shape...).AddScalar(-0.5).MulScalar(2.0 / 16) }
	testkit.Near(t, uniform(99, 256), linear.Weight, 0, "the weight")
	testkit.Near(t, uniform(99), linear.Bias, 0, "the bias")
	testkit.Near(t, twin.Normal(3, 5), embedding.Weight, 0, "the embedding")
	twin.Normal(3, 5)
	testkit.Near(t, twin.Normal(3, 5).MulScalar(2).AddScalar(1), redrawn.Weight, 0, "the second draw")
	testkit.Near(t, twin.Uniform(3), next, 0, "the stream")
}

func TestAResumeFindsTheFrozenPartLoadedAndKeepsNoSecondCopy(t *testing.T) {
	model := frozenIn(t, newStack(1, 2, 8), tensor.BFloat16)
	path, w := testkit.Saved(t, model), (*memory.Tensor)(ferry.Params(model)[0])
	before := w.Version()
	require.NoError(t, serialize.Load(path, model))
	assert.Equal(t, before, w.Version())

	other := frozenIn(t, newStack(2, 2, 8), tensor.BFloat16)
	require.NoError(t, serialize.Load(testkit.Saved(t, other), model))
	testkit.Same(t, other, model)
}

func TestFrozenHalvesLoadAndThawOnTheStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		path := weightsFile(t, newStack(1, 2, 8), tensor.BFloat16)
		var runs []any
		for _, device := range []tensor.Device{tensor.CPU, gpu} {
			for _, order := range orders {
				model := newStack(2, 2, 8)
				prepare(t, model, order, path, device)
				average := optim.NewEMA(model, 0.5)
				require.NoError(t, average.Update())
				thawAndDescend(t, model.Layers[0].(*nn.Linear).Weight, 2)
				runs = append(runs, average)
				testkit.Same(t, runs[0], average)
			}
		}
	})
}

// thawAndDescend subtracts 2⁻¹² from each element, so many times.
func thawAndDescend(tb require.TestingT, w *T, steps int) {
	nn.Unfreeze(w)
	opt := optim.NewSGD(w, 0x1p-12)
	for range steps {
		w.Sum().Backward()
		require.NoError(tb, opt.Step())
	}
}

func TestAThawedHalfGetsAMasterAndKeepsIt(t *testing.T) {
	w := frozenIn(t, tensor.Param(tensor.Full(1.001)), tensor.BFloat16)
	for range 8 {
		thawAndDescend(t, w, 1)
		nn.Freeze(w)
		path := testkit.Saved(t, w)
		w = frozenIn(t, tensor.Param(tensor.Zeros()), tensor.BFloat16)
		require.NoError(t, serialize.Load(path, w))
	}
	require.NoError(t, w.To(tensor.CPU, tensor.Float32))
	assert.InDelta(t, 1-8*0x1p-12, w.Item(), 0, "each update is too small for a bfloat16")
}

func TestAFrozenHalfIsModifiedInFull(t *testing.T) {
	w := frozenIn(t, tensor.Param(tensor.Ones()), tensor.BFloat16)
	for range 8 {
		w.Modify(func(v *T) *T { return v.Sub(tensor.Full(0x1p-12)) })
	}
	require.NoError(t, w.To(tensor.CPU, tensor.Float32))
	assert.InDelta(t, 1-8*0x1p-12, w.Item(), 0)
}

func TestAFailedLoadLeavesAFreshModelItsFirstWeights(t *testing.T) {
	const layers, width = 5, 1024 // more than one batch
	sound := []byte(testkit.Read(t, weightsFile(t, newStack(1, layers, width), tensor.BFloat16)))
	sound[len(sound)-1] ^= 1
	damaged := written(t, t.TempDir(), sound)
	want := output(frozenIn(t, newStack(2, layers, width), tensor.BFloat16))
	for _, device := range []tensor.Device{tensor.CPU, ferrytest.Device(t)} {
		model := newStack(2, layers, width)
		prepare(t, model, "freeze cast", "", device)
		require.ErrorIs(t, serialize.Load(damaged, model), serialize.ErrDamaged)
		assert.Equal(t, want, output(model), device)
	}
}

func TestAFreshModelIsStillRefusedWhatDoesNotFit(t *testing.T) {
	model := newStack(1, 2, 64)
	small := ferrytest.Device(t, ferrytest.MemoryLimit(20_000))
	require.ErrorIs(t, model.To(small, tensor.SameDType), tensor.ErrOutOfMemory)
	nn.InitUniform(tensor.NewRNG(1), ferry.Params(model)[0], 1e5, 2e5)
	require.ErrorIs(t, model.To(tensor.CPU, tensor.Float16), tensor.ErrOverflow)
}

func TestSaveKeepsASoundFileFromFrozenHalvesThatAreNot(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
		w := frozenIn(t, tensor.Param(tensor.Full(60000, 3)), dtype)
		path := testkit.Saved(t, w)
		require.NoError(t, serialize.Save(path, w))
		w.Assign(tensor.Full(math.Inf(-1)).As(tensor.CPU, dtype))
		require.ErrorIs(t, serialize.Save(path, w), serialize.ErrNotFinite)
	}
}

func TestGoroutinesMayShareAFreshModel(t *testing.T) {
	want, model := output(newStack(1, 4, 64)), newStack(1, 4, 64)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { assert.Equal(t, want, output(model)) })
	}
	all.Wait()
}

// Three layers go through the same history. The first is left alone, the second is read after each event, and the third
// is saved and loaded into a fresh one.
func TestNeitherReadingNorAStopChangesAParametersHistory(t *testing.T) {
	devices := []tensor.Device{tensor.CPU, ferrytest.Device(t)}
	var files []string
	for _, dtype := range testkit.Floats {
		model := newStack(2, 1, 3)
		require.NoError(t, model.To(tensor.CPU, dtype))
		files = append(files, weightsFile(t, model, dtype), testkit.Saved(t, model))
	}
	event := func(t *rapid.T) func(*nn.Sequential) *nn.Sequential {
		kind := rapid.SampledFrom(strings.Fields("freeze thaw cast cast load init assign step clone")).Draw(t, "event")
		dtype := rapid.SampledFrom(testkit.Floats).Draw(t, "dtype")
		device := rapid.SampledFrom(devices).Draw(t, "device")
		path := rapid.SampledFrom(files).Draw(t, "file")
		return func(m *nn.Sequential) *nn.Sequential {
			var err error
			switch w := ferry.Params(m)[0]; kind {
			case "freeze":
				nn.Freeze(m)
			case "thaw":
				nn.Unfreeze(m)
			case "cast":
				err = m.To(device, dtype)
			case "load":
				err = serialize.Load(path, m, serialize.Explain(new(serialize.Account)))
			case "init":
				nn.InitNormal(tensor.NewRNG(3), w, 0, 1)
			case "assign":
				w.Assign(tensor.Full(0.3).As(device, dtype))
			case "step":
				thawAndDescend(t, w, 1)
			case "clone":
				m, err = ferry.Clone(m)
			}
			require.NoError(t, err)
			return m
		}
	}
	restarted := func(rt *rapid.T, m *nn.Sequential) *nn.Sequential {
		file := []byte(testkit.Bytes(t, m))
		snapshot, err := checkpoint.Read(bytes.NewReader(file), int64(len(file)))
		require.NoError(rt, err)
		fresh := newStack(4, 1, 3)
		require.NoError(rt, fresh.To(tensor.CPU, ferry.Params(m)[0].DType()))
		_, err = snapshot.Restore(fresh, state.Options{File: true})
		require.NoError(rt, err)
		return fresh
	}
	testkit.Property(t, func(rt *rapid.T) {
		alone, read, stopped := newStack(1, 1, 3), newStack(1, 1, 3), newStack(1, 1, 3)
		for range rapid.IntRange(1, 8).Draw(rt, "events") {
			happen := event(rt)
			testkit.Bytes(t, read)
			alone, read, stopped = happen(alone), happen(read), happen(restarted(rt, stopped))
		}
		require.Equal(rt, testkit.Bytes(t, read), testkit.Bytes(t, alone))
		require.Equal(rt, testkit.Bytes(t, read), testkit.Bytes(t, stopped))
		require.True(rt, slices.Equal(output(read), output(alone)))
	})
}

func fileSize(tb testing.TB, path string) float64 {
	info, err := os.Stat(path)
	require.NoError(tb, err)
	return float64(info.Size())
}
