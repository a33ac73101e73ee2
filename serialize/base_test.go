package serialize_test

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// A probe is a head on a frozen body. A golden file depends on it, so it never changes.
type probe struct {
	Body, Head *nn.Linear
	Turned     *T
}

func newProbe(base uint64) *probe {
	m := &probe{Body: nn.NewLinear(tensor.NewRNG(base), 3, 3), Head: nn.NewLinear(tensor.NewRNG(9), 3, 1)}
	m.Turned = m.Body.Weight.T()
	nn.Freeze(m.Body)
	return m
}

func (m *probe) Forward(x *T) *T { return m.Head.Forward(m.Body.Forward(x).Tanh().MatMul(m.Turned)) }

func probeRun(t *testing.T, m *probe, dir string, dtype tensor.DType) *train.Trainer {
	rng := tensor.NewRNG(1)
	run := &train.Trainer{
		Model:     m,
		Optimizer: optim.NewAdam(m, 0.01),
		Data:      data.NewLoader(data.Tensors(rng.Normal(6, 3), rng.Normal(6, 1)), 2, data.Shuffle(2)),
		Loss:      func(b data.Batch) *T { return nn.MSE(m.Forward(b[0]), b[1]) },
		Dir:       dir,
		SaveEvery: 2,
		OmitBase:  true,
	}
	require.NoError(t, run.To(tensor.CPU, dtype))
	return run
}

func savedWithoutBase(t *testing.T, root any) string {
	path := t.TempDir() + "/small.safetensors"
	require.NoError(t, serialize.Save(path, root, serialize.OmitBase()))
	return path
}

func problemNames(t *testing.T, err error) (names []string) {
	mismatch, ok := errors.AsType[*serialize.Mismatch](err)
	require.True(t, ok, "%v", err)
	for _, p := range mismatch.Problems {
		names = append(names, p.Name)
	}
	return names
}

func TestAnotherBaseIsRefusedByName(t *testing.T) {
	saved := newProbe(1)
	saved.Head.Bias.Assign(tensor.Full(7))
	path := savedWithoutBase(t, saved)
	assert.Equal(t, []string{"head.bias", "head.weight"}, slices.Sorted(maps.Keys(testkit.Stored(t, path))))

	same := newProbe(1)
	nn.Unfreeze(same)
	require.NoError(t, ferry.To(same, ferrytest.Device(t), tensor.SameDType))
	require.NoError(t, serialize.Load(path, same))
	testkit.Same(t, saved, same)

	edited := newProbe(1)
	edited.Body.Bias.Slice(0, 2, 3).Assign(tensor.Full(0.5))
	before := testkit.Bytes(t, edited)
	for _, opts := range [][]serialize.Option{nil, {serialize.AllowMissing(), serialize.KeepConfig()}} {
		err := serialize.Load(path, edited, opts...)
		assert.Equal(t, []string{"body.bias"}, problemNames(t, err))
		require.ErrorContains(t, err, "load the same base first")
		assert.Equal(t, before, testkit.Bytes(t, edited))
	}
	require.NoError(t, serialize.Load(path, edited, serialize.Accept("body")))
	assert.InDelta(t, 7, edited.Head.Bias.Item(), 0)
}

func TestABaseIsNeverTakenToBeInTheFile(t *testing.T) {
	path := savedWithoutBase(t, newProbe(1))
	var all map[string]*T
	assert.Equal(t, []string{"bias", "weight"}, problemNames(t, serialize.Load(path, &all, serialize.Subtree("body"))))
	require.NoError(t, serialize.Load(path, &all, serialize.Subtree("head")))

	type viewed struct{ Weight, Row *T }
	w := frozenIn(t, tensor.Param(tensor.Ones(2, 2)), tensor.Float32)
	withView := savedWithoutBase(t, viewed{w, w.Detach().Select(0, 1)})
	require.NoError(t, serialize.Load(withView, viewed{w, w.Detach().Select(0, 1)}))
	assert.Equal(t, []string{"row"}, problemNames(t, serialize.Load(withView, viewed{w, tensor.Zeros(2)})))

	renamed := struct{ Trunk *nn.Linear }{newProbe(2).Body}
	err := serialize.Load(path, &renamed, serialize.Rename("body", "trunk"), serialize.Skip("head", "turned"))
	assert.Equal(t, []string{"trunk.weight", "trunk.bias"}, problemNames(t, err))
}

