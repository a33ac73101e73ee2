package serialize_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func TestSaveToWritesTheBytesOfSaveFromWhereTheWriterStands(t *testing.T) {
	root := map[string]*tensor.Tensor{"kept": tensor.Arange(100_000), "left": tensor.Ones(2)}
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, serialize.Save(path, root, serialize.Skip("left")))
	file := bytes.NewBufferString("before")
	require.NoError(t, serialize.SaveTo(file, root, serialize.Skip("left")))
	assert.True(t, "before"+testkit.Read(t, path) == file.String())

	r, w := io.Pipe()
	require.NoError(t, r.Close())
	require.ErrorIs(t, serialize.SaveTo(w, root), io.ErrClosedPipe)
	require.ErrorIs(t, serialize.SaveTo(file, root, serialize.AllowMissing()), tensor.ErrArgument)
}

// expiring is a context that ends once it has been looked at so many times.
type expiring struct {
	context.Context
	looks atomic.Int64
}

func expiringAfter(t *testing.T, looks int) *expiring {
	ctx := &expiring{Context: t.Context()}
	ctx.looks.Store(int64(looks))
	return ctx
}

func (e *expiring) Err() error {
	if e.looks.Add(-1) < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestAContextThatEndsAtAnyPointChangesNothing(t *testing.T) {
	const size = 400_000 // several pieces
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(path, []byte("earlier"), 0o666))
	looks := 0
	for ; ; looks++ {
		err := serialize.SaveContext(expiringAfter(t, looks), path, tensor.Ones(size))
		if err == nil {
			break
		}
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, "earlier", testkit.Read(t, path))
	}
	assert.Greater(t, looks, 3)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)

	loaded := tensor.Zeros(size)
	for looks = 0; ; looks++ {
		err := serialize.LoadContext(expiringAfter(t, looks), path, loaded)
		if err == nil {
			break
		}
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, serialize.ErrDamaged)
		require.Zero(t, loaded.Sum().Item())
	}
	assert.Greater(t, looks, 3)
	assert.InDelta(t, size, loaded.Sum().Item(), 0)
}
