package dist_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// The test binary is also the program of the ranks, with the arguments: rank DIR STEPS JOB...
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "rank" {
		os.Exit(m.Run())
	}
	w, err := dist.Join()
	steps, _ := strconv.Atoi(os.Args[3])
	for _, job := range os.Args[4:] {
		if err == nil {
			err = work(w, job, os.Args[2], steps)
		}
		// The world is still of use after these.
		if strings.HasPrefix(job, "bad") {
			fmt.Printf("%s on rank %d: %q\n", job, w.Rank(), err)
			err = nil
		}
	}
	if err != nil {
		fmt.Printf("rank %d: %v\n", w.Rank(), err)
	}
	if cmp.Or(w.Close(), err) != nil {
		os.Exit(1)
	}
}

// build has 23 samples, so that batches of 11 end in one that leaves some ranks without any.
func build(w *dist.World, job, dir string) *train.Trainer {
	rng := tensor.NewRNG(1)
	images, labels, weights := rng.Normal(23, 1, 5, 5), rng.Integers(3, 23), rng.Uniform(3)
	model := nn.NewSequential(
		nn.NewConv2d(rng, 1, 3, 3, nn.NoBias()), nn.NewBatchNorm2d(3), nn.Tanh{}, nn.NewDropout(rng, 0.2), nn.Flatten{},
		nn.NewLinear(rng, 27, 30), nn.Tanh{}, nn.NewLinear(rng, 30, 3+map[string]int{"bad model": w.Rank()}[job]),
	)
	jitter := data.Augment(2, func(rng *tensor.RNG, s data.Sample) data.Sample {
		return data.Sample{s[0].Add(rng.Normal(1, 5, 5).MulScalar(0.1)), s[1]}
	})
	opt := optim.NewAdam(model, 0.01)
	run := &train.Trainer{
		Model: model, Optimizer: opt, Scheduler: sched.New(opt, sched.Cosine{Steps: 100}), State: weights, World: w,
		Data:       data.NewLoader(data.Tensors(images, labels), 11, data.Shuffle(1), jitter, data.Workers(1)),
		Validation: &train.Validation{Data: data.Tensors(images, labels), BatchSize: 11, Every: 10},
		Dir:        dir + "/" + job, SaveEvery: 25, Keep: -1, ClipNorm: 1,
	}
	if w.Rank() > 0 {
		run.Dir = "/dev/null/out of reach"
	}
	loss := func(b data.Batch) *tensor.Tensor {
		noisy := b[0].Add(rng.Normal(b[0].Shape()...).As(b[0].Device(), b[0].DType()).MulScalar(0.1))
		run.Log("input", noisy.Mean())
		return nn.CrossEntropy(model.Forward(noisy), b[1], nn.ClassWeights(weights))
	}
	switch run.Loss = loss; job {
	case "accumulate":
		run.Accumulate, run.LossScale, run.LossScaleEvery, run.Validation.Patience, run.Validation.MinDelta = 2, 1024, 7, 2, 1
	case "lbfgs":
		run.Optimizer, run.Scheduler, run.ClipNorm, run.Accumulate = optim.NewLBFGS(model, 0.01, optim.MaxIterations(1), optim.History(1)), nil, 0, 2
		run.Validation.Patience, run.Validation.MinDelta, run.Validation.Every = 1, 1e9, 2
	case "new head":
		// Clipping must follow the norm of the new head's gradient over all ranks.
		run.ClipNorm = 0.05
		run.AfterStep = func(*tensor.Tensor) error {
			if run.Steps() != 40 {
				return nil
			}
			head := nn.NewLinear(rng, 30, 3)
			model.Layers[len(model.Layers)-1] = head
			run.Optimizer = optim.NewAdam(model, 0.02)
			run.Scheduler = sched.New(run.Optimizer, sched.Cosine{Steps: 100})
			return ferry.To(head, w.Device(), tensor.Float64)
		}
	case "update":
		run.Validation, run.Loss, run.Update = nil, nil, func(b data.Batch) (*tensor.Tensor, error) {
			l := loss(b)
			l.Backward()
			return l, opt.Step()
		}
	}
	return run
}

