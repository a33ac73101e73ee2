package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/internal/testkit"
)

func TestItLearnsATextOfTheUsers(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "text.txt")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.Repeat("ferry 渡し\r\n", 200)), 0o666))
	loss, out, err := program.Figure(gpt, "-dir", dir, "-text", path, "-steps", "30", "-prompt", "fer")
	require.NoError(t, err)
	assert.Less(t, loss, 0.5)
	assert.Contains(t, out, "ferry 渡し\nferry")
	assert.FileExists(t, filepath.Join(dir, "curves.png"))
	_, _, err = program.Figure(gpt, "-dir", dir, "-steps", "30")
	require.ErrorContains(t, err, "another -text")
}

func TestProgram(t *testing.T) {
	path := testkit.Build(t)
	t.Run("has the same bits on any processor", func(t *testing.T) {
		testkit.CheckDigest(t, path, "-until 4", "0f5aa18b92665a4c4dfdf1a19bddba9e57fa16ab058f5fc34ff19b0f4251910f")
	})
	t.Run("runs under mpirun", func(t *testing.T) {
		out, err := testkit.OpenMPI(t)(2, path, "-dir", t.TempDir(), "-until", "2").CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, 1, strings.Count(string(out), "paused at step 2"), "%s", out)
	})
}
