package train_test

// These tests are of a program that is changed between two runs.

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

type net struct {
	Body *nn.Sequential
	Head *nn.Linear
}

func (n *net) Forward(x *T) *T { return n.Head.Forward(n.Body.Forward(x)) }

func newHead(classes int) *nn.Linear { return nn.NewLinear(tensor.NewRNG(7), 4, classes) }

func samples(n int) data.Dataset {
	rng := tensor.NewRNG(2)
	return data.Tensors(rng.Normal(n, 3), rng.Integers(2, n))
}

// A program is a run whose parts a test changes before it starts.
type program struct {
	*train.Trainer
	model *net
}

func newProgram(dir string, opts ...serialize.Option) program {
	rng := tensor.NewRNG(1)
	body := nn.NewSequential(nn.NewLinear(rng, 3, 4), nn.NewBatchNorm1d(4), nn.ReLU{}, nn.NewDropout(rng, 0.2))
	model := &net{Body: body, Head: nn.NewLinear(rng, 4, 2)}
	return program{model: model, Trainer: &train.Trainer{
		Model: model, Optimizer: optim.NewAdam(model, 0.01), Data: data.NewLoader(samples(12), 4, data.Shuffle(1)),
		Loss: func(b data.Batch) *T { return nn.CrossEntropy(model.Forward(b[0]), b[1]) },
		Dir:  dir, LoadOptions: opts,
	}}
}

func (p program) fit(t *testing.T, until int) program {
	t.Helper()
	require.NoError(t, p.Fit(t.Context(), until))
	return p
}

// at has BeforeStep call do once the run has made so many steps.
func (p program) at(step int, do func()) program {
	earlier := p.BeforeStep
	p.BeforeStep = func() error {
		if p.Steps() == step {
			do()
		}
		if earlier == nil {
			return nil
		}
		return earlier()
	}
	return p
}

func (p program) replaceHead(classes int) {
	p.model.Head = newHead(classes)
	p.Optimizer = optim.NewAdam(p.model, 0.01)
}

// trunk is the values of the body's first weight.
func (p program) trunk() []float32 {
	return tensor.Values[float32](p.model.Body.Layers[0].(*nn.Linear).Weight)
}

// trainsTrunk resumes, and makes one step.
func (p program) trainsTrunk(t *testing.T) bool {
	before := p.fit(t, 0).trunk()
	return !assert.ObjectsAreEqual(before, p.fit(t, p.Steps()+1).trunk())
}

func (p program) stored(t *testing.T, name string) *T {
	found := testkit.Stored(t, testkit.Saved(t, p.Trainer))[name]
	require.NotNil(t, found, name)
	return found
}

func names(notes []serialize.Note) (all []string) {
	for _, note := range notes {
		all = append(all, note.Name)
	}
	return all
}

func TestAFreezeThatIsTakenOutOrPutInWins(t *testing.T) {
	for _, frozenFirst := range []bool{true, false} {
		build := func(dir string, frozen bool) program {
			p := newProgram(dir)
			if frozen {
				nn.Freeze(p.model.Body)
			}
			return p
		}
		dir := build(t.TempDir(), frozenFirst).fit(t, 3).Dir
		second := build(dir, !frozenFirst)
		assert.Equal(t, frozenFirst, second.trainsTrunk(t))
		assert.Contains(t, names(second.Resumed().Overridden), "model.body.0.weight")

		third := build(dir, !frozenFirst)
		assert.Equal(t, frozenFirst, third.trainsTrunk(t))
		assert.Empty(t, third.Resumed().Overridden, "the change is the declaration by now")
	}
}

func TestAThawByAHookOutlivesAResume(t *testing.T) {
	build := func(dir string) program {
		p := newProgram(dir)
		nn.Freeze(p.model.Body)
		return p.at(3, func() { nn.Unfreeze(p.model.Body) })
	}
	dir := build(t.TempDir()).fit(t, 5).Dir
	resumed := build(dir).fit(t, 8)
	testkit.Same(t, build("").fit(t, 8).Trainer, resumed.Trainer)
	assert.Contains(t, resumed.Resumed().String(), "trainable, as the run left it")
}

