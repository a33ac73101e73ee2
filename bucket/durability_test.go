package bucket_test

// These tests are the same for a folder on the disk and in each kind of bucket.

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

func write(t *testing.T, location string, contents []byte) {
	require.NoError(t, store.MakeFolder(store.Dir(location)))
	require.NoError(t, store.Put(location, store.Contents(contents)))
}

func TestARunResumesPrunesAndKeepsItsBestStep(t *testing.T) {
	in(t, everywhere, func(t *testing.T, dir string) {
		start := func() *train.Trainer {
			run := runs.New(dir, 1)
			run.Validation = &train.Validation{Data: data.Tensors(tensor.Ones(2, 3)), Every: 1, MinDelta: 100}
			return run
		}
		write(t, store.Join(dir, "notes.txt"), []byte("a stray"))
		runs.Fit(t, start(), 3)
		run := runs.Fit(t, start(), 6)
		assert.Contains(t, runs.Said(run), "resuming from step 3")
		assert.NotContains(t, runs.Said(run), "warning")
		assert.Equal(t, []int{6, 4, 1}, runs.Saved(t, dir))
		assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, runs.Logged(t, dir))
		assert.Equal(t, "a stray", string(runs.Read(t, store.Join(dir, "notes.txt"))))

		best, _ := run.Validation.BestStep()
		require.NoError(t, serialize.Load(run.Checkpoint(best), run))
		assert.Equal(t, 1, run.Steps())
	})
}

func TestARunFallsBackPastDamageAndNeverStartsAgain(t *testing.T) {
	in(t, everywhere, func(t *testing.T, dir string) {
		run := runs.Fit(t, runs.New(dir, 1), 4)
		flip := func(step int) {
			contents := runs.Read(t, run.Checkpoint(step))
			contents[len(contents)-9] ^= 4
			write(t, run.Checkpoint(step), contents)
		}
		flip(2)
		flip(4)
		require.ErrorIs(t, runs.New(dir, 1).Fit(t.Context(), 5), serialize.ErrDamaged)
		flip(2)
		assert.Contains(t, runs.Said(runs.Fit(t, runs.New(dir, 1), 5)), "resuming from step 2")
		runs.RequireUnbroken(t, dir, 5)
		assert.NotEmpty(t, runs.Read(t, store.Join(dir, "step-000000004.safetensors.damaged")))
	})
}

func TestGoingBackOrSavingAgainLosesNothing(t *testing.T) {
	in(t, everywhere, func(t *testing.T, dir string) {
		run := runs.Fit(t, runs.New(dir, 1), 4)
		require.NoError(t, serialize.Load(run.Checkpoint(2), run))
		runs.Fit(t, run, 3)
		runs.RequireUnbroken(t, dir, 3)
		aside := store.Folder{Dir: store.Join(dir, "abandoned/1")}
		assert.Equal(t, runs.Unbroken(t, 4), string(runs.Read(t, aside.Checkpoint(4))))
		assert.Equal(t, []int{3, 4}, runs.Logged(t, aside.Dir))

		require.NoError(t, run.To(tensor.CPU, tensor.Float64))
		runs.Fit(t, run, 3)
		aside.Dir = store.Join(dir, "abandoned/2")
		assert.Equal(t, runs.Unbroken(t, 3), string(runs.Read(t, aside.Checkpoint(3))))
		assert.Contains(t, string(runs.Read(t, run.Checkpoint(3))), `"F64"`)
	})
}

func TestAfterSaveSeesEachCheckpointBeforeAnyIsPruned(t *testing.T) {
	in(t, everywhere, func(t *testing.T, dir string) {
		run, failure := runs.New(dir, 1), errors.New("the archive is full")
		run.Keep = 1
		var seen [][]int
		run.AfterSave = func(step int, path string) error {
			seen = append(seen, runs.Saved(t, dir))
			assert.Equal(t, runs.Unbroken(t, step), string(runs.Read(t, path)))
			if step == 5 {
				return failure
			}
			return nil
		}
		require.ErrorIs(t, run.Fit(t.Context(), 5), failure)
		assert.Equal(t, [][]int{{2}, {4, 2}, {5, 4}}, seen)
		assert.Equal(t, []int{5, 4}, runs.Saved(t, dir))
	})
}

