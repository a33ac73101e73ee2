package synth

import (
	"context"
	"io"
	"math"
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// An Eigendistortion finds the changes to an image that a model notices most and least (Berardino, Ballé, Laparra and
// Simoncelli, 2017). They are the extreme eigenvectors of the Fisher matrix JᵀJ, where J is the model's Jacobian at
// the image. Its fields may change between calls of Synthesize.
type Eigendistortion struct {
	// Tolerance, unless it is zero, ends the synthesis once all the Residuals are below it.
	Tolerance float64
	// Dir, SaveEvery, AfterSave, LoadOptions and Progress are those of a train.Trainer.
	Dir         string
	SaveEvery   int
	AfterSave   func(step int, path string) error
	LoadOptions []serialize.Option `ferry:"-"`
	Progress    io.Writer          `ferry:"-"`

	// The trainer is the whole state, so its checkpoints and a Save of the synthesis are the same file.
	trainer train.Trainer `ferry:"inline"`
	fisher  *fisher       `ferry:"ref"`
}

// A fisher is the trainer's State. The program supplies the model and the image again, and a file has their marks.
type fisher struct {
	kind     string         `ferry:"config"`
	network  nn.Module      `ferry:"derived"`
	original *tensor.Tensor `ferry:"derived,wide"`

	target, model mark

	k    int    `ferry:"config"`
	seed uint64 `ferry:"state"`
	// precision is the dtype in which the search's products were computed.
	precision string `ferry:"host,state"`
	search    lobpcg
}

// A placement is the trainer's Model: a tensor with no meaning but its device and dtype, which are the synthesis's.
type placement struct {
	witness *tensor.Tensor `ferry:"derived"`
}

// NewEigendistortion looks for the k largest and the k smallest eigenvalues, where the image is. It puts the model in
// evaluation mode, and never changes its parameters. The model must have second derivatives, as all of ferry's
// operations do. It takes the option Seed.
func NewEigendistortion(model nn.Module, image *tensor.Tensor, k int, opts ...Option) *Eigendistortion {
	const op = "NewEigendistortion"
	o := configure(op, opts, "Seed")
	checkModel(op, model)
	checkImage(op, image)
	if k < 1 || k > image.Len()/2 {
		fault.Fail(op, fault.ErrArgument, "k is %d, and must be from 1 to half of the image's %d values", k, image.Len())
	}
	nn.Eval(model)
	image = image.Detach()
	modelMark, _ := markOfModel(model, image)
	f := &fisher{
		kind:     "eigendistortion",
		network:  model,
		original: wide(image).As(tensor.SameDevice, tensor.SameDType),
		target:   markOf("target", image, image.DType()),
		model:    modelMark,
		k:        k,
		seed:     o.seed,
		search:   newLOBPCG(image.Len(), k, tensor.NewRNG(o.seed)),
	}
	e := &Eigendistortion{fisher: f}
	e.trainer = train.Trainer{Model: &placement{witness: image.NewFull(0, 1)}, State: f}
	return e
}

// To implements [ferry.Mover]. It takes the model along. The vectors that are being refined stay on the host in
// float64, so no cast rounds them.
func (e *Eigendistortion) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(e, device, dtype)
}

// placed copies t to the synthesis's device and dtype.
func (e *Eigendistortion) placed(t *tensor.Tensor) *tensor.Tensor {
	witness := e.trainer.Model.(*placement).witness
	return t.As(witness.Device(), witness.DType())
}

// Steps is the number of steps so far.
func (e *Eigendistortion) Steps() int { return e.trainer.Steps() }

// Resumed returns the account of the latest resume from Dir, or nil.
func (e *Eigendistortion) Resumed() *serialize.Account { return e.trainer.Resumed() }

// Eigenvalues returns the k largest and then the k smallest, all in descending order. Each step brings them nearer
// from within the spectrum: the largest are lower bounds, and the smallest upper ones. Before the first step they are
// zero.
func (e *Eigendistortion) Eigenvalues() []float64 {
	values := atEnds(e.fisher.search.values, e.fisher.k)
	for i := range values {
		values[i] = max(values[i], 0) // only rounding makes one negative
	}
	return values
}

