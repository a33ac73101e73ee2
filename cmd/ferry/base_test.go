package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func TestAFileWithoutItsBaseIsShownAsOne(t *testing.T) {
	const path = "../../serialize/testdata/baseless-version-3.safetensors"
	const remark = "leaves out a frozen base of 2 more"
	assert.Contains(t, expect(t, 0, "verify", path), remark)
	listing := expect(t, 0, "inspect", path)
	assert.Contains(t, listing, remark)
	assert.Regexp(t, `weight +float32 \[3 3\], left out, [0-9a-f]{32}\n`, listing)
	assert.Contains(t, expect(t, 0, "inspect", "--json", path), `"sha256"`)

	dir := t.TempDir()
	copied := filepath.Join(dir, "copy.safetensors")
	expect(t, 0, "convert", path, copied)
	assert.Equal(t, testkit.Read(t, path), testkit.Read(t, copied))
	refusal := expect(t, 1, "convert", "--weights-only", path, filepath.Join(dir, "weights.pt"))
	assert.Contains(t, refusal, "only digests")
}

func TestDiffTellsTwoBasesApart(t *testing.T) {
	save := func(seed uint64, opts ...serialize.Option) string {
		model, path := nn.NewLinear(tensor.NewRNG(seed), 2, 2, nn.NoBias()), filepath.Join(t.TempDir(), "a.safetensors")
		nn.Freeze(model)
		require.NoError(t, serialize.Save(path, model, opts...))
		return path
	}
	small := save(1, serialize.OmitBase())
	expect(t, 0, "diff", small, save(1, serialize.OmitBase()))
	expect(t, 0, "diff", small, save(1))
	expect(t, 0, "diff", save(1), small)
	assert.Contains(t, expect(t, 1, "diff", small, save(2, serialize.OmitBase())), "weight: ")
	assert.Contains(t, expect(t, 1, "diff", small, save(2)), "weight: ")
}
