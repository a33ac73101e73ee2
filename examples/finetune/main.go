// Finetune teaches a pretrained ResNet-18 the classes of a folder of images: first a new head on the frozen body, and
// then all of it. Interrupt it and run it again, and it carries on.
//
//	go run ./examples/finetune -weights resnet18-f37072fd.pth -images photos
package main

import (
	"errors"
	"fmt"
	"maps"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func main() {
	const about = "Fine-tunes ResNet-18 on a folder of images: the head first, and then all of it."
	program.Main("finetune", about, (&job{width: fullWidth, pretrainingSteps: 150}).run)
}

type job struct {
	// These two have no flag.
	width, pretrainingSteps int

	weights, images string
	batch           int
	rate            float64
	stages          stages
}

// stages goes in the run's State, so that a resume with other flags is refused.
type stages struct {
	HeadSteps int `ferry:"config"`
	Size      int `ferry:"config"`
	Input     *program.Input
}

func (j *job) parse(p *program.Program, args []string) error {
	p.Trains(200)
	p.StringVar(&j.weights, "weights", "",
		"torchvision's resnet18, as a .pth or .safetensors `file` (default: it trains some)")
	p.StringVar(&j.images, "images", "",
		"`folder` with one for each class, or with train and val (default: embedded images)")
	p.IntVar(&j.stages.HeadSteps, "head-steps", 0, "`steps` that train only the head (default: half of -steps)")
	p.IntVar(&j.stages.Size, "size", 224, "`pixels` on each side that the images of -images are brought to")
	p.IntVar(&j.batch, "batch", 32, "`images` in each step")
	p.Float64Var(&j.rate, "rate", 3e-3, "the head's learning rate; the body's is a tenth of it")
	maps.Copy(p.Blames, map[string]string{
		"state.head_steps": "-head-steps or -steps",
		"state.size":       "-size",
		"data.batch_size":  "-batch",
		"optimizer.groups": "-rate",
		"model.":           "-weights or -images",
		"validation.every": "-steps",
	})
	if err := p.Parse(args); err != nil {
		return err
	}
	if !p.Changed("head-steps") {
		j.stages.HeadSteps = p.Steps / 2
	}
	switch {
	case j.images != "" && j.weights == "":
		return program.Misuse("-images needs -weights, such as torchvision's resnet18-f37072fd.pth")
	case j.stages.HeadSteps < 0 || j.stages.HeadSteps > p.Steps:
		return program.Misuse("-head-steps is %d, and must lie within the %d of -steps", j.stages.HeadSteps, p.Steps)
	case j.stages.Size < 1 || j.batch < 2 || !(j.rate > 0):
		return program.Misuse("-size and -rate must be positive, and -batch at least 2")
	}
	return nil
}

func (j *job) run(p *program.Program, args []string) error {
	if err := j.parse(p, args); err != nil {
		return err
	}
	t, err := j.readInputs(p)
	if err != nil {
		return err
	}
	model, err := j.loadBody(p, len(t.classes))
	if err != nil {
		return err
	}
	j.stages.Input = p.Input([]string{"images", "weights"}, t.files, model.Conv1.Weight)
	p.Printf("%d images of %s, and %d held out; checkpoints in %s\n",
		t.training.Len(), program.Some(t.classes), t.heldOut.Len(), p.Dir)
	run := j.newTrainer(p, model, t)
	if err := p.Fit(run); err != nil || run.Steps() < p.Steps {
		return err
	}
	return report(p, model, t, j.batch)
}

// readInputs falls back on the embedded images, and on weights of its own.
func (j *job) readInputs(p *program.Program) (t *task, err error) {
	if j.images != "" {
		return readTask(p, j.images, j.stages.Size)
	}
	if j.weights == "" {
		j.weights, err = pretrain(p, j.width, j.pretrainingSteps)
		if err != nil {
			return nil, err
		}
	}
	const few = 500
	return embeddedTask(finetuningClasses, few)
}

// loadBody returns a model with a new head, whose body is frozen. Nothing is drawn for the body, since the file
// replaces it first.
func (j *job) loadBody(p *program.Program, classes int) (*resNet, error) {
	model := newResNet(tensor.NewRNG(p.Seed), j.width, classes)
	nn.Freeze(model)
	nn.Unfreeze(model.FC)
	nn.Eval(model) // a frozen body keeps its batch statistics too
	err := serialize.Load(j.weights, model,
		serialize.Rename("module", ""), serialize.Skip("fc"), serialize.Explain(new(serialize.Account)))
	if mismatch, ok := errors.AsType[*serialize.Mismatch](err); ok {
		first := mismatch.Problems[0]
		return nil, fmt.Errorf("%s is not the state_dict of a ResNet-18: of %d problems, the first is %q: %s\n"+
			"if it is a training run's checkpoint, `ferry convert --weights-only` takes the model out of it",
			j.weights, len(mismatch.Problems), first.Name, first.Detail)
	}
	return model, err
}

func (j *job) newTrainer(p *program.Program, model *resNet, t *task) *train.Trainer {
	opt := optim.NewAdamW(model, j.rate/10, optim.Group(model.FC, optim.LR(j.rate)))
	// A batch of one image would have no statistics.
	loader := data.NewLoader(t.training, min(j.batch, t.training.Len()),
		data.Shuffle(p.Seed), data.Augment(p.Seed, mirrored), data.DropLast())
	run := &train.Trainer{
		Model:     model,
		Optimizer: opt,
		Scheduler: sched.New(opt, sched.Cosine{Steps: p.Steps}),
		Data:      loader,
		Loss:      func(b data.Batch) *tensor.Tensor { return nn.CrossEntropy(model.Forward(b[0]), b[1]) },
		Validation: &train.Validation{
			Data: t.heldOut, BatchSize: j.batch, Every: max(1, p.Steps/4), Monitor: "accuracy", Maximize: true,
			Metrics: func(b data.Batch) map[string]*tensor.Tensor { return measure(model, b) },
		},
		State:     &j.stages,
		SaveEvery: 50,
		Keep:      1,
		OmitBase:  true, // until the body thaws, a checkpoint has little more than the head
	}
	run.BeforeStep = func() error {
		if run.Steps() == j.stages.HeadSteps {
			nn.Unfreeze(model)
			nn.Train(model)
		}
		return nil
	}
	return run
}

func measure(model *resNet, b data.Batch) map[string]*tensor.Tensor {
	scores := model.Forward(b[0])
	isRight := scores.ArgMax(1).Equal(b[1]).As(tensor.SameDevice, tensor.Float32)
	return map[string]*tensor.Tensor{"loss": nn.CrossEntropy(scores, b[1]), "accuracy": isRight.Mean()}
}