// Distortions returns the eigenvector of each of the Eigenvalues. They have the image's shape and a norm of one, and
// are orthogonal. Their signs are arbitrary.
func (e *Eigendistortion) Distortions() []*tensor.Tensor {
	var distortions []*tensor.Tensor
	for _, vector := range atEnds(e.fisher.search.vectors(), e.fisher.k) {
		distortions = append(distortions, e.placed(vector).Reshape(e.fisher.original.Shape()...))
	}
	return distortions
}

// Residuals returns ‖JᵀJv - λv‖ for each of the Eigenvalues, as a share of the largest. A true eigenvalue lies
// within that share of each. Before the first step they are infinite.
func (e *Eigendistortion) Residuals() []float64 {
	residuals := atEnds(e.fisher.search.residuals, e.fisher.k)
	for i, residual := range residuals {
		switch {
		case e.fisher.precision == "":
			residuals[i] = math.Inf(1)
		case residual > 0:
			residuals[i] /= e.fisher.search.values[0]
		}
	}
	return residuals
}

// Converged reports whether the Residuals have met the Tolerance.
func (e *Eigendistortion) Converged() bool { return slices.Max(e.Residuals()) < e.Tolerance }

// Synthesize goes on until untilStep steps have been made in all, or until it has Converged. It resumes, saves and is
// interrupted as train.Trainer.Fit is. The loss that it shows is the largest of the Residuals.
func (e *Eigendistortion) Synthesize(ctx context.Context, untilStep int) error {
	t := &e.trainer
	t.Dir, t.SaveEvery, t.LoadOptions, t.Progress = e.Dir, e.SaveEvery, e.LoadOptions, e.Progress
	t.AfterSave = e.AfterSave
	return fit(ctx, t, untilStep, e.update, func() {}, e.Converged)
}

func (e *Eigendistortion) update(data.Batch) (*tensor.Tensor, error) {
	f := e.fisher
	scope := tensor.NewScope()
	defer scope.Release()
	image := e.placed(f.original)
	multiply := fisherProduct(scope, f.network, image)

	// Products from before a cast would hold the result to the old precision.
	stale := f.precision != image.DType().String()
	search, err := f.search.step(multiply, stale, tensor.NewRNG(f.seed+1+uint64(e.Steps())))
	if err != nil {
		return nil, err
	}
	f.search, f.precision = search, image.DType().String()
	return tensor.Full(slices.Max(e.Residuals())), nil
}

// fisherProduct returns the function that multiplies a vector by JᵀJ.
//
// It is tensor.JVP and then a gradient, but all the vectors share one forward pass. Jᵀu is linear in u, so the
// gradient of v·Jᵀu with respect to u is Jv. Each product then takes two backward passes.
func fisherProduct(scope *tensor.Scope, model nn.Module, image *tensor.Tensor) linearMap {
	x := tensor.Param(image)
	y := model.Forward(scope.Attach(x))
	u := tensor.Param(y.NewFull(1, y.Shape()...))
	transposed := tensor.Gradients(y.Mul(u).Sum(), x)[0]

	pullBack := func(output, weights, input *tensor.Tensor) *tensor.Tensor {
		input.SetGrad(nil)
		output.Mul(weights.As(output.Device(), output.DType())).Sum().Backward(input)
		if input.Grad() == nil {
			fault.Fail("Eigendistortion", fault.ErrArgument, "no gradient leads from the model's response to the image")
		}
		return input.Grad()
	}
	// The elements of a long unit vector are so small that float16 would lose their products.
	gain := math.Sqrt(float64(image.Len()))
	return func(v *tensor.Tensor) *tensor.Tensor {
		jv := pullBack(transposed, scope.Attach(v).MulScalar(gain).Reshape(image.Shape()...), u)
		product := scope.Attach(pullBack(y, scope.Attach(jv), x))
		return product.As(tensor.CPU, tensor.Float64).Reshape(1, -1).DivScalar(gain)
	}
}