func TestASaveThatFailsLeavesTheEarlierFile(t *testing.T) {
	in(t, everywhere, func(t *testing.T, dir string) {
		path, weight := store.Join(dir, "50% ü+.safetensors"), tensor.Param(tensor.Ones(3))
		require.ErrorIs(t, serialize.Load(path, weight), fs.ErrNotExist)
		require.NoError(t, serialize.Save(path, weight))
		require.ErrorIs(t, serialize.Load(dir, weight), store.ErrFolder)

		require.ErrorIs(t, serialize.Save(path, tensor.Param(tensor.Zeros(3).Log())), serialize.ErrNotFinite)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		other := tensor.Param(tensor.Zeros(3))
		require.ErrorIs(t, serialize.SaveContext(ended, path, other), context.Canceled)
		require.ErrorIs(t, serialize.LoadContext(ended, path, other), context.Canceled)
		assert.Zero(t, other.Sum().Item())
		require.NoError(t, serialize.LoadContext(t.Context(), path, other))
		assert.InDelta(t, 3, other.Sum().Item(), 0)
	})
}

// copyFolder copies all, as the clouds' own tools do: locks and claims too.
func copyFolder(t *testing.T, from, to string) {
	files, dir, err := store.Resolve(t.Context(), from)
	require.NoError(t, err)
	entries, err := files.List(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		source, target := store.Join(from, entry.Name()), store.Join(to, entry.Name())
		if entry.IsDir() {
			copyFolder(t, source, target)
		} else {
			write(t, target, runs.Read(t, source))
		}
	}
}

func TestARunIsCopiedToABucketAndBack(t *testing.T) {
	in(t, buckets, func(t *testing.T, dir string) {
		first, last := t.TempDir(), t.TempDir()
		runs.Fit(t, runs.New(first, 1), 2)
		// The first machine's clock was years ahead.
		const future = "events.out.tfevents.4000000000.000000000.ferry"
		write(t, store.Join(first, future), []byte("earlier events"))
		copyFolder(t, first, dir)
		runs.Fit(t, runs.New(dir, 1), 4)
		copyFolder(t, dir, last)

		entries, err := store.Disk{}.List(last)
		require.NoError(t, err)
		events := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
			return path.Ext(entry.Name()) != ".ferry" || len(runs.Read(t, store.Join(last, entry.Name()))) == 0
		})
		require.Len(t, events, 1)
		assert.Greater(t, events[0].Name(), future)
		runs.RequireUnbroken(t, runs.Fit(t, runs.New(last, 1), 6).Dir, 6)
	})
}

func TestOfTwoLiveWritersTheEarlierStops(t *testing.T) {
	in(t, buckets, func(t *testing.T, dir string) {
		old := runs.Fit(t, runs.New(dir, 1), 2)
		old.Keep = 1
		old.AfterStep = func(*tensor.Tensor) error {
			if old.Steps() == 3 {
				runs.Fit(t, runs.New(dir, 1), 5)
				return old.To(tensor.CPU, tensor.Float64) // so that what it would write differs
			}
			return nil
		}
		err := old.Fit(t.Context(), 100)
		require.ErrorIs(t, err, train.ErrLocked)
		assert.Contains(t, err.Error(), "has taken over")
		assert.Equal(t, []int{5, 4}, runs.Saved(t, dir))
		assert.Equal(t, runs.Unbroken(t, 4), string(runs.Read(t, old.Checkpoint(4))))
		runs.RequireUnbroken(t, dir, 5)
	})
}