func TestAModeFollowsTheSameRule(t *testing.T) {
	mean := func(p program) []float32 { return tensor.Values[float32](p.stored(t, "model.body.1.running_mean")) }
	dir := newProgram(t.TempDir()).fit(t, 3).Dir
	evaluated := newProgram(dir)
	nn.Eval(evaluated.model.Body)
	before := mean(evaluated.fit(t, 0))
	assert.Equal(t, before, mean(evaluated.fit(t, 5)))
	assert.NotEqual(t, before, mean(newProgram(dir).fit(t, 6)))

	byHook := func(dir string) program {
		p := newProgram(dir)
		return p.at(2, func() { nn.Eval(p.model.Body) })
	}
	dir = byHook(t.TempDir()).fit(t, 3).Dir
	testkit.Same(t, byHook("").fit(t, 6).Trainer, byHook(dir).fit(t, 6).Trainer)
}

func TestWeightsLeaveAPartFrozenAndInEvaluationMode(t *testing.T) {
	trained := newProgram(t.TempDir()).fit(t, 3)
	for name, fill := range map[string]func(*net) error{
		"Load":    func(m *net) error { return serialize.Load(testkit.Saved(t, trained.model), m) },
		"Subtree": func(m *net) error { return serialize.Load(trained.Checkpoint(3), m, serialize.Subtree("model")) },
		"Copy":    func(m *net) error { return ferry.Copy(m, trained.model) },
	} {
		p := newProgram("")
		nn.Freeze(p.model.Body)
		nn.Eval(p.model.Body)
		require.NoError(t, fill(p.model), name)
		assert.Equal(t, trained.trunk(), p.trunk(), name)
		body := testkit.Bytes(t, p.model.Body)
		assert.Equal(t, body, testkit.Bytes(t, p.fit(t, 2).model.Body), name)
	}
}

func scheduled(p program, rate float64, schedule sched.Schedule) program {
	p.Optimizer = optim.NewAdam(p.model, rate)
	if schedule != nil {
		p.Scheduler = sched.New(p.Optimizer, schedule)
	}
	return p
}

func TestTheRateIsTheProgramsOnceItsScheduleIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		rate float64
		opts []serialize.Option
	}{
		"Skip and KeepConfig": {0.005, []serialize.Option{serialize.Skip("scheduler"), serialize.KeepConfig()}},
		"Accept":              {0.005, []serialize.Option{serialize.Accept("scheduler", "optimizer.groups.*.lr")}},
		"the same base rate":  {0.01, []serialize.Option{serialize.Skip("scheduler")}},
	} {
		first := scheduled(newProgram(t.TempDir()), 0.01, sched.Cosine{Steps: 4}).fit(t, 4)
		require.Zero(t, first.Optimizer.LR())
		for _, until := range []int{6, 8} {
			p := scheduled(newProgram(first.Dir, c.opts...), c.rate, nil).fit(t, until)
			assert.InDelta(t, c.rate, p.Optimizer.LR(), 0, name)
		}
	}
}

func TestTheMomentumIsTheProgramsOnceItsCycleIsGone(t *testing.T) {
	build := func(dir string) (program, *T) {
		run, w := descending(func(w *T, _ int) *T { return w.Sum() })
		run.Optimizer, run.Dir = optim.NewSGD(w, 1, optim.Momentum(0.5)), dir
		return program{Trainer: run}, w
	}
	first, _ := build(t.TempDir())
	first.Scheduler = sched.New(first.Optimizer, sched.OneCycle{Steps: 9, MinMomentum: 0.8, MaxMomentum: 0.9})
	velocity := first.fit(t, 3).stored(t, "optimizer.state.value.momentum_buffer").Mean().Item()

	second, w := build(first.Dir)
	second.LoadOptions = []serialize.Option{serialize.Accept("scheduler")}
	second.fit(t, 0)
	before := w.Mean().Item()
	second.fit(t, 4)
	assert.InDelta(t, 0.5*velocity+1, before-w.Mean().Item(), 1e-5)
}

