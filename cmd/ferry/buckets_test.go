package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/store"
)

func TestEachCommandTakesURLs(t *testing.T) {
	dir := t.TempDir()
	folder := "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
	url := folder + "?retry_for=1s"
	saved, converted := trainer(t, url, 10).Checkpoint(10), store.Join(url, "run.pt")

	assert.Contains(t, expect(t, 0, "inspect", saved), "step 10")
	expect(t, 0, "convert", saved, converted)
	assert.Contains(t, expect(t, 0, "verify", converted), folder+"/run.pt: sound")
	expect(t, 0, "diff", saved, filepath.Join(dir, "step-000000010.safetensors"))
	assert.Equal(t, "wrote "+folder+"/curves.png\n", expect(t, 0, "plot", url))
	assert.FileExists(t, filepath.Join(dir, "curves.png"))

	assert.Contains(t, expect(t, 2, "convert", converted, filepath.Join(dir, "run.pt")), "is the input")
	const secret = "nosuch://id:hunter2@runs/a?key=hunter2"
	for _, args := range [][]string{
		{secret}, {"inspect", secret}, {"plot", secret}, {"plot", url, "-o", secret}, {"convert", saved, secret},
	} {
		assert.NotContains(t, expect(t, 2, args...), "hunter2")
	}
}
