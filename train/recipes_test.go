package train_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func TestTheRecipesAreThoseOfTheManual(t *testing.T) {
	squeezed := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	tested, blocks := squeezed(testkit.Read(t, "recipes_test.go")), strings.Split(testkit.Read(t, "../docs/changing.md"), "```go\n")
	require.Greater(t, len(blocks), 6)
	for _, block := range blocks[1:] {
		recipe, _, _ := strings.Cut(block, "```")
		assert.True(t, strings.Contains(tested, squeezed(recipe)), recipe)
	}
}

func TestRecipes(t *testing.T) {
	build := func(dir string) program {
		p := scheduled(newProgram(dir), 0.01, sched.Cosine{Steps: 900})
		p.Average, p.SaveEvery = optim.NewEMA(p.model, 0.9), 100
		listen(p.Trainer)
		return p
	}
	ctx, more, servedPath := t.Context(), samples(40), filepath.Join(t.TempDir(), "served")
	updates := func(p program, param string) float64 { return p.stored(t, "optimizer.state."+param+".step").Item() }

	for name, c := range map[string]struct {
		edit  func(run *train.Trainer, model *net, rng *tensor.RNG) error
		check func(first, p program)
	}{
		"train longer": {func(run *train.Trainer, _ *net, _ *tensor.RNG) (err error) {
			run.Scheduler = sched.New(run.Optimizer, sched.Cosine{Steps: 1200})
			run.LoadOptions = []serialize.Option{serialize.Accept("scheduler")}
			err = run.Fit(ctx, 600)
			return err
		}, func(_, p program) { assert.InDelta(t, 0.005, p.Optimizer.LR(), 1e-12) }},

		"a new rate": {func(run *train.Trainer, model *net, _ *tensor.RNG) (err error) {
			run.Optimizer, run.Scheduler = optim.NewAdam(model, 0.005), nil
			run.LoadOptions = []serialize.Option{serialize.Accept("optimizer.groups.*.lr", "scheduler")}
			err = run.Fit(ctx, 600)
			return err
		}, func(_, p program) {
			assert.Equal(t, []float64{0.005, 600}, []float64{p.Optimizer.LR(), updates(p, "head.bias")})
		}},

		"a new dataset": {func(run *train.Trainer, _ *net, _ *tensor.RNG) (err error) {
			run.Data = data.NewLoader(more, 8, data.Shuffle(1))
			run.LoadOptions = []serialize.Option{serialize.Accept("data")}
			err = run.Fit(ctx, 600)
			return err
		}, func(_, p program) { assert.Equal(t, 300/3+300/5, p.Data.Epoch()) }},

		"thaw": {func(run *train.Trainer, model *net, _ *tensor.RNG) (err error) {
			nn.Freeze(model.Body)
			run.BeforeStep = func() error {
				if run.Steps() == 400 {
					nn.Unfreeze(model.Body)
				}
				return nil
			}
			err = run.Fit(ctx, 600)
			return err
		}, func(_, p program) { assert.InDelta(t, 500, updates(p, "body.0.weight"), 0) }},

		"replace a head": {func(run *train.Trainer, model *net, rng *tensor.RNG) (err error) {
			model.Head = nn.NewLinear(rng, 4, 10)
			run.Optimizer = optim.NewAdam(model, 0.01)
			run.Scheduler = sched.New(run.Optimizer, sched.Cosine{Steps: 600})
			run.LoadOptions = []serialize.Option{serialize.Accept("model.head", "scheduler")}
			err = run.Fit(ctx, 600)
			return err
		}, func(_, p program) {
			assert.Equal(t, []float64{600, 300}, []float64{updates(p, "body.0.weight"), updates(p, "head.bias")})
		}},

		"go back": {func(run *train.Trainer, _ *net, _ *tensor.RNG) (err error) {
			err = serialize.Load(run.Checkpoint(200), run)
			if err == nil {
				err = run.Fit(ctx, 250)
			}
			return err
		}, func(_, p program) {
			assert.Equal(t, 250, build(p.Dir).fit(t, 0).Steps())
			assert.FileExists(t, filepath.Join(p.Dir, "abandoned/1/step-000000300.safetensors"))
		}},

		"serve": {func(run *train.Trainer, model *net, _ *tensor.RNG) (err error) {
			err = run.Fit(ctx, 0)
			if err == nil {
				err = run.Average.CopyTo(model)
			}
			if err == nil {
				err = serialize.Save(servedPath, model)
			}
			return err
		}, func(first, _ program) {
			testkit.Near(t, first.stored(t, "average.mean.head.weight"), testkit.Stored(t, servedPath)["head.weight"], 0, "the head")
		}},

		"stages": {func(run *train.Trainer, model *net, rng *tensor.RNG) (err error) {
			err = run.Fit(ctx, 400)
			if err == nil {
				model.Head = nn.NewLinear(rng, 4, 10)
				run.Optimizer, run.Scheduler = optim.NewSGD(model, 0.1), nil
				err = run.Fit(ctx, 600)
			}
			return err
		}, func(_, p program) { assert.Equal(t, []int{10}, p.stored(t, "model.head.bias").Shape()) }},
	} {
		first := build(t.TempDir()).fit(t, 300)
		p, again := build(first.Dir), build(first.Dir)
		err := c.edit(p.Trainer, p.model, tensor.NewRNG(5))
		require.NoError(t, errors.Join(err, c.edit(again.Trainer, again.model, tensor.NewRNG(5))), name)
		c.check(first, p)
		assert.True(t, testkit.Bytes(t, p.Trainer) == testkit.Bytes(t, again.Trainer), "%s, run once more", name)
	}
}
