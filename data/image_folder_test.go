package data_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, contents := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	}
}

func TestAFolderOfImagesInAnyForm(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my pictures 写真")
	for name, contents := range pictures(t) {
		writeFiles(t, dir, map[string]string{name[:1] + "/" + name: contents, name[:1] + "/._" + name: ""})
	}
	warnings := captureWarnings(t)
	folder, err := data.OpenImageFolder(dir, data.ImageOptions{Channels: 1})
	require.NoError(t, err)
	warnings.expect(t, "", dir)
	assert.Equal(t, []string{"c", "d", "g", "p"}, folder.Classes)
	batch, err := data.NewLoader(folder, 6).Next()
	require.NoError(t, err)
	assert.Equal(t, []int{0, 0, 1, 2, 3, 3}, tensor.Values[int](batch[1]))
	halves := tensor.Concat(0, tensor.Full(0.2, 8), tensor.Ones(8))
	testkit.Near(t, halves.Expand(6, 1, 8, 16), batch[0], 2e-3, "the images")

	writeFiles(t, dir, map[string]string{"z.jpg": "<html>"})
	folder, err = data.OpenImageFolder(dir, data.ImageOptions{})
	require.NoError(t, err)
	assert.Empty(t, folder.Classes)
	warnings.expect(t, `no image has a label, since some are in no class's folder: "z.jpg"`, dir)
	_, err = folder.Batch([]int{6})
	require.ErrorContains(t, err, "z.jpg: bad file: it is not a PNG or a JPEG")
	require.ErrorContains(t, err, "it is an HTML page")
}

// folderOf makes a PNG for each name, whatever its ending, and a symbolic link for each "link>target".
// Beside the folder lies elsewhere/a.png.
func folderOf(t *testing.T, names string) string {
	dir, picture := filepath.Join(t.TempDir(), "top"), pictures(t)["grey.png"]
	writeFiles(t, dir, map[string]string{"../elsewhere/a.png": picture, "notes.txt": ""})
	for name := range strings.FieldsSeq(names) {
		link, target, isLink := strings.Cut(name, ">")
		if !isLink {
			writeFiles(t, dir, map[string]string{name: picture})
		} else if os.Symlink(filepath.FromSlash(target), filepath.Join(dir, link)) != nil {
			testkit.Lack(t, "symbolic links")
		}
	}
	return dir
}

func TestClassesAreNumberedAsInTorchvisionAndNothingIsPassedOverInSilence(t *testing.T) {
	for _, c := range []struct {
		name, files, classes string
		labels               []int
		warning              string
	}{
		{"linked class", "cat/a.png fox/a.png dog>../elsewhere", "cat dog fox", []int{0, 1, 2}, ""},
		{"links within", "a/a.png a/b.png>a.png a/c>../../elsewhere b/a.png", "a b", []int{0, 0, 0, 1}, ""},
		{"order", "a/a.png a-b/a.png B/a.png 9/a.png 10/x/a.png", "10 9 B a a-b", []int{0, 1, 2, 3, 4}, ""},
		{"endings", "a/a.BMP a/a.gif b/a.tif b/a.tiff c/a.webp", "a b c", []int{0, 0, 1, 1, 2}, ""},
		{"clutter", "a/a.png a/Thumbs.db .DS_Store .git/HEAD __MACOSX/a/._a.png", "a", []int{0}, ""},
		{"empty class", "a/a.png b/a.txt c/a.png", "a b c", []int{0, 2}, `a number but no image: "b"`},
		{"other format", "a/a.png b/a.heic c/a.png", "a b c", []int{0, 2}, `a.heic" (another ending)`},
		{"no ending", "a/a.png a/scan", "a", []int{0}, `scan" (another ending)`},
		{"hidden picture", "a/a.png a/.b.png", "a", []int{0}, `.b.png" (hidden)`},
		{"hidden folder", ".thumbnails/x/a.png a/a.png", "a", []int{0}, `.thumbnails" (hidden)`},
		{"hidden link", "a/a.png .b>../elsewhere", "a", []int{0}, `.b" (hidden)`},
		{"broken link", "a/a.png c/a.png b>nowhere", "a c", []int{0, 1}, `b" (a broken link)`},
		{"loop", "a/a.png b/a.png a/up>..", "a b", []int{0, 1}, `up" (a link to a folder above it)`},
	} {
		t.Run(c.name, func(t *testing.T) {
			warnings := captureWarnings(t)
			folder, err := data.OpenImageFolder(folderOf(t, c.files), data.ImageOptions{})
			require.NoError(t, err)
			assert.Equal(t, strings.Fields(c.classes), folder.Classes)
			batch, err := data.NewLoader(folder, folder.Len()).Next()
			require.NoError(t, err)
			assert.Equal(t, c.labels, tensor.Values[int](batch[1]))
			warnings.expect(t, c.warning, c.name)
		})
	}
}

func TestAFolderWithoutImagesSaysWhatItHolds(t *testing.T) {
	dir := folderOf(t, "a/sign.ppm")
	for path, want := range map[string]string{
		dir:                             `sign.ppm" (another ending)`,
		filepath.Join(dir, "notes.txt"): "it is a file, and not a folder",
	} {
		_, err := data.OpenImageFolder(path, data.ImageOptions{})
		require.ErrorIs(t, err, data.ErrFormat)
		assert.ErrorContains(t, err, want)
	}
	_, err := data.OpenImageFolder(filepath.Join(dir, "absent"), data.ImageOptions{})
	assert.ErrorIs(t, err, os.ErrNotExist)
}
