package data

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"io"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/draw"
	"golang.org/x/image/tiff"

	"github.com/ferry/ferry/tensor"
)

// maxPixels is above the 200 million of the largest camera sensors.
const maxPixels = 1 << 28

// ImageOptions say what form images are brought into.
type ImageOptions struct {
	// Channels is 1 for grey or 3 for colour. Zero keeps what the file has.
	Channels int
	// Height and Width stretch or shrink the image, with smoothing. Zero keeps the size.
	Height, Width int
	// FollowOrientation turns and mirrors a JPEG as its Exif tag says, as a photo viewer does.
	// Height and Width are those of the result.
	FollowOrientation bool
}

// ReadImage reads a PNG, JPEG, GIF, BMP, TIFF or WebP image as float32 [channels, height, width] from 0 to 1.
// What is transparent becomes white. Of a GIF, PNG or TIFF with several pictures, it reads the first.
func ReadImage(r io.Reader, o ImageOptions) (*tensor.Tensor, error) {
	if !slices.Contains([]int{0, 1, 3}, o.Channels) || min(o.Height, o.Width) < 0 {
		return nil, fmt.Errorf("%w: %+v needs 1 or 3 channels, and sizes that are not negative", tensor.ErrArgument, o)
	}
	file, err := decodeImage(r)
	if err != nil {
		return nil, err
	}
	var turn orientation
	if o.FollowOrientation && file.format == "jpeg" {
		turn = jpegOrientation(file.header)
	}
	if turn.transpose {
		o.Height, o.Width = o.Width, o.Height
	}
	bounds := file.picture.Bounds()
	canvas := image.NewRGBA64(image.Rect(0, 0, cmp.Or(o.Width, bounds.Dx()), cmp.Or(o.Height, bounds.Dy())))
	if canvas.Rect.Size() == bounds.Size() {
		draw.Draw(canvas, canvas.Rect, file.picture, bounds.Min, draw.Src)
	} else {
		draw.BiLinear.Scale(canvas, canvas.Rect, file.picture, bounds, draw.Src, nil)
	}
	return planes(canvas, cmp.Or(o.Channels, file.channels()), turn), nil
}

type imageFile struct {
	picture image.Image
	format  string
	model   color.Model
	// header has the file's bytes at least as far as those that give its size.
	header []byte
}

func decodeImage(r io.Reader) (*imageFile, error) {
	in := buffered(r)
	start, err := firstBytes(in)
	if err != nil {
		return nil, err
	}
	start = bytes.Clone(start)
	if isAnimatedWebP(start) {
		return nil, badFile("it is an animated WebP, which cannot be read; save one frame as PNG")
	}
	var header bytes.Buffer
	config, format, err := image.DecodeConfig(io.TeeReader(in, &header))
	if errors.Is(err, image.ErrFormat) {
		return nil, notA("a PNG or a JPEG, nor a GIF, BMP, TIFF or WebP", start)
	}
	if err != nil {
		return nil, imageError("header", err)
	}
	if pixels := int64(config.Width) * int64(config.Height); pixels > maxPixels || pixels == 0 {
		return nil, badFile("it has %d by %d pixels, and may have from 1 to %d", config.Width, config.Height, maxPixels)
	}
	if format == "tiff" && isPlanarTIFF(header.Bytes()) {
		return nil, imageError("header", tiff.UnsupportedError("a plane for each channel"))
	}
	picture, _, err := image.Decode(io.MultiReader(bytes.NewReader(header.Bytes()), in))
	if err != nil {
		return nil, imageError("pixels", err)
	}
	if picture.Bounds().Empty() {
		return nil, badFile("its first picture has no pixels")
	}
	switch format {
	case "webp":
		widenWebPRange(picture)
	case "tiff":
		correctFaxTIFF(header.Bytes(), picture)
	}
	return &imageFile{picture: picture, format: format, model: config.ColorModel, header: header.Bytes()}, nil
}

// imageError tells a sound file that a decoder cannot read from a damaged one.
func imageError(part string, err error) error {
	unsupported := errors.Is(err, bmp.ErrUnsupported) || errors.As(err, new(tiff.UnsupportedError)) ||
		errors.As(err, new(jpeg.UnsupportedError)) || errors.As(err, new(png.UnsupportedError))
	if unsupported {
		return badFile("it is a variant of its format that cannot be read (%v); convert it to PNG", err)
	}
	return readError(part, err)
}

func (f *imageFile) channels() int {
	palette, _ := f.model.(color.Palette)
	// BMP has no grey form but a palette of greys.
	greyBMP := f.format == "bmp" && len(palette) > 0 && count(palette, isGrey) == len(palette)
	if greyBMP || f.model == color.GrayModel || f.model == color.Gray16Model {
		return 1
	}
	return 3
}

func isGrey(c color.Color) bool {
	r, g, b, _ := c.RGBA()
	return r == g && g == b
}

func planes(canvas *image.RGBA64, channels int, turn orientation) *tensor.Tensor {
	width, height := canvas.Rect.Dx(), canvas.Rect.Dy()
	if turn.transpose {
		width, height = height, width
	}
	pixels := height * width
	values := make([]float32, channels*pixels)
	for i := range pixels {
		p := canvas.RGBA64At(turn.stored(i%width, i/width, width, height))
		overWhite := func(x uint16) float64 { return min(1, float64(int(x)+0xffff-int(p.A))/0xffff) }
		r, g, b := overWhite(p.R), overWhite(p.G), overWhite(p.B)
		if channels == 1 {
			values[i] = float32(0.299*r + 0.587*g + 0.114*b) // the luma of ITU-R BT.601
		} else {
			values[i], values[i+pixels], values[i+2*pixels] = float32(r), float32(g), float32(b)
		}
	}
	return tensor.Of(values, channels, height, width)
}
