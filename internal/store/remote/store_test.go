package remote_test

// These tests run on a fake clock.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/store/remote"
)

const (
	patience = 5 * time.Minute
	dir      = "fake://bucket/run"
	file     = dir + "/file"
)

var errDown = fmt.Errorf("%w: connection refused", remote.ErrUnavailable)

// A user has a store, and its warnings.
type user struct {
	*remote.Store
	mu       sync.Mutex
	warnings []string
}

func newUser(ctx context.Context, objects remote.Objects) *user {
	u := &user{Store: remote.New(ctx, objects, store.URL{Scheme: "fake", Host: "bucket"}, patience)}
	u.Begin(ctx, func(message string) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.warnings = append(u.warnings, message)
	})
	return u
}

func (u *user) heard() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Join(u.warnings, "\n")
}

func (u *user) take(t *testing.T) *user {
	unlock, err := u.Lock(dir)
	require.NoError(t, err)
	t.Cleanup(unlock)
	require.NoError(t, u.Claim())
	return u
}

func (u *user) put(text string) error { return u.Put(file, store.Contents([]byte(text))) }

// troubled is a network that has trouble for some time from now.
func troubled(length time.Duration, trouble func(request) error) func(request) error {
	end := time.Now().Add(length)
	return func(r request) error {
		if time.Now().Before(end) {
			return trouble(r)
		}
		return r.send()
	}
}

var troubles = map[string]func(request) error{
	"down": func(request) error { return errDown },
	"silent": func(r request) error {
		<-r.ctx.Done()
		return r.ctx.Err()
	},
}

func TestAnOutageIsWaitedOutWithWarnings(t *testing.T) {
	for name, trouble := range troubles {
		synctest.Test(t, func(t *testing.T) {
			bucket := newMemory()
			u := newUser(t.Context(), link{bucket, troubled(2*time.Minute, trouble)})
			require.NoError(t, u.put("new"), name)
			assert.Equal(t, "new", bucket.objects["run/file"], name)
			assert.Regexp(t, `^fake://bucket/run/file: the store is unavailable: .*; trying again for`, u.heard())
			assert.LessOrEqual(t, len(u.warnings), 5, name)
		})
	}
}

func TestALongOutageIsGivenUpOnOnceAndForAll(t *testing.T) {
	for name, trouble := range troubles {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			u := newUser(t.Context(), link{newMemory(), troubled(patience+time.Minute, trouble)})
			assert.False(t, store.Exists(u, file))
			assert.WithinRange(t, time.Now(), start.Add(patience), start.Add(patience+10*time.Second), name)

			// Exists has passed over the error, so the next call must have it, though the store is back.
			time.Sleep(time.Hour)
			require.ErrorContains(t, u.put("new"), "gave up after 5m0s", name)
			require.Error(t, u.Err())
			u.Begin(t.Context(), func(string) {})
			require.NoError(t, u.put("new"), name)
		})
	}
}

func TestASlowStoreGetsMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t.Context(), link{newMemory(), func(r request) error {
			select {
			case <-time.After(time.Minute):
				return r.send()
			case <-r.ctx.Done():
				return r.ctx.Err()
			}
		}})
		require.NoError(t, u.put("new"))
	})
}

func TestTheTimeThatFillTakesIsNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t.Context(), link{memory: newMemory()})
		require.NoError(t, u.Put(file, func(w io.Writer) error {
			time.Sleep(time.Hour)
			_, err := io.WriteString(w, "new")
			time.Sleep(time.Hour)
			return err
		}))
		assert.Empty(t, u.heard())
	})
}

func TestAContextEndsTheWait(t *testing.T) {
	for name, trouble := range troubles {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.ErrorIs(t, newUser(ctx, link{newMemory(), trouble}).put("new"), context.DeadlineExceeded, name)
			assert.Equal(t, time.Minute, time.Since(start), name)
		})
	}
}

func TestAFillThatFailsLeavesTheEarlierFile(t *testing.T) {
	bucket, failure := newMemory(), errors.New("not finite")
	u := newUser(t.Context(), link{memory: bucket})
	require.NoError(t, u.put("old"))
	require.ErrorIs(t, u.Put(file, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return failure
	}), failure)
	assert.Equal(t, "old", bucket.objects["run/file"])
}

