// Package picture writes the examples' images, and sheets of images and plots, as PNG.
package picture

import (
	"bytes"
	"image"
	"image/png"

	scale "golang.org/x/image/draw"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// pixels takes one grey or colour image, whose last axes are its height and width, and clamps it to [0, 1].
func pixels(t *tensor.Tensor) *image.RGBA {
	height, width := t.Size(-2), t.Size(-1)
	levels := t.Detach().As(tensor.CPU, tensor.Float32).Clamp(0, 1).MulScalar(255).Round()
	rgb := levels.Reshape(-1, height, width).Expand(3, height, width)
	opaque := tensor.Full(255, 1, height, width)
	return &image.RGBA{
		Pix:    tensor.Values[uint8](tensor.Concat(0, rgb, opaque).Permute(1, 2, 0)),
		Stride: 4 * width,
		Rect:   image.Rect(0, 0, width, height),
	}
}

// Save writes one grey or colour image.
func Save(path string, t *tensor.Tensor) error { return write(path, pixels(t)) }

func write(path string, m image.Image) error {
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		return err
	}
	if err := store.MakeFolder(store.Dir(path)); err != nil {
		return err
	}
	return store.WriteFile(path, file.Bytes())
}

// Image is a panel with one image, and over it any lines, whose points are in its pixels.
func Image(title string, t *tensor.Tensor, lines ...plotter.XYs) *plot.Plot {
	p := titled(title)
	p.HideAxes()
	p.X.Padding, p.Y.Padding = 0, 0
	p.Add(framed{pixels(t), lines})
	return p
}

type framed struct {
	*image.RGBA
	lines []plotter.XYs
}

// Plot implements plot.Plotter. It keeps the image's proportions, and its pixels sharp.
func (f framed) Plot(c draw.Canvas, _ *plot.Plot) {
	width, height := vg.Length(f.Rect.Dx()), vg.Length(f.Rect.Dy())
	pixel := min(c.Size().X/width, c.Size().Y/height)
	corner := vg.Point{X: c.Center().X - pixel*width/2, Y: c.Max.Y - pixel*height}
	c.Rectangle = vg.Rectangle{Min: corner, Max: corner.Add(vg.Point{X: pixel * width, Y: pixel * height})}
	shown := image.NewRGBA(image.Rect(0, 0, int(c.Size().X.Dots(dpi))+1, int(c.Size().Y.Dots(dpi))+1))
	scaler := scale.Scaler(scale.NearestNeighbor)
	if pixel.Dots(dpi) < 2 {
		scaler = scale.CatmullRom
	}
	scaler.Scale(shown, shown.Rect, f.RGBA, f.Rect, scale.Src, nil)
	c.DrawImage(c.Rectangle, shown)
	for _, line := range f.lines {
		var points []vg.Point
		for _, at := range line {
			x := c.Min.X + vg.Length(at.X+0.5)*pixel
			y := c.Max.Y - vg.Length(at.Y+0.5)*pixel
			points = append(points, vg.Point{X: x, Y: y})
		}
		c.StrokeLines(draw.LineStyle{Color: palette[1], Width: 0.8}, c.ClipLinesXY(points)...)
	}
}
