package main

import (
	"slices"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// Release b7f5575 pretrained a rowNetwork of each kind. A run that it paused goes on as it would have.

const rowPretrainingSteps = 3000

func newRowNetworks(seed uint64) map[kind]*rowNetwork {
	rng := tensor.NewRNG(seed)
	return map[kind]*rowNetwork{classifier: newRowNetwork(rng, classifier), regressor: newRowNetwork(rng, regressor)}
}

func holdsRowPretraining(p *program.Program) bool {
	networks := newRowNetworks(p.Seed)
	return slices.ContainsFunc(p.Checkpoints(), func(path string) bool {
		return serialize.Load(path, networks, serialize.Subtree("model")) == nil
	})
}

func rowPretraining(seed uint64, steps int) *train.Trainer {
	const tablesPerStep = 8
	networks := newRowNetworks(seed)
	opt := optim.NewAdam(networks, 2e-3)
	tables := data.Samples(steps*tablesPerStep, func(number int) (data.Sample, error) {
		from := newRowPrior(seed, number)
		classRows, labels := from.classes()
		numberRows, numbers := from.numbers()
		return data.Sample{classRows, labels, numberRows, numbers}, nil
	})
	run := &train.Trainer{
		Model:     networks,
		Optimizer: opt,
		Scheduler: sched.New(opt, sched.Cosine{Steps: steps}),
		Data:      data.NewLoader(tables, tablesPerStep, data.Shuffle(seed)),
		ClipNorm:  1,
		SaveEvery: 500,
	}
	run.Loss = func(b data.Batch) *tensor.Tensor {
		labelled := 32 + 8*(run.Steps()%6)
		given := func(t *tensor.Tensor) *tensor.Tensor { return t.Slice(1, 0, labelled) }
		asked := func(t *tensor.Tensor) *tensor.Tensor { return t.Slice(1, labelled, rowPriorRows) }
		c, r := networks[classifier], networks[regressor]
		classes := given(b[1]).OneHot(rowClasses).As(tensor.SameDevice, b[0].DType())
		logits := c.answer(c.read(given(b[0]), classes), asked(b[0]))
		classLoss := nn.CrossEntropy(logits.Reshape(-1, rowClasses), asked(b[1]).Reshape(-1))
		numberLoss := nn.MSE(r.answer(r.read(given(b[2]), given(b[3])), asked(b[2])), asked(b[3]))
		run.Log("classes", classLoss)
		run.Log("numbers", numberLoss)
		return classLoss.Add(numberLoss)
	}
	return run
}
