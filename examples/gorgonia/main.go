// Gorgonia is a plain Gorgonia loop that has gained a schedule and exact resume. The lines that differ say "ferry".
package main

import (
	"errors"
	"io/fs"

	G "gorgonia.org/gorgonia"

	"github.com/ferry/ferry/examples/internal/fashion"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/interop"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

const batch, pixels, hidden = 100, fashion.Side * fashion.Side, 32

func main() {
	program.Main("gorgonia", "Trains a Gorgonia graph with ferry's Adam, and resumes when it is run again.", run)
}

func run(p *program.Program, args []string) error {
	p.Trains(500)
	if err := p.Parse(args); err != nil {
		return err
	}
	training, _, err := fashion.Read("")
	if err != nil {
		return err
	}
	images := training.Images.Reshape(-1, batch, pixels)
	labels := training.Labels.Reshape(-1, batch, 1).Equal(tensor.Arange(fashion.Classes)).As(tensor.CPU, tensor.Float32)

	g := G.NewGraph()
	matrix := func(name string, rows, columns int) *G.Node {
		return G.NewMatrix(g, G.Float32, G.WithShape(rows, columns), G.WithName(name))
	}
	x := matrix("x", batch, pixels)
	y := matrix("y", batch, fashion.Classes)
	w1 := matrix("w1", pixels, hidden)
	w2 := matrix("w2", hidden, fashion.Classes)
	rng := tensor.NewRNG(p.Seed)
	initial1 := rng.Normal(pixels, hidden).MulScalar(0.05)
	initial2 := rng.Normal(hidden, fashion.Classes).MulScalar(0.2)
	if err := errors.Join(let(w1, initial1), let(w2, initial2)); err != nil {
		return err
	}
	features := G.Must(G.Tanh(G.Must(G.Mul(x, w1))))
	scores := G.Must(G.Sigmoid(G.Must(G.Mul(features, w2))))
	cost := G.Must(G.Mean(G.Must(G.Square(G.Must(G.Sub(scores, y))))))
	if _, err := G.Grad(cost, w1, w2); err != nil {
		return err
	}
	machine := G.NewTapeMachine(g, G.BindDualValues(w1, w2))
	defer machine.Close()

	// ferry: in place of G.NewAdamSolver, and then the state of an earlier run if there is one.
	adam := func(params any) optim.Optimizer { return optim.NewAdam(params, 3e-3) }
	solver, err := interop.NewSolver(G.Nodes{w1, w2}, adam)
	if err != nil {
		return err
	}
	solver.Scheduler = sched.New(solver.Optimizer, sched.Cosine{Steps: p.Steps})
	path := p.Path("solver.safetensors")
	if err := errors.Join(solver.To(p.Device, p.DType), program.Output(path)); err != nil {
		return err
	}
	if err := serialize.Load(path, solver); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p.Explain(err, 0)
	}

	evaluate := func(step int) error {
		machine.Reset()
		i := step % images.Size(0)
		return errors.Join(let(x, images.Select(0, i)), let(y, labels.Select(0, i)), machine.RunAll())
	}
	for step := solver.Steps(); step < p.Until; step++ { // ferry: the first step
		if err := evaluate(step); err != nil {
			return err
		}
		if err := solver.Step(G.NodesToValueGrads(G.Nodes{w1, w2})); err != nil {
			return err
		}
		if done := step + 1; done%100 == 0 || done == p.Until {
			p.Printf("step %d/%d  cost %.4f\n", done, p.Steps, cost.Value())
			if err := serialize.Save(path, solver); err != nil { // ferry
				return err
			}
		}
	}
	if err := p.Explain(evaluate(0), solver.Steps()); err != nil {
		return err
	}
	p.Printf("cost %.4f\n", cost.Value())
	return nil
}

func let(n *G.Node, t *tensor.Tensor) error {
	value, err := interop.ToGorgonia(t)
	if err != nil {
		return err
	}
	return G.Let(n, value)
}
