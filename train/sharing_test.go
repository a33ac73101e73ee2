package train_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/train"
)

func TestASliceThatLossCapturesIsFilledInPlace(t *testing.T) {
	type tally struct {
		Seen int `ferry:"state"`
	}
	type counts struct {
		Short, Long []float64      `ferry:"state"`
		ByName      map[string]int `ferry:"state"`
	}
	build := func(dir string) (program, func() []float64) {
		p, tallies := newProgram(dir), make([]tally, 2)
		short, long, byName := make([]float64, 2), make([]float64, 100), map[string]int{}
		p.State = []any{tallies, &counts{short, long, byName}}
		onStep(p.Trainer, 1, func() {
			tallies[1].Seen++
			short[1]++
			long[99]++
			byName["steps"]++
		})
		return p, func() []float64 {
			return []float64{float64(tallies[1].Seen), short[1], long[99], float64(byName["steps"])}
		}
	}
	first, _ := build(t.TempDir())
	second, captured := build(first.fit(t, 1).Dir)
	second.fit(t, 2)
	assert.Equal(t, []float64{2, 2, 2, 2}, captured())

	bare := func(dir string) (program, []float64) {
		p, losses := newProgram(dir), make([]float64, 3)
		p.State = losses
		onStep(p.Trainer, 1, func() { losses[p.Steps()] = 1 })
		return p, losses
	}
	first, _ = bare(t.TempDir())
	second, losses := bare(first.fit(t, 1).Dir)
	second.fit(t, 2)
	assert.Equal(t, []float64{1, 1, 0}, losses)
}

// This is for the race detector.
func TestTrainersShareAFrozenBackbone(t *testing.T) {
	backbone := newProgram("").fit(t, 2).model.Body
	nn.Freeze(backbone)
	nn.Eval(backbone)
	build := func(dir string) program {
		p := newProgram(dir)
		p.model.Body = backbone
		p.Optimizer, p.ClipNorm, p.SaveEvery = optim.NewAdam(p.model, 0.01), 1, 5
		p.Average = optim.NewEMA(p.model, 0.9)
		p.Validation = &train.Validation{Data: samples(4), Every: 7}
		p.Data = data.NewLoader(samples(12), 4)
		return p.at(0, func() {})
	}
	want, programs := build("").fit(t, 30), []program{build(t.TempDir()), build(t.TempDir())}
	var group sync.WaitGroup
	for _, p := range programs {
		group.Go(func() { assert.NoError(t, p.Fit(t.Context(), 30)) })
	}
	group.Wait()
	for _, p := range programs {
		testkit.Same(t, want.Trainer, p.Trainer)
	}
}
