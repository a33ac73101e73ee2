package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARenameWaitsForAFileThatIsBusy(t *testing.T) {
	busy, system, intercept := errors.New("in use by another process"), isBusy, Intercept
	t.Cleanup(func() { isBusy, Intercept = system, intercept })
	isBusy = func(err error) bool { return errors.Is(err, busy) }

	for _, c := range []struct {
		refusals, calls int
		cause, want     error
	}{
		{refusals: 5, calls: 6, cause: busy},
		{refusals: 100, calls: 12, cause: busy, want: busy},
		{refusals: 100, calls: 1, cause: fs.ErrInvalid, want: fs.ErrInvalid},
	} {
		from, calls := filepath.Join(t.TempDir(), "file"), 0
		require.NoError(t, os.WriteFile(from, nil, 0o666))
		Intercept = func(_ Op, _, _ string, call func() error) error {
			calls++
			if calls <= c.refusals {
				return c.cause
			}
			return call()
		}
		synctest.Test(t, func(t *testing.T) { assert.ErrorIs(t, Rename(from, from+".new"), c.want) })
		assert.Equal(t, c.calls, calls)
	}
}
