package data_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
)

func TestEachReaderSaysWhatAFileOfAnotherKindIs(t *testing.T) {
	errorOf := func(_ any, err error) error { return err }
	readers := map[string]func(string) error{
		"table": func(file string) error { return errorOf(data.ReadCSV(strings.NewReader(file))) },
		"npy":   func(file string) error { return errorOf(data.ReadNPY(strings.NewReader(file))) },
		"npz":   func(file string) error { return errorOf(readNPZ(file)) },
		"idx":   func(file string) error { return errorOf(data.ReadIDX(strings.NewReader(file))) },
		"image": func(file string) error { return errorOf(readImage(file, data.ImageOptions{})) },
	}
	for _, c := range []struct{ reader, file, want string }{
		{"table", clean, "it is plain text"},
		{"npy", npy("'|u1'", "1,", "a"), "it is a NumPy array"},
		{"npz", testkit.Read(t, "testdata/arrays.npz"), "it is a NumPy archive"},
		{"idx", twoBytes, "it is an IDX file"},
		{"image", pictures(t)["grey.png"], "it is a PNG image"},
		{"image", testkit.Read(t, "testdata/images/lossy.webp"), "it is a WebP image"},
		{"", "", "it is empty"},
		{"", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1234\n", "git lfs pull"},
		{"", "<!DOCTYPE html>\n<html>a,b\n", "it is an HTML page"},
		{"", `{"a": [1, 2]}`, "it is JSON"},
		{"", zipOf(t, "train.csv", clean), "it is a zip archive"},
		{"", zipOf(t, "xl/workbook.xml", "<workbook/>"), "it is an Excel workbook"},
		{"", zipOf(t, "model/data.pkl", "\x80\x02N."), "it is a PyTorch file"},
		{"", "\x02\x00\x00\x00\x00\x00\x00\x00{}", "it is a safetensors file"},
	} {
		for name, read := range readers {
			err := read(c.file)
			if name == c.reader {
				require.NoError(t, err, name)
				continue
			}
			require.ErrorIs(t, err, data.ErrFormat, name)
			assert.ErrorContains(t, err, c.want, name)
			assert.NotRegexp(t, "damaged|cut short", err.Error(), name)
		}
	}
	_, err := data.ReadFile(t.TempDir(), data.ReadCSV)
	assert.ErrorContains(t, err, "it is a folder")
}
