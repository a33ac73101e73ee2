package filekind_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/testkit"
)

func written(tb testing.TB, write func(io.Writer) error) string {
	var file strings.Builder
	require.NoError(tb, write(&file))
	return file.String()
}

func zipOf(tb testing.TB, names ...string) string {
	return written(tb, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range names {
			_, err := archive.Create(name)
			require.NoError(tb, err)
		}
		return archive.Close()
	})
}

type example struct{ file, want string }

func examples(tb testing.TB) []example {
	picture := image.NewGray(image.Rect(0, 0, 2, 2))
	tarHeader := &tar.Header{Name: "BMI.csv"}
	return []example{
		{"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1234\n", "git lfs pull"},
		{"/annex/objects/MD5E-s12--ab.npy\n", "git annex get"},
		{"\n\n<!DOCTYPE html>\n<html lang=en>", "an HTML page"},
		{"\ufeff<?xml version=\"1.0\"?>\n<!-- a, b -->\n<HTML>", "an HTML page"},
		{"<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code></Error>", "an XML document"},
		{"<?xml version=\"1.0\"?>\n<svg width=\"1\">", "an SVG drawing"},
		{"```csv\na,b\n```\n", "code fence"},
		{"%PDF-1.7\n", "a PDF document"},
		{`{"error": "not found"}`, "JSON"},
		{"{\"a\": 1}\n{\"a\": 2}\n", "JSON"},
		{"[" + strings.Repeat(`{"é": 1}, `, filekind.Length), "JSON"},
		{"Entry not found", "plain text"},
		{"x" + strings.Repeat("é", filekind.Length), "plain text"},
		{"\xff\xfea\x00,\x00b\x00", "plain text"},

		{zipOf(tb), "a zip archive"},
		{zipOf(tb, "data/train.csv"), "a zip archive"},
		{zipOf(tb, "[Content_Types].xml", "_rels/.rels", "xl/workbook.xml"), "an Excel workbook"},
		{zipOf(tb, "docProps/app.xml", "xl/theme/theme1.xml"), "an Excel workbook"},
		{zipOf(tb, "[Content_Types].xml", "word/document.xml"), "Office document"},
		{written(tb, func(w io.Writer) error { return gzip.NewWriter(w).Close() }), "gzip"},
		{written(tb, func(w io.Writer) error { return tar.NewWriter(w).WriteHeader(tarHeader) }), "a tar archive"},

		{written(tb, func(w io.Writer) error { return png.Encode(w, picture) }), "a PNG image"},
		{written(tb, func(w io.Writer) error { return jpeg.Encode(w, picture, nil) }), "a JPEG image"},
		{written(tb, func(w io.Writer) error { return gif.Encode(w, picture, nil) }), "a GIF image"},
		{written(tb, func(w io.Writer) error { return bmp.Encode(w, picture) }), "a BMP image"},
		{written(tb, func(w io.Writer) error { return tiff.Encode(w, picture, nil) }), "a TIFF image"},
		{"\x00\x00\x00\x18ftypheic\x00\x00\x00\x00", "a HEIF image"},

		{"PAR1\x15\x04\x15\x10", "a Parquet file"},
		{"GGUF\x03\x00\x00\x00", "a GGUF model"},
		{"\x89HDF\r\n\x1a\n\x00", "an HDF5 file"},
		{"\x00\x00\x08\x03\x00\x00\xea\x60", "an IDX file"},
		// A header of 640 bytes begins like a pickle.
		{"\x80\x02\x00\x00\x00\x00\x00\x00{\"w\":", "a safetensors file"},
	}
}

func TestKindsAreNamedWithAdvice(t *testing.T) {
	for _, e := range examples(t) {
		got := filekind.Describe([]byte(e.file))
		assert.Contains(t, got, e.want, "%.40q", e.file)
		assert.Contains(t, got, "; ", "%.40q", e.file)
	}
}

func TestTablesThatBeginLikeOtherKindsAreText(t *testing.T) {
	for _, header := range []string{
		"BMI,age", "PAR1,PAR2", "GGUF,size", "GIF8,x", "P5", "BZh", "MATLAB score", "<DATE>,<OPEN>", "[id],[name]",
		"[1]", "{a},{b}", "version,url",
	} {
		assert.Contains(t, filekind.Describe([]byte(header+"\n1\n")), "plain text", header)
	}
}

func TestUnknownAndOwnKindsHaveNoDescription(t *testing.T) {
	assert.Empty(t, filekind.Describe(nil))
	assert.Empty(t, filekind.Describe(make([]byte, 600)))
	assert.Empty(t, filekind.Describe([]byte("Ad\xe9lie,1\n")))
	assert.Empty(t, filekind.Describe([]byte(zipOf(t, "x.npy")), filekind.Zip, filekind.NPZ))
	assert.NotEmpty(t, filekind.Describe([]byte(zipOf(t, "x.npy")), filekind.Zip))
}

func TestFilesThatPythonWrites(t *testing.T) {
	const script = `
import bz2, lzma, pickle, sqlite3
import numpy, safetensors.torch, torch

weights = {"w": torch.ones(2)}
torch.save(weights, "new")
torch.save(weights, "old", _use_new_zipfile_serialization=False)
torch.save(weights, "old4", _use_new_zipfile_serialization=False, pickle_protocol=4)
safetensors.torch.save_file(weights, "safe")
numpy.save("a.npy", numpy.ones(2))
numpy.savez_compressed("a.npz", x=numpy.ones(2))
sqlite3.connect("db").execute("create table t (a)")
for name, module in ("pickle", pickle.dumps), ("bz2", bz2.compress), ("xz", lzma.compress):
    with open(name, "wb") as f:
        f.write(module(b"a,b"))
`
	python := exec.Command(testkit.Python(t), "-c", script)
	python.Dir = t.TempDir()
	out, err := python.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for name, want := range map[string]string{
		"new": "a PyTorch file", "old": "a PyTorch file", "old4": "a PyTorch file", "safe": "a safetensors file",
		"a.npy": "a NumPy array", "a.npz": "a NumPy archive", "db": "an SQLite database",
		"pickle": "a Python pickle", "bz2": "bzip2", "xz": "xz",
	} {
		file := testkit.Read(t, filepath.Join(python.Dir, name))
		assert.Contains(t, filekind.Describe([]byte(file)), want, name)
	}
}

func FuzzDescribe(f *testing.F) {
	for _, e := range examples(f) {
		f.Add([]byte(e.file[:min(len(e.file), 300)]))
	}
	f.Fuzz(func(t *testing.T, start []byte) {
		before := bytes.Clone(start)
		got := filekind.Describe(start)
		require.Equal(t, before, start)
		require.Empty(t, filekind.Describe(start, filekind.Kind(got)))
	})
}