func TestARunWithoutItsBaseResumesInAnyDType(t *testing.T) {
	for _, from := range []tensor.DType{tensor.Float64, tensor.Float32, tensor.BFloat16} {
		for _, to := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			dir := t.TempDir()
			require.NoError(t, probeRun(t, newProbe(1), dir, from).Fit(t.Context(), 2))
			other := probeRun(t, newProbe(2), dir, to).Fit(t.Context(), 4)
			assert.Equal(t, []string{"model.body.weight", "model.body.bias"}, problemNames(t, other))

			run := probeRun(t, newProbe(1), dir, to)
			require.NoError(t, run.Fit(t.Context(), 4), "%s to %s", from, to)
			assert.NotNil(t, run.Resumed())
			assert.NotContains(t, testkit.Stored(t, run.Checkpoint(4)), "model.body.weight")
		}
	}
}

func TestWhatARunHasChangedIsNoLongerItsBase(t *testing.T) {
	for name, change := range map[string]func(m *probe, step int) error{
		"trained for a while": func(m *probe, step int) error {
			if step == 2 {
				nn.Unfreeze(m.Body)
			} else {
				nn.Freeze(m.Body)
			}
			return nil
		},
		"assigned": func(m *probe, step int) error {
			if step == 2 {
				m.Body.Weight.Assign(tensor.Full(0.1))
			}
			return nil
		},
		"rounded and widened": func(m *probe, step int) error {
			if step != 2 {
				return nil
			}
			return errors.Join(ferry.To(m, tensor.CPU, tensor.BFloat16), ferry.To(m, tensor.CPU, tensor.Float32))
		},
	} {
		fit := func(dir string, until int) *train.Trainer {
			m := newProbe(1)
			run := probeRun(t, m, dir, tensor.Float32)
			run.Keep = -1
			run.BeforeStep = func() error { return change(m, run.Steps()) }
			require.NoError(t, run.Fit(t.Context(), until), name)
			return run
		}
		unbroken, dir := fit(t.TempDir(), 6), t.TempDir()
		assert.NotContains(t, testkit.Stored(t, unbroken.Checkpoint(2)), "model.body.weight", name)
		assert.Contains(t, testkit.Stored(t, unbroken.Checkpoint(6)), "model.body.weight", name)
		for until := 1; until <= 6; until++ {
			fit(dir, until)
		}
		assert.Equal(t, testkit.Read(t, unbroken.Checkpoint(6)), testkit.Read(t, fit(dir, 6).Checkpoint(6)), name)
	}
}

func TestOnlyWhatTheProgramBuildsUnderANameIsItsBase(t *testing.T) {
	type pair struct{ A, B, Head *nn.Linear }
	for name, change := range map[string]func(m *pair) error{
		"swapped": func(m *pair) error {
			m.A.Weight, m.B.Weight = m.B.Weight, m.A.Weight
			return nil
		},
		"replaced by a clone": func(m *pair) (err error) {
			m.A, err = ferry.Clone(m.B)
			return err
		},
		"written, and then frozen in another run": func(m *pair) error {
			m.A.Weight.Assign(tensor.Full(0.1))
			loss := func(data.Batch) *T { return m.Head.Weight.Sum() }
			return (&train.Trainer{Model: m, Optimizer: optim.NewSGD(m, 0.1), Loss: loss}).Fit(t.Context(), 1)
		},
	} {
		dir := t.TempDir()
		fit := func() *pair {
			rng := tensor.NewRNG(1)
			m := &pair{nn.NewLinear(rng, 2, 2), nn.NewLinear(rng, 2, 2), nn.NewLinear(rng, 2, 2)}
			nn.Freeze([]any{m.A, m.B})
			run := &train.Trainer{Model: m, Optimizer: optim.NewSGD(m.Head, 0.1), Dir: dir, OmitBase: true}
			run.Loss = func(data.Batch) *T { return m.Head.Weight.Sum() }
			run.BeforeStep = func() error { return change(m) }
			require.NoError(t, run.Fit(t.Context(), 1), name)
			assert.NotContains(t, testkit.Stored(t, run.Checkpoint(1)), "model.b.bias", name)
			return m
		}
		testkit.Same(t, fit(), fit())
	}
}

