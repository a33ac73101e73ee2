package remote_test

// These tests take a trainer through trouble at each of its requests in turn.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/store/remote"
	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// links has the link for each query of a URL.
var (
	links     sync.Map
	linkCount atomic.Int64
)

func init() {
	store.OpenRemote = func(ctx context.Context, u store.URL) (store.Remote, error) {
		l, _ := links.Load(u.Query)
		return remote.New(ctx, l.(link), u, time.Second), nil
	}
}

// via is the URL of the run's folder by a network, which may be nil.
func (m *memory) via(network func(request) error) string {
	query := fmt.Sprint("secret=", linkCount.Add(1))
	links.Store(query, link{m, network})
	return dir + "?" + query
}

// A countdown picks the nth of the requests that it is asked about.
type countdown struct{ left atomic.Int64 }

func nth(n int) *countdown {
	c := &countdown{}
	c.left.Store(int64(n))
	return c
}

func (c *countdown) picks() bool   { return c.left.Add(-1) == 0 }
func (c *countdown) reached() bool { return c.left.Load() <= 0 }

// goBack has saved steps 2, 4 and 6, and returns the rest of a program, which branches from step 2.
func goBack(t *testing.T, bucket *memory) func(url string) error {
	first := runs.New(bucket.via(nil), 1)
	first.Keep = 3
	runs.Fit(t, first, 6)
	return func(url string) error {
		run := runs.New(url, 1)
		require.NoError(t, serialize.Load(first.Checkpoint(2), run))
		return run.Fit(t.Context(), 3)
	}
}

func TestAWriterThatStallsAtAnyRequestOverwritesNothing(t *testing.T) {
	late := map[string]int{}
	for turn := 1; ; turn++ {
		bucket, stall := newMemory(), nth(turn)
		var before map[string]string
		var stalled request
		// The successor has another seed, so that all its files differ unless it has resumed.
		successor := runs.New(bucket.via(nil), 2)
		successor.Keep = -1
		old := runs.New(bucket.via(func(r request) error {
			if len(bucket.objects) > 0 && stall.picks() {
				stalled = r
				assert.NoError(t, successor.Fit(t.Context(), 9))
				before = bucket.contents()
			}
			return r.send()
		}), 1)
		old.Keep = 1
		old.AfterSave = func(step int, _ string) error {
			if stalled.op == "write" {
				assert.NotContains(t, stalled.key, path.Base(store.Shown(old.Checkpoint(step))), "a late save counts")
			}
			return nil
		}
		err := old.Fit(t.Context(), 4)
		if !stall.reached() {
			break
		}
		if err != nil || old.Steps() < 4 {
			require.ErrorIs(t, err, train.ErrLocked, "request %d", turn)
			require.NotContains(t, err.Error()+runs.Said(old), "secret")
		}
		require.ErrorIs(t, old.Fit(t.Context(), 12), train.ErrLocked, "request %d", turn)

		// Only the request that was on its way may land.
		after := bucket.contents()
		if !maps.Equal(before, after) {
			_, had := before[stalled.key]
			require.True(t, stalled.op == "remove" || stalled.op == "write" && !had, "%s %s", stalled.op, stalled.key)
			late[stalled.op]++
			delete(before, stalled.key)
			delete(after, stalled.key)
			require.True(t, maps.Equal(before, after), "%s %s", stalled.op, stalled.key)
		}
		require.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9}, runs.Logged(t, successor.Dir), "request %d", turn)
	}
	assert.Equal(t, map[string]int{"remove": 1}, late, "the pruning of step 2, once step 4 was durable")
}

func TestASuccessorReplacesACheckpointThatComesLate(t *testing.T) {
	bucket := newMemory()
	stalled, resumed := make(chan struct{}), make(chan struct{})
	old := runs.New(bucket.via(func(r request) error {
		if r.op == "write" && strings.Contains(r.key, "step-") {
			close(stalled)
			<-resumed
		}
		return r.send()
	}), 2)
	ended := make(chan error)
	go func() { ended <- old.Fit(t.Context(), 2) }()
	<-stalled

	once := nth(1)
	successor := runs.New(bucket.via(func(r request) error {
		if r.op == "write" && strings.Contains(r.key, "step-") && once.picks() {
			close(resumed)
			assert.ErrorIs(t, <-ended, train.ErrLocked)
		}
		return r.send()
	}), 1)
	runs.RequireUnbroken(t, runs.Fit(t, successor, 2).Dir, 2)
}

func TestAMachineThatDiesAtAnyChangeLosesNoReportedCheckpoint(t *testing.T) {
	for turn := 1; ; turn++ {
		bucket, death := newMemory(), nth(turn)
		run := runs.New(bucket.via(dying(death)), 1)
		run.Keep = 1
		reported := 0
		run.AfterSave = func(step int, _ string) error {
			reported = step
			return nil
		}
		err := run.Fit(t.Context(), 5)
		if !death.reached() {
			require.Greater(t, turn, 15)
			break
		}
		if err == nil {
			require.Equal(t, 5, reported)
		}
		url := bucket.via(nil)
		require.GreaterOrEqual(t, runs.Fit(t, runs.New(url, 1), 0).Steps(), reported, "change %d", turn)
		runs.RequireUnbroken(t, runs.Fit(t, runs.New(url, 1), 7).Dir, 7)
		assert.Len(t, bucket.objects, len(bucket.contents())+1, "only the last claim stays")
	}
}