// cutting is a link that sends no more than 3 MB in an answer.
type cutting struct{ link }

func (c cutting) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, remote.Object, error) {
	return c.link.Read(ctx, key, offset, min(length, 3e6))
}

func TestALongReadGoesOnFromWhereItWasCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t.Context(), cutting{link{memory: newMemory()}})
		text := strings.Repeat("0123456789a", 1_600_000)
		require.NoError(t, u.put(text))
		r, err := store.OpenReader(u, file)
		require.NoError(t, err)
		got := make([]byte, len(text))
		n, err := r.ReadAt(got, 5)
		require.ErrorIs(t, err, io.EOF)
		assert.True(t, string(got[:n]) == text[5:])

		require.NoError(t, u.put("another"))
		_, err = r.ReadAt(got[:3], 0)
		require.ErrorContains(t, err, "replaced while it was being read")
	})
}

func TestAppendingWaitsForNoOutageAndEndsNoRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		bucket := newMemory()
		bucket.objects["run/file"] = "0"
		u := newUser(t.Context(), link{bucket, func(r request) error {
			if down.Load() {
				return errDown
			}
			return r.send()
		}}).take(t)
		add := func(text string) {
			start := time.Now()
			_, err := u.Append(file, []byte(text))
			require.NoError(t, err)
			assert.Zero(t, time.Since(start))
		}
		add("1")
		time.Sleep(11 * time.Second)
		assert.Equal(t, map[string]string{"run/file": "01"}, bucket.contents())

		down.Store(true)
		add("2")
		time.Sleep(2 * patience)
		assert.Contains(t, u.heard(), "connection refused; the run goes on")
		require.NoError(t, u.Err())
		text, err := fs.ReadFile(u, file)
		require.NoError(t, err)
		assert.Equal(t, "012", string(text))

		down.Store(false)
		time.Sleep(11 * time.Second)
		assert.Equal(t, map[string]string{"run/file": "012"}, bucket.contents())
	})
}

func TestAWriterHearsOfItsSuccessorWithoutASave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		objects := link{memory: newMemory()}
		first := newUser(t.Context(), objects).take(t)
		second := newUser(t.Context(), objects).take(t)
		time.Sleep(11 * time.Second)
		require.ErrorIs(t, first.Err(), store.ErrLocked)
		require.NoError(t, second.Err())
	})
}

func TestOfWritersThatStartTogetherOneRemains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// All list the claims before any has written its own.
		objects := link{newMemory(), func(r request) error {
			time.Sleep(time.Millisecond)
			return r.send()
		}}
		var users []*user
		var group sync.WaitGroup
		for range 5 {
			u := newUser(t.Context(), objects)
			unlock, err := u.Lock(dir)
			require.NoError(t, err)
			defer unlock()
			users = append(users, u)
			group.Go(func() { _ = u.Claim() })
		}
		group.Wait()
		writers := 0
		for _, u := range users {
			if err := u.put("new"); err == nil {
				writers++
			} else {
				require.ErrorIs(t, err, store.ErrLocked)
			}
		}
		assert.Equal(t, 1, writers)
	})
}

func TestAClaimThatHasExpiredIsMadeAgain(t *testing.T) {
	objects := link{memory: newMemory()}
	first := newUser(t.Context(), objects).take(t)
	clear(objects.objects)
	require.NoError(t, first.put("first"))
	newUser(t.Context(), objects).take(t)
	require.ErrorIs(t, first.put("again"), store.ErrLocked)
}

func TestAStoreWithoutCreateOnlyWritesWarnsAndStillFences(t *testing.T) {
	for _, lacks := range []bool{false, true} {
		objects := link{memory: newMemory()}
		objects.ignoresCreateOnly = !lacks
		objects.lacksCreateOnly = lacks
		first := newUser(t.Context(), objects).take(t)
		assert.Contains(t, first.heard(), "has no create-only writes")
		require.NoError(t, first.put("first"))
		require.NoError(t, newUser(t.Context(), objects).take(t).put("second"))
		require.ErrorIs(t, first.put("again"), store.ErrLocked)
		require.ErrorIs(t, first.Remove(file), store.ErrLocked)
		assert.Equal(t, map[string]string{"run/file": "second"}, objects.contents())
	}
}
