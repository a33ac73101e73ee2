package main

// No weights ship with the program. So without arguments it makes its own, on one half of Fashion-MNIST's classes, and
// then fine-tunes those on a few images of the other half.

import (
	"context"
	"slices"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/fashion"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

var (
	fashionClasses = []string{
		"T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot",
	}
	pretrainingClasses = []string{"T-shirt", "pullover", "dress", "sneaker", "bag"}
	finetuningClasses  = []string{"trouser", "coat", "sandal", "shirt", "ankle boot"}
)

// embeddedTask has at most so many training images.
func embeddedTask(classes []string, most int) (*task, error) {
	training, test, err := fashion.Read("")
	if err != nil {
		return nil, err
	}
	return &task{classes: classes, training: subset(training, classes, most), heldOut: subset(test, classes, most)}, nil
}

func subset(set fashion.Set, classes []string, most int) data.Dataset {
	var rows, labels []int
	for row, class := range tensor.Values[int](set.Labels) {
		if label := slices.Index(classes, fashionClasses[class]); label >= 0 && len(rows) < most {
			rows, labels = append(rows, row), append(labels, label)
		}
	}
	return data.Tensors(normalized(set.Images.IndexSelect(0, tensor.Of(rows))), tensor.Of(labels))
}

// pretrain returns the path of a file like torchvision's. It is a run of its own, which a restart finds finished.
func pretrain(p *program.Program, width, steps int) (path string, err error) {
	const most = 2500
	t, err := embeddedTask(pretrainingClasses, most)
	if err != nil {
		return "", err
	}
	p.Printf("there is no -weights, so it first trains some on %q\n", t.classes)
	model := newResNet(tensor.NewRNG(p.Seed), width, len(t.classes))
	opt := optim.NewAdamW(model, 1e-3)
	run := &train.Trainer{
		Model:     model,
		Optimizer: opt,
		Scheduler: sched.New(opt, sched.Cosine{Steps: steps}),
		Data:      data.NewLoader(t.training, 32, data.Shuffle(p.Seed), data.DropLast()),
		Loss:      func(b data.Batch) *tensor.Tensor { return nn.CrossEntropy(model.Forward(b[0]), b[1]) },
		Dir:       p.Path("pretraining"),
		Keep:      1,
		Progress:  p.Out,
	}
	if err := run.To(p.Device, tensor.Float32); err != nil {
		return "", err
	}
	if err := run.Fit(context.Background(), steps); err != nil {
		return "", p.Explain(err, run.Steps())
	}
	path = p.Path("pretrained.pth")
	return path, serialize.SaveTorch(path, model)
}
