// Package runs has a small run for the tests of stores, and reads what that leaves in a folder.
package runs

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/format/metrics"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// New has shuffled batches, dropout and momentum. It logs each step, saves every second, and keeps two checkpoints.
func New(dir string, seed uint64) *train.Trainer {
	rng := tensor.NewRNG(seed)
	model := nn.NewSequential(nn.NewDropout(rng, 0.3), nn.NewLinear(rng, 3, 2, nn.NoBias()))
	return &train.Trainer{
		Model:     model,
		Optimizer: optim.NewSGD(model, 0.05, optim.Momentum(0.9)),
		Data:      data.NewLoader(data.Tensors(tensor.NewRNG(1).Normal(10, 3)), 4, data.Shuffle(1)),
		Loss:      func(b data.Batch) *tensor.Tensor { return model.Forward(b[0]).AddScalar(1).Square().Mean() },
		Dir:       dir,
		SaveEvery: 2,
		Keep:      2,
		LogEvery:  1,
		Progress:  &strings.Builder{},
	}
}

// Said is what a run from New has written to its Progress.
func Said(run *train.Trainer) string { return run.Progress.(*strings.Builder).String() }

// Fit requires a run to reach a step.
func Fit(tb testing.TB, run *train.Trainer, untilStep int) *train.Trainer {
	tb.Helper()
	require.NoError(tb, run.Fit(tb.Context(), untilStep))
	return run
}

// Unbroken is the checkpoint of a run of seed 1 that was never stopped.
func Unbroken(tb testing.TB, step int) string {
	tb.Helper()
	var file strings.Builder
	require.NoError(tb, serialize.SaveTo(&file, Fit(tb, New("", 1), step)))
	return file.String()
}

// Read returns the file at a path or a URL.
func Read(tb testing.TB, location string) []byte {
	tb.Helper()
	f, err := store.Open(location)
	require.NoError(tb, err)
	defer f.Close()
	contents, err := io.ReadAll(f)
	require.NoError(tb, err)
	return contents
}

// Logged lists the steps in a folder's metrics.
func Logged(tb testing.TB, dir string) (steps []int) {
	tb.Helper()
	lines := bytes.NewReader(Read(tb, store.Join(dir, metrics.FileName)))
	require.NoError(tb, metrics.Scan(lines, func(r metrics.Record) { steps = append(steps, r.Step) }))
	return steps
}

// Saved lists the steps that have a checkpoint in a folder, the newest first.
func Saved(tb testing.TB, dir string) []int {
	tb.Helper()
	files, path, err := store.Resolve(tb.Context(), dir)
	require.NoError(tb, err)
	steps, err := store.Folder{Store: files, Dir: path}.Steps()
	require.NoError(tb, err)
	return steps
}

// RequireUnbroken requires a folder to end on the checkpoint of an unbroken run, and to have each step's metrics once.
func RequireUnbroken(tb testing.TB, dir string, step int) {
	tb.Helper()
	require.Equal(tb, step, Saved(tb, dir)[0])
	last := Read(tb, store.Folder{Dir: dir}.Checkpoint(step))
	require.True(tb, Unbroken(tb, step) == string(last), "the checkpoint is not that of the unbroken run")
	var each []int
	for i := range step {
		each = append(each, i+1)
	}
	require.Equal(tb, each, Logged(tb, dir))
}