func TestANewScheduleGoesByTheRunsSteps(t *testing.T) {
	first := scheduled(newProgram(t.TempDir()), 0.01, sched.Cosine{Steps: 4}).fit(t, 4)
	longer := scheduled(newProgram(first.Dir), 0.01, sched.Cosine{Steps: 12})
	require.ErrorContains(t, longer.Fit(t.Context(), 6), `serialize.Accept("scheduler.schedule")`)
	longer.LoadOptions = []serialize.Option{serialize.Accept("scheduler")}
	assert.InDelta(t, 0.005, longer.fit(t, 6).Optimizer.LR(), 1e-12)

	first = newProgram(t.TempDir()).fit(t, 4)
	added := scheduled(newProgram(first.Dir, serialize.Accept("scheduler")), 0.01, sched.Cosine{Steps: 4})
	assert.InDelta(t, 0.005, added.fit(t, 6).Optimizer.LR(), 1e-12, "one that the run lacked starts at its step 0")
	assert.Contains(t, names(added.Resumed().Fresh), "scheduler.step")
}

func TestAcceptLetsInWhatItNamesAndNothingElse(t *testing.T) {
	first := newProgram(t.TempDir()).fit(t, 3)
	build := func() program {
		return scheduled(newProgram(first.Dir, serialize.Accept("optimizer.groups.*.lr")), 0.5, nil)
	}
	other := build()
	other.model.Body.Layers[3] = nn.NewDropout(tensor.NewRNG(1), 0.5)
	other.Data = data.NewLoader(samples(12), 6, data.Shuffle(1))
	mismatch, refused := errors.AsType[*serialize.Mismatch](other.Fit(t.Context(), 4))
	require.True(t, refused)
	assert.Contains(t, mismatch.Error(), "data.batch_size")
	assert.NotContains(t, mismatch.Error(), ".lr")

	p := build().fit(t, 0)
	assert.InDelta(t, 0.5, p.Optimizer.LR(), 0)
	assert.Equal(t, []serialize.Note{{Name: "optimizer.groups.0.lr", Detail: "0.5; the file has 0.01"}}, p.Resumed().Overridden)
	assert.Subset(t, names(p.Resumed().Restored), []string{"data", "model", "optimizer", "step"})
	const moment = "optimizer.state.head.weight.exp_avg"
	testkit.Near(t, first.stored(t, moment), p.stored(t, moment), 0, moment)
}

func TestAnotherActivationIsAWarning(t *testing.T) {
	dir := newProgram(t.TempDir()).fit(t, 3).Dir
	p, logs := newProgram(dir), testkit.Logs(t)
	p.model.Body.Layers[2] = nn.Tanh{}
	assert.Equal(t, []string{"model.body.2"}, names(p.fit(t, 4).Resumed().Warnings))
	assert.Regexp(t, "WARN.*ReLU.*Tanh", logs.String())
}

