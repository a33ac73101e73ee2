package main

import (
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// report saves the model for torchvision, and says how it does on the images that were held out.
func report(p *program.Program, model *resNet, t *task, batch int) error {
	nn.Eval(model)
	path := p.Path("finetuned.pth")
	if err := serialize.SaveTorch(path, model); err != nil {
		return err
	}
	p.Printf("the weights are in %s, and their classes are:\n", path)

	right, seen := make([]int, len(t.classes)), make([]int, len(t.classes))
	loader := data.NewLoader(t.heldOut, batch)
	for range loader.Batches() {
		b, err := loader.Next()
		if err != nil {
			return err
		}
		guesses := classify(p, model, b[0])
		for i, label := range tensor.Values[int](b[1]) {
			seen[label]++
			if guesses[i] == label {
				right[label]++
			}
		}
	}
	total := 0
	for label, class := range t.classes {
		p.Printf("%4d  %-24q %d of %d right\n", label, class, right[label], seen[label])
		total += right[label]
	}
	p.Printf("accuracy %.4f\n", float64(total)/float64(t.heldOut.Len()))
	return nil
}

func classify(p *program.Program, model *resNet, images *tensor.Tensor) []int {
	scope := tensor.NewScope(tensor.NoGrad())
	defer scope.Release()
	return tensor.Values[int](model.Forward(scope.Attach(images).As(p.Device, p.DType)).ArgMax(1))
}
