package data_test

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// pictures have a left half of 0.2 and a right half of white.
func pictures(t *testing.T) map[string][]byte {
	bounds, files := image.Rect(0, 0, 16, 8), map[string][]byte{}
	for name, canvas := range map[string]interface {
		image.Image
		Set(int, int, color.Color)
	}{
		"grey.png": image.NewGray(bounds), "deep.PNG": image.NewGray16(bounds), "clear.png": image.NewNRGBA(bounds), "colour.png": image.NewRGBA64(bounds),
		"palette.png": image.NewPaletted(bounds, color.Palette{color.White, color.Gray{51}}), "photo.jpeg": image.NewRGBA(bounds),
	} {
		for i := range 16 * 8 {
			if i%16 < 8 {
				canvas.Set(i%16, i/16, color.Gray{51})
			} else if name != "clear.png" {
				canvas.Set(i%16, i/16, color.White)
			}
		}
		var b bytes.Buffer
		if name == "photo.jpeg" {
			require.NoError(t, jpeg.Encode(&b, canvas, &jpeg.Options{Quality: 100}))
		} else {
			require.NoError(t, png.Encode(&b, canvas))
		}
		files[name] = b.Bytes()
	}
	return files
}

func TestAFolderOfImagesInAnyForm(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my pictures 写真")
	write := func(name string, contents []byte) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), contents, 0o666))
	}
	for name, contents := range pictures(t) {
		write(name[:1]+"/"+name, contents)
		write(name[:1]+"/._"+name, nil)
	}
	write("notes.txt", nil)
	folder, err := data.OpenImageFolder(dir, data.ImageOptions{Channels: 1})
	require.NoError(t, err)
	assert.Equal(t, []string{"c", "d", "g", "p"}, folder.Classes)
	batch, err := data.NewLoader(folder, 6).Next()
	require.NoError(t, err)
	assert.Equal(t, []int{0, 0, 1, 2, 3, 3}, tensor.Values[int](batch[1]))
	testkit.Near(t, tensor.Concat(0, tensor.Full(0.2, 8), tensor.Ones(8)).Expand(6, 1, 8, 16), batch[0], 2e-3, "the images")

	small, err := data.ReadImage(bytes.NewReader(pictures(t)["grey.png"]), data.ImageOptions{Channels: 3, Height: 1, Width: 1})
	require.NoError(t, err)
	testkit.Near(t, tensor.Full(0.6, 3, 1, 1), small, 1e-3, "the mean")

	write("z.jpg", []byte("<html>"))
	folder, err = data.OpenImageFolder(dir, data.ImageOptions{})
	require.NoError(t, err)
	assert.Empty(t, folder.Classes)
	_, err = folder.Batch([]int{6})
	require.ErrorContains(t, err, "z.jpg: bad file: it is not a PNG or a JPEG")
}
