package train

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// A Trainer is a run. It needs a Model, and either an Optimizer and a Loss, or an Update.
type Trainer struct {
	_ delegate
	// Model is anything that ferry can walk. Batches go to its device and dtype. Fit
	// leaves its layers in the mode they are in.
	Model     any
	Optimizer optim.Optimizer
	// Scheduler steps after each update. One with an Observe method gets the metric that Validation monitors.
	Scheduler sched.Scheduler
	// Data gives Loss or Update its batches. Without it, they get nil.
	Data *data.Loader
	// Loss returns one value. The tensors that it computes from the batch are released
	// after the step, unless it calls their Keep.
	Loss func(data.Batch) *tensor.Tensor
	// Update takes the place of Loss and Optimizer. It calls Backward and Step itself, on
	// optimizers that are in State, and returns the loss to be shown, or nil.
	Update func(data.Batch) (*tensor.Tensor, error)
	// State is moved and saved with the run. Tensors that Loss captures belong here.
	State any
	// Average is updated after each step.
	Average    *optim.Average
	Validation *Validation
	// World spreads the run over the ranks of an MPI job. Each takes its share of every batch, so Loss must be a mean
	// over samples. Only rank 0 uses Dir and Progress, and each Fit starts by giving the others its state.
	World *dist.World `ferry:"-"`

	// Accumulate is the number of batches in each step, which then makes the update of one batch of them all. Their
	// losses are weighted by their samples, and those of nn.CrossEntropy by the labels that are not ignored.
	Accumulate int `ferry:"config"`
	// Weight is for any other Loss that is not a mean over samples. It returns what the mean over a batch is divided by,
	// such as the sum of a mask, from the batch as it was loaded. It weighs accumulated batches, ranks and validation.
	Weight func(data.Batch) float64
	// ClipNorm bounds the joint norm of each update's gradients, and ClipValue then each element. Zero means no bound.
	ClipNorm, ClipValue float64 `ferry:"config"`
	// LossScale, such as 65536, turns on dynamic loss scaling for float16 and is the first scale. A step
	// whose gradients overflow has no effect and halves it; LossScaleEvery (2000) good ones in a row double it.
	// A step whose forward pass overflows is skipped, running statistics included, and ten in a row are an error.
	LossScale, LossScaleEvery int `ferry:"config"`

	// BeforeStep runs before each step. AfterStep runs after it and its validation, and before it is
	// saved, with a loss that is released afterwards. An error from either ends Fit without a save.
	// Either may move the run, replace its parts or load a checkpoint. Gradients that they leave join no update.
	BeforeStep func() error
	AfterStep  func(loss *tensor.Tensor) error

	// AfterSave runs once a checkpoint is durable, and before any older one is removed. It runs in the background,
	// one call at a time, while training goes on, so it must not use the run. Fit waits for it. An error ends Fit.
	AfterSave func(step int, path string) error

	// Dir is where checkpoints go, as step-000001000.safetensors and so on, and where
	// Fit resumes from. It also gets the metrics. Without it nothing is saved.
	// In a program that imports package bucket it may be a URL, such as s3://runs/first.
	Dir string `ferry:"-"`
	// SaveEvery steps and each SaveInterval, a checkpoint is written in the background. With
	// neither, Fit saves when it ends or is stopped, and when validation finds a new best.
	SaveEvery    int
	SaveInterval time.Duration
	// Keep is how many of the newest checkpoints stay, beside the best. Zero means 3, and a negative number all.
	Keep int
	// OmitBase leaves out of the checkpoints the parameters that were frozen when the run began and have not changed
	// since. The program must give them their values before Fit, at each start: a resume refuses any others by name.
	OmitBase bool
	// LogEvery is the number of steps between lines of metrics. Zero means 10, and a negative number none but validation's.
	LogEvery int
	// LoadOptions apply on resuming: serialize.Accept("scheduler"), say, to lengthen a schedule.
	LoadOptions []serialize.Option `ferry:"-"`
	// Progress gets a bar if it is a terminal, and plain lines if not. It also gets warnings, which otherwise go
	// to log/slog.
	Progress io.Writer `ferry:"-"`
	// IgnoreSignals leaves Ctrl-C and SIGTERM to the program.
	IgnoreSignals bool

	at          position `ferry:"inline"`
	scaler      scaler
	declaration state.Declaration `ferry:"-"`
	// store holds Dir, and is read through the method folder. Nil means the disk.
	store store.Store `ferry:"-"`
	// lifetime is read through the method own.
	lifetime *lifetime `ferry:"-"`
}

// A position is how far a run has come. A load clears all of it but the step.
type position struct {
	step int `ferry:"state"`
	// failed is a fault that was found too late to take its step back.
	failed error `ferry:"-"`
	// unvalidated is set while this step's validation is owed. One that fails is made again by the next Fit.
	unvalidated bool `ferry:"-"`
	// logged has the values of Log, if the step in hand gets a line.
	logged logged `ferry:"-"`
	// loaded describes the checkpoint that the run has resumed from, until it makes a step or a save.
	loaded *loaded `ferry:"-"`
	// placeholders names the tensors that are known not to be finite. It is nil until they have been looked for.
	placeholders map[string]bool `ferry:"-"`
}

// A lifetime is what a trainer keeps from one Fit to the next, through any load. A clone has its own.
type lifetime struct {
	owner   *Trainer
	logbook logbook
	resumed *serialize.Account
	// remotes has the store of each Dir that has been a URL.
	remotes map[string]store.Remote
	// warned has the warnings that have been given.
	warned map[string]bool
	// speaking guards screen and each write to Progress, since a bucket warns in the background.
	speaking sync.Mutex
	// screen stands in for Progress while that has a bar.
	screen io.Writer
	// firstTrainable has the parameters that were trainable at the first step.
	firstTrainable map[*memory.Tensor]bool
}

func (t *Trainer) own() *lifetime {
	if t.lifetime == nil || t.lifetime.owner != t {
		t.lifetime = &lifetime{owner: t, remotes: map[string]store.Remote{}, warned: map[string]bool{}}
	}
	return t.lifetime
}

// Restored implements state.Restorer.
func (p *position) Restored() { *p = position{step: p.step} }

var (
	// ErrInterrupted is wrapped by Fit's error after Ctrl-C or SIGTERM. It wraps context.Canceled.
	ErrInterrupted error = interruption{}
	// ErrNotFinite is wrapped by Fit's error for a loss, a gradient or a parameter that is infinite or NaN.
	ErrNotFinite = fault.ErrNotFinite
	// ErrLocked is wrapped by Fit's error if another run is using Dir, or in a bucket has taken it over.
	ErrLocked = store.ErrLocked
)

type interruption struct{}

func (interruption) Error() string { return "interrupted" }
func (interruption) Unwrap() error { return context.Canceled }

// To implements [ferry.Mover].
func (t *Trainer) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(t, device, dtype)
}

// Steps is the number of steps that the run has made.
func (t *Trainer) Steps() int { return t.at.step }

// Resumed returns the account of the latest resume from Dir. It is nil if there has been none, and on other ranks than 0.
func (t *Trainer) Resumed() *serialize.Account { return t.own().resumed }
