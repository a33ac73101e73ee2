package data_test

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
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

// pictures have a left half of 0.2 and a right half of white.
func pictures(tb testing.TB) map[string]string {
	bounds, files := image.Rect(0, 0, 16, 8), map[string]string{}
	for name, canvas := range map[string]draw.Image{
		"grey.png":    image.NewGray(bounds),
		"deep.PNG":    image.NewGray16(bounds),
		"clear.png":   image.NewNRGBA(bounds),
		"colour.png":  image.NewRGBA64(bounds),
		"palette.png": image.NewPaletted(bounds, color.Palette{color.White, color.Gray{51}}),
		"photo.jpeg":  image.NewRGBA(bounds),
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
			require.NoError(tb, jpeg.Encode(&b, canvas, &jpeg.Options{Quality: 100}))
		} else {
			require.NoError(tb, png.Encode(&b, canvas))
		}
		files[name] = b.String()
	}
	return files
}

func readImage(file string, o data.ImageOptions) (*tensor.Tensor, error) {
	return data.ReadImage(strings.NewReader(file), o)
}

func TestShrinkingTakesTheMean(t *testing.T) {
	small, err := readImage(pictures(t)["grey.png"], data.ImageOptions{Channels: 3, Height: 1, Width: 1})
	require.NoError(t, err)
	testkit.Near(t, tensor.Full(0.6, 3, 1, 1), small, 1e-3, "the mean")
}

func TestImagesAreWhatPillowShows(t *testing.T) {
	arrays, err := filepath.Glob("testdata/images/*.npy")
	require.NoError(t, err)
	require.Len(t, arrays, 23)
	for _, path := range arrays {
		want, err := data.ReadFile(path, data.ReadNPY)
		require.NoError(t, err)
		file := testkit.Read(t, strings.TrimSuffix(path, ".npy"))
		got, err := readImage(file, data.ImageOptions{FollowOrientation: true})
		require.NoError(t, err, path)
		require.Equal(t, want.Shape(), got.Shape(), path)
		// Lossy formats leave their decoders some freedom in rounding.
		assert.InDeltaSlice(t, tensor.Values[float64](want), tensor.Values[float64](got.MulScalar(255)), 2, path)
	}
}

func TestOrientationIsFollowedOnlyOnRequest(t *testing.T) {
	phone := testkit.Read(t, "testdata/images/orientation6.jpg")
	for _, c := range []struct {
		options data.ImageOptions
		want    []int
	}{
		{data.ImageOptions{}, []int{3, 4, 6}},
		{data.ImageOptions{FollowOrientation: true}, []int{3, 6, 4}},
		{data.ImageOptions{FollowOrientation: true, Height: 3}, []int{3, 3, 4}},
		{data.ImageOptions{FollowOrientation: true, Height: 5, Width: 2}, []int{3, 5, 2}},
	} {
		got, err := readImage(phone, c.options)
		require.NoError(t, err)
		assert.Equal(t, c.want, got.Shape(), "%+v", c.options)
	}

	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"a.jpg": phone, "b.jpg": phone})
	folder, err := data.OpenImageFolder(dir, data.ImageOptions{FollowOrientation: true})
	require.NoError(t, err)
	batch, err := folder.Batch([]int{1})
	require.NoError(t, err)
	want, err := data.ReadFile("testdata/images/orientation6.jpg.npy", data.ReadNPY)
	require.NoError(t, err)
	assert.InDeltaSlice(t, tensor.Values[float64](want), tensor.Values[float64](batch[0].MulScalar(255)), 2)
}

func TestAnOrientationOf32BitsIsFollowed(t *testing.T) {
	const short = "\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"
	const long = "\x01\x12\x00\x04\x00\x00\x00\x01\x00\x00\x00\x06"
	phone := testkit.Read(t, "testdata/images/orientation6.jpg")
	require.Contains(t, phone, short)
	got, err := readImage(strings.Replace(phone, short, long, 1), data.ImageOptions{FollowOrientation: true})
	require.NoError(t, err)
	assert.Equal(t, []int{3, 6, 4}, got.Shape())
}

func TestBadImagesGetTheirCause(t *testing.T) {
	sample := func(name string) string { return testkit.Read(t, "testdata/images/"+name) }
	grey := pictures(t)["grey.png"]
	for want, file := range map[string]string{
		"it is empty":                "",
		"it is a Netpbm image":       sample("refused.ppm"),
		"it is an animated WebP":     sample("refused_animated.webp"),
		"a variant of its format":    sample("refused_float.tiff"),
		"a plane for each channel":   sample("refused_planar.tiff"),
		"cut short in its header":    grey[:20],
		"cut short in its pixels":    sample("colour.bmp")[:70],
		"invalid checksum":           grey[:len(grey)-1] + "x",
		"has 65535 by 65535 pixels":  "GIF89a\xff\xff\xff\xff\x00\x00\x00",
		`starts with "\x01\x02\x03"`: "\x01\x02\x03",
	} {
		_, err := readImage(file, data.ImageOptions{})
		require.ErrorIs(t, err, data.ErrFormat, want)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReadImage(f *testing.F) {
	for _, file := range pictures(f) {
		f.Add(file)
	}
	entries, err := os.ReadDir("testdata/images")
	require.NoError(f, err)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".npy" {
			f.Add(testkit.Read(f, "testdata/images/"+entry.Name()))
		}
	}
	f.Fuzz(func(t *testing.T, file string) {
		config, _, err := image.DecodeConfig(strings.NewReader(file))
		if pixels := int64(config.Width) * int64(config.Height); err == nil && pixels > 1<<16 && pixels <= 1<<28 {
			t.Skip("a large image is allowed, and slow")
		}
		got, err := readImage(file, data.ImageOptions{FollowOrientation: true})
		if err != nil {
			require.ErrorIs(t, err, data.ErrFormat)
			return
		}
		require.GreaterOrEqual(t, got.Min().Item(), 0.0)
		require.LessOrEqual(t, got.Max().Item(), 1.0)
	})
}

// FuzzOrientation puts any Exif segment in a sound JPEG. That may turn the picture, and must do nothing else.
func FuzzOrientation(f *testing.F) {
	f.Add("MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00")
	f.Add("II*\x00\xff\xff\xff\xff")
	photo := pictures(f)["photo.jpeg"]
	stored, err := readImage(photo, data.ImageOptions{})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, exif string) {
		segment := "Exif\x00\x00" + exif[:min(len(exif), 60_000)]
		length := binary.BigEndian.AppendUint16(nil, uint16(2+len(segment)))
		file := photo[:2] + "\xff\xe1" + string(length) + segment + photo[2:]
		got, err := readImage(file, data.ImageOptions{FollowOrientation: true})
		require.NoError(t, err)
		require.ElementsMatch(t, stored.Shape(), got.Shape())
		require.InDelta(t, stored.Mean().Item(), got.Mean().Item(), 1e-5)
	})
}