func work(w *dist.World, job, dir string, steps int) error {
	run, dtype := build(w, job, dir), tensor.Float64
	if job == "bad dtype" && w.Rank() == 1 {
		dtype = tensor.Float32
	}
	if err := run.To(w.Device(), dtype); err != nil {
		return err
	}
	loss := run.Loss
	run.BeforeStep = func() error {
		switch {
		case run.Steps() == 30:
			fmt.Printf("rank %d of %d is process %d on %s\n", w.Rank(), w.Size(), os.Getpid(), w.Device())
		case run.Steps() != 3 || w.Rank() != 1:
		case job == "bad hook":
			return errors.New("the disk is on fire")
		case job == "bad loss":
			run.Loss = func(b data.Batch) *tensor.Tensor { return loss(data.Batch{b[0].Flatten(1), b[1]}) }
		case job == "bad order":
			return w.Barrier()
		case job == "panic":
			defer w.Close()
			fmt.Println(*(*int)(nil))
		}
		return nil
	}
	switch job {
	case "by hand":
		return byHand(w, run, dir, steps)
	case "sums":
		return sums(w)
	case "introduce":
		fmt.Printf("rank %d of %d\n", w.Rank(), w.Size())
		return w.Barrier()
	case "slow to stop":
		run.SaveEvery = 0
		err := run.Fit(context.Background(), steps)
		time.Sleep(3 * time.Second) // far longer than Open MPI waits between SIGTERM and SIGKILL
		return err
	}
	return run.Fit(context.Background(), steps)
}

func byHand(w *dist.World, run *train.Trainer, dir string, steps int) error {
	model, noise := run.Model.(nn.Module), tensor.NewRNG(5)
	unused := tensor.Param(tensor.Ones(2).As(w.Device(), tensor.Float64))
	all := []any{model, unused}
	opt := optim.NewSGD(all, 0.05, optim.Momentum(0.5))
	for range steps {
		share, err := run.Data.NextShare(w.Rank(), w.Size())
		if err != nil {
			return err
		}
		scope := tensor.NewScope()
		w.Bind(scope, share, noise)
		x := scope.Attach(share.Batch[0]).Add(noise.Uniform(share.Batch[0].Shape()...)).As(w.Device(), tensor.Float64)
		model.Forward(x).Square().Mean().Backward()
		if w.Rank() == w.Size()-1 { // a parameter that one rank alone reaches
			unused.Sum().MulScalar(0.01 * float64(w.Size())).Backward()
		}
		if err := cmp.Or(w.AverageGradients(all), opt.Step()); err != nil {
			return err
		}
		scope.Release()
	}
	if w.Rank() > 0 {
		return nil
	}
	return serialize.Save(dir+"/by hand.safetensors", all)
}

func sums(w *dist.World) error {
	n, own := float64(w.Size()), float64(w.Rank()+1)
	const overOneBucket = 2_100_003
	counts := []*tensor.Tensor{
		tensor.Arange(overOneBucket), tensor.Arange(6).Reshape(2, 3).T(), tensor.Arange(3), tensor.Arange(0),
	}
	var tensors []*tensor.Tensor
	for i, dtype := range []tensor.DType{tensor.Float64, tensor.BFloat16, tensor.Int64, tensor.Float32} {
		tensors = append(tensors, counts[i].As(w.Device(), dtype).MulScalar(own))
	}
	if err := w.Sum(tensors...); err != nil {
		return err
	}
	for i, t := range tensors {
		if !slices.Equal(tensor.Values[int](t), tensor.Values[int](counts[i].MulScalar(n*(n+1)/2))) {
			return fmt.Errorf("sum %d is wrong", i)
		}
	}
	return nil
}