func TestANewHeadStartsAfreshOnceWithAllThatCameFromIt(t *testing.T) {
	for name, option := range map[string]serialize.Option{
		"Accept": serialize.Accept("model.head"),
		"Skip":   serialize.Skip("model.head"),
	} {
		build := func(dir string, classes int, opts ...serialize.Option) program {
			p := newProgram(dir, opts...)
			p.replaceHead(classes)
			p.Average = optim.NewEMA(p.model, 0.9)
			p.Validation = &train.Validation{Data: samples(4), Every: 2}
			return p
		}
		first := build(t.TempDir(), 2).fit(t, 4)
		require.ErrorContains(t, build(first.Dir, 5).Fit(t.Context(), 6), "model.head.weight", name)

		p := build(first.Dir, 5, option).fit(t, 0)
		assert.Equal(t, first.trunk(), p.trunk(), name)
		testkit.Same(t, newHead(5), p.model.Head)
		testkit.Near(t, newHead(5).Weight, p.stored(t, "average.mean.head.weight"), 0, name)
		best, _ := p.Validation.BestStep()
		assert.Zero(t, best, name)

		p.fit(t, 5)
		assert.InDelta(t, 1, p.stored(t, "optimizer.state.head.weight.step").Item(), 0, name)
		assert.InDelta(t, 5, p.stored(t, "optimizer.state.body.0.weight.step").Item(), 0, name)
		testkit.Near(t, p.model.Head.Weight, p.stored(t, "average.mean.head.weight"), 0, name)

		// The option stays in the program, and the head keeps what it has learnt.
		resumed := build(first.Dir, 5, option).fit(t, 8)
		p.Dir = ""
		testkit.Same(t, p.fit(t, 8).Trainer, resumed.Trainer)
	}
}

func TestAnotherOptimizerStartsAfreshOnce(t *testing.T) {
	for _, option := range []serialize.Option{serialize.Accept("optimizer"), serialize.Skip("optimizer")} {
		first := newProgram(t.TempDir()).fit(t, 3)
		build := func() program {
			p := newProgram(first.Dir, option)
			p.Optimizer = optim.NewSGD(p.model, 0.1, optim.Momentum(0.9))
			return p
		}
		p := build().fit(t, 5)
		assert.Contains(t, names(p.Resumed().Fresh), "optimizer")
		resumed := build().fit(t, 7)

		first.Dir, first.Optimizer = "", optim.NewSGD(first.model, 0.1, optim.Momentum(0.9))
		testkit.Same(t, first.fit(t, 7).model, resumed.model)
	}
}

func TestALoaderKeepsItsPlaceOnlyInTheSameOrder(t *testing.T) {
	numbered := func(n, batchSize int, opts ...data.Option) *data.Loader {
		return data.NewLoader(data.Tensors(tensor.Arange(n)), batchSize, opts...)
	}
	firstOf := func(l *data.Loader) []int {
		batch, err := l.Next()
		require.NoError(t, err)
		return tensor.Values[int](batch[0])
	}
	for name, c := range map[string]struct {
		loader *data.Loader
		next   []int
	}{
		"another batch size": {numbered(12, 3), []int{8, 9, 10}},
		"a shorter dataset":  {numbered(6, 4), []int{0, 1, 2, 3}},
		"a longer dataset":   {numbered(20, 4), []int{0, 1, 2, 3}},
		"another order":      {numbered(12, 4, data.Shuffle(1)), firstOf(numbered(12, 4, data.Shuffle(1)))},
	} {
		first, _ := descending(func(w *T, _ int) *T { return w.Sum() })
		first.Data, first.Dir = numbered(12, 4), t.TempDir()
		fit(t, first, 2)

		second, _ := descending(func(w *T, _ int) *T { return w.Sum() })
		second.Data, second.Dir = c.loader, first.Dir
		require.ErrorContains(t, second.Fit(t.Context(), 0), "serialize.Accept", name)
		second.LoadOptions = []serialize.Option{serialize.Accept("data")}
		assert.Equal(t, c.next, firstOf(fit(t, second, 0).Data), name)
	}
}