func TestTheAverageOfABaseIsLeftOutWithIt(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		fit := func(dir string, until int) (*train.Trainer, *probe) {
			m := newProbe(1)
			run := probeRun(t, m, dir, dtype)
			run.Average = optim.NewEMA(m, 0.7)
			run.BeforeStep = func() error {
				if run.Steps() == 4 {
					nn.Unfreeze(m.Body.Bias)
				}
				return nil
			}
			require.NoError(t, run.Fit(t.Context(), until))
			return run, m
		}
		unbroken, m := fit(t.TempDir(), 6)
		assert.NotContains(t, testkit.Stored(t, unbroken.Checkpoint(4)), "average.mean.body.bias")
		assert.Contains(t, testkit.Stored(t, unbroken.Checkpoint(6)), "average.mean.body.bias")

		dir := t.TempDir()
		fit(dir, 3)
		resumed, _ := fit(dir, 6)
		testkit.Same(t, unbroken, resumed)

		// This average begins as that of other weights, as when the base is loaded last.
		late := probeRun(t, newProbe(2), "", dtype)
		late.Average = optim.NewEMA(late.Model, 0.7)
		require.NoError(t, ferry.Copy(late.Model, newProbe(1)))
		require.NoError(t, serialize.Load(unbroken.Checkpoint(6), late))
		assert.Equal(t, testkit.Read(t, unbroken.Checkpoint(6)), testkit.Read(t, savedWithoutBase(t, late)))

		require.NoError(t, unbroken.Average.CopyTo(m))
		stored := testkit.Stored(t, savedWithoutBase(t, unbroken))
		assert.NotContains(t, stored, "model.body.weight")
		assert.NotContains(t, stored, "average.mean.body.weight")
	}
}

func TestALoopOfYourOwnKeepsWhatItHasTrained(t *testing.T) {
	m := newProbe(1)
	opt := optim.NewSGD(m, 0.1)
	m.Forward(tensor.Ones(1, 3)).Sum().Backward()
	require.NoError(t, opt.Step())
	nn.Freeze(m)
	stored := testkit.Stored(t, savedWithoutBase(t, opt))
	assert.Contains(t, stored, "model.head.weight")
	assert.NotContains(t, stored, "model.body.weight")
}

func TestABaseIsReadOnlyForTheFirstSave(t *testing.T) {
	model := frozenIn(t, newStack(1, 2, 64), tensor.BFloat16)
	require.NoError(t, model.To(ferrytest.Device(t), tensor.SameDType))
	output(model)
	// Reading a device takes a copy on the host.
	assert.Positive(t, allocatedBy(func() { savedWithoutBase(t, model) }))
	assert.Zero(t, allocatedBy(func() { savedWithoutBase(t, model) }))

	before := testkit.Read(t, savedWithoutBase(t, model))
	ferry.Params(model)[1].Assign(tensor.Ones().As(tensor.CPU, tensor.BFloat16))
	assert.NotEqual(t, before, testkit.Read(t, savedWithoutBase(t, model)))
}

var writeBaseless = flag.Bool("golden-base", false, "write the golden checkpoint of format version 3")

func TestVersion3Opens(t *testing.T) {
	const path = "testdata/baseless-version-3.safetensors"
	want := probeRun(t, newProbe(1), "", tensor.Float32)
	require.NoError(t, want.Fit(t.Context(), 3))
	if *writeBaseless {
		require.NoError(t, serialize.Save(path, want, serialize.OmitBase()))
	}
	require.Contains(t, testkit.Read(t, path), `"ferry.version":"3"`)
	got := probeRun(t, newProbe(1), "", tensor.Float32)
	require.NoError(t, serialize.Load(path, got))
	require.Equal(t, 3, got.Steps())
	testkit.Near(t, want.Model.(*probe).Head.Weight, got.Model.(*probe).Head.Weight, 1e-6, "the head")
	require.Error(t, serialize.Load(path, probeRun(t, newProbe(2), "", tensor.Float32)))
}