// dying fails all requests from one change on.
func dying(death *countdown) func(request) error {
	return func(r request) error {
		if death.reached() || r.changes() && death.picks() {
			return errors.New("dead")
		}
		return r.send()
	}
}

func TestAMachineThatDiesWhileGoingBackLosesNoCheckpoint(t *testing.T) {
	for turn := 1; ; turn++ {
		bucket, death := newMemory(), nth(turn)
		branch := goBack(t, bucket)
		_ = branch(bucket.via(dying(death)))
		assert.Contains(t, []int{2, 3, 6}, runs.Fit(t, runs.New(bucket.via(nil), 1), 0).Steps(), "change %d", turn)
		all := append(runs.Saved(t, bucket.via(nil)), runs.Saved(t, store.Join(bucket.via(nil), "abandoned/1"))...)
		assert.Subset(t, all, []int{2, 4, 6}, "change %d", turn)
		if !death.reached() {
			return
		}
	}
}

func TestAnAnswerThatIsLostChangesNothing(t *testing.T) {
	t.Parallel()
	bucket := newMemory()
	branch := goBack(t, bucket)
	var lost sync.Map
	require.NoError(t, branch(bucket.via(func(r request) error {
		err := r.send()
		if _, again := lost.LoadOrStore(r.op+r.key, true); r.changes() && !again {
			return errDown
		}
		return err
	})))
	runs.RequireUnbroken(t, bucket.via(nil), 3)
	aside := store.Join(bucket.via(nil), "abandoned/1")
	assert.Equal(t, []int{6, 4}, runs.Saved(t, aside))
	assert.Equal(t, []int{3, 4, 5, 6}, runs.Logged(t, aside))
}

func TestAReadThatFailsIsNotTakenForDamage(t *testing.T) {
	bucket := newMemory()
	url := bucket.via(nil)
	run := runs.Fit(t, runs.New(url, 1), 4)
	require.NoError(t, serialize.SaveTorch(store.Join(url, "run.pt"), run))
	before := bucket.contents()
	for name, load := range map[string]func(url string) error{
		"a resume":       func(url string) error { return runs.New(url, 1).Fit(t.Context(), 0) },
		"PyTorch's file": func(url string) error { return serialize.Load(store.Join(url, "run.pt"), runs.New("", 1)) },
	} {
		for turn := 1; ; turn++ {
			failure := nth(turn)
			err := load(bucket.via(func(r request) error {
				if r.op == "read" && failure.picks() {
					return fs.ErrPermission
				}
				return r.send()
			}))
			if !failure.reached() {
				require.NoError(t, err, name)
				break
			}
			require.ErrorIs(t, err, fs.ErrPermission, "%s, read %d", name, turn)
			require.NotErrorIs(t, err, serialize.ErrDamaged, "%s, read %d", name, turn)
		}
	}
	assert.True(t, maps.Equal(before, bucket.contents()))
}

func TestAStoreThatStaysDownEndsTheRunWhichCanGoOnLater(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	bucket := newMemory()
	run := runs.New(bucket.via(func(r request) error {
		if down.Load() {
			return errDown
		}
		return r.send()
	}), 1)
	run.Keep = 1
	runs.Fit(t, run, 2)
	run.AfterStep = func(*tensor.Tensor) error {
		down.Store(true)
		return nil
	}
	require.ErrorContains(t, run.Fit(t.Context(), 8), "connection refused; gave up after 1s")
	assert.Regexp(t, "warning: fake://bucket/run/.*connection refused; trying again", runs.Said(run))
	assert.Equal(t, []int{2}, runs.Saved(t, bucket.via(nil)))

	down.Store(false)
	run.AfterStep = nil
	runs.RequireUnbroken(t, runs.Fit(t, run, 8).Dir, 8)
}

func TestAFitThatOnlyLoadsNeitherWritesNorStopsTheWriter(t *testing.T) {
	bucket := newMemory()
	readOnly := bucket.via(func(r request) error {
		if r.changes() {
			return fs.ErrPermission
		}
		return r.send()
	})
	writer := runs.Fit(t, runs.New(bucket.via(nil), 1), 4)
	for _, untilStep := range []int{0, 4} {
		assert.Equal(t, 4, runs.Fit(t, runs.New(readOnly, 1), untilStep).Steps())
	}
	refused := runs.New(readOnly, 1)
	require.ErrorIs(t, refused.Fit(t.Context(), 5), fs.ErrPermission)
	assert.Zero(t, refused.Steps(), "it fails before any work")
	runs.RequireUnbroken(t, runs.Fit(t, writer, 6).Dir, 6)
}

func TestCancellingEndsTheWaitAtTheStartButNotTheLastSave(t *testing.T) {
	bucket := newMemory()
	ctx, cancel := context.WithCancel(t.Context())
	run := runs.New(bucket.via(func(request) error {
		cancel()
		return errDown
	}), 1)
	require.ErrorIs(t, run.Fit(ctx, 5), context.Canceled)

	ctx, cancel = context.WithCancel(t.Context())
	run = runs.New(bucket.via(nil), 1)
	run.AfterStep = func(*tensor.Tensor) error {
		cancel()
		return nil
	}
	require.ErrorIs(t, run.Fit(ctx, 5), context.Canceled)
	runs.RequireUnbroken(t, run.Dir, 1)
}