func TestTheBestOfAnotherMetricIsForgotten(t *testing.T) {
	for name, change := range map[string]func(*train.Validation){
		"Maximize":   func(v *train.Validation) { v.Maximize = true },
		"other data": func(v *train.Validation) { v.Data = data.Tensors(tensor.Of([]float32{100})) },
	} {
		first := fit(t, overshooting(t, t.TempDir()), 100)
		require.True(t, first.Validation.Stopped())
		second := overshooting(t, first.Dir)
		second.LoadOptions = []serialize.Option{serialize.Accept("validation")}
		change(second.Validation)
		step, _ := fit(t, second, 16).Validation.BestStep()
		assert.Equal(t, 16, step, name)
		assert.Contains(t, names(second.Resumed().Fresh), "validation.best_metric", name)
	}
}

func TestAnotherLossScaleStartsFromItsFirstValue(t *testing.T) {
	build := func(dir string, scale int) program {
		p := newProgram(dir, serialize.Accept("loss_scale", "scaler"))
		p.LossScale = scale
		return p
	}
	dir := build(t.TempDir(), 0).fit(t, 1).Dir
	assert.InDelta(t, 1024, build(dir, 1024).fit(t, 2).stored(t, "scaler.scale").Item(), 0)
	assert.InDelta(t, 8, build(dir, 8).fit(t, 3).stored(t, "scaler.scale").Item(), 0)
	testkit.Near(t, newProgram("").fit(t, 4).model.Head.Weight, build(dir, 0).fit(t, 4).model.Head.Weight, 1e-6, "the head")
}

func TestAnAverageThatIsAddedStartsFromTheRestoredWeights(t *testing.T) {
	first := newProgram(t.TempDir()).fit(t, 3)
	p := newProgram(first.Dir, serialize.Accept("average"))
	p.Average = optim.NewEMA(p.model, 0.9)
	testkit.Near(t, first.model.Head.Weight, p.fit(t, 0).stored(t, "average.mean.head.weight"), 0, "the average")
}

func TestConfigThatAHookChangedIsTheRuns(t *testing.T) {
	build := func(dir string) program {
		p := scheduled(newProgram(dir), 0.01, sched.Cosine{Steps: 20})
		return p.at(2, func() {
			p.ClipNorm, p.Accumulate = 0.1, 2
			p.Scheduler = sched.New(p.Optimizer, sched.Exponential{Gamma: 0.5})
			p.Data = data.NewLoader(samples(12), 3, data.Shuffle(2))
		})
	}
	dir := build(t.TempDir()).fit(t, 4).Dir
	testkit.Same(t, build("").fit(t, 7).Trainer, build(dir).fit(t, 7).Trainer)
}

func TestAnEditedConstantIsNotLostInSilence(t *testing.T) {
	build := func(dir string, weight float32, opts ...serialize.Option) (program, *T) {
		p, weights := newProgram(dir, opts...), tensor.Of([]float32{1, weight})
		p.State = weights
		return p, weights
	}
	first, _ := build(t.TempDir(), 2)
	first.fit(t, 2)

	p, weights := build(first.Dir, 5)
	assert.Equal(t, []string{"state"}, names(p.fit(t, 3).Resumed().Warnings))
	assert.InDelta(t, 2, weights.Max().Item(), 0)

	p, weights = build(first.Dir, 5, serialize.Accept("state"))
	assert.Equal(t, []string{"state"}, names(p.fit(t, 4).Resumed().Overridden))
	assert.InDelta(t, 5, weights.Max().Item(), 0)
}

func TestTheAccountIsShort(t *testing.T) {
	first := scheduled(newProgram(t.TempDir()), 0.01, sched.Cosine{Steps: 4}).fit(t, 3)
	p := scheduled(newProgram(first.Dir, serialize.Accept("scheduler", "*.lr")), math.Sqrt(0.25), nil)
	nn.Freeze(p.model.Body)
	said := listen(p.Trainer)
	p.fit(t, 0)
	assert.Regexp(t, `^resuming from step 3 .*
restored: data, model, optimizer, step
overridden by the program: model.body.0.bias, .* and 1 more \(frozen; the file has it trainable\); .*lr.*scheduler.*
started afresh: optimizer.rates .*
$`, said.String())
}
