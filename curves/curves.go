// Package curves draws a run's metrics. It is apart from package train so that only the
// programs that want a picture carry a plotting library.
package curves

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/ferry/ferry/internal/format/metrics"
	"github.com/ferry/ferry/internal/store"
)

// A run is panels of named curves, and the steps that are marked across all of them.
type run struct {
	panels map[string]map[string]plotter.XYs
	marks  map[int]string
	last   int
}

// Save draws the metrics in a trainer's Dir as a PNG file at path: the loss with its validation, each
// other metric, and the learning rate. Dashed lines show where the run was resumed or moved.
func Save(dir, path string) error {
	r, err := read(dir)
	if err != nil {
		return err
	}
	names := slices.SortedFunc(maps.Keys(r.panels), func(a, b string) int {
		rank := map[string]int{"loss": -1, "learning rate": 1}
		return cmp.Or(rank[a]-rank[b], cmp.Compare(a, b))
	})
	const mostPanels = 24
	names = names[:min(len(names), mostPanels)]
	plots := make([][]*plot.Plot, len(names))
	for i, name := range names {
		p, err := r.panel(name, i == 0)
		if err != nil {
			return err
		}
		plots[i] = []*plot.Plot{p}
	}
	plots[len(plots)-1][0].X.Label.Text = "step"
	picture := vgimg.NewWith(vgimg.UseWH(8*vg.Inch, vg.Length(len(plots))*2.2*vg.Inch), vgimg.UseDPI(110))
	tiles := draw.Tiles{Rows: len(plots), Cols: 1, PadY: 10, PadTop: 8, PadBottom: 4, PadLeft: 4, PadRight: 14}
	for i, canvas := range plot.Align(plots, tiles, draw.New(picture)) {
		plots[i][0].Draw(canvas[0])
	}
	return store.Put(path, func(w io.Writer) error {
		_, err := vgimg.PngCanvas{Canvas: picture}.WriteTo(w)
		return err
	})
}

func read(dir string) (*run, error) {
	path := store.Join(dir, metrics.FileName)
	f, err := store.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := &run{panels: map[string]map[string]plotter.XYs{}, marks: map[int]string{}}
	if err := metrics.Scan(f, r.add); err != nil {
		return nil, err
	}
	if len(r.panels) == 0 {
		return nil, fmt.Errorf("%s has no metrics yet", store.Shown(path))
	}
	return r, nil
}

func (r *run) add(record metrics.Record) {
	point := func(panel, curve string, y *metrics.Number) {
		if y != nil && math.Abs(float64(*y)) < 1e100 {
			if r.panels[panel] == nil {
				r.panels[panel] = map[string]plotter.XYs{}
			}
			r.panels[panel][curve] = append(r.panels[panel][curve], plotter.XY{X: float64(record.Step), Y: float64(*y)})
		}
	}
	point("loss", "training", record.Loss)
	point("learning rate", "training", record.LR)
	for name, y := range record.Values {
		point(name, "training", &y)
	}
	for name, y := range record.Validation {
		point(name, "validation", &y)
	}
	for _, step := range record.Resumed {
		r.marks[step] = "resumed"
	}
	for _, step := range record.Moved {
		r.marks[step] = cmp.Or(r.marks[step], "moved") + ": " + record.Placement
	}
	r.last = record.Step
}

func (r *run) panel(name string, labelled bool) (*plot.Plot, error) {
	p := plot.New()
	p.Y.Label.Text = name
	p.Legend.Top = true
	for i, curve := range []string{"training", "validation"} {
		points := thinned(r.panels[name][curve])
		if len(points) == 0 {
			continue
		}
		line, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		ink := plotutil.DarkColors[2-2*i]
		line.Color = ink
		dots.GlyphStyle = draw.GlyphStyle{Color: ink, Shape: draw.CircleGlyph{}, Radius: 2}
		p.Add(line)
		if len(points) <= 30 {
			p.Add(dots)
		}
		if r.panels[name]["validation"] != nil {
			p.Legend.Add(curve, line)
		}
	}
	p.Add(marks{r, labelled})
	p.X.Min, p.X.Max = 0, float64(r.last)
	return p, nil
}

// thinned averages neighbours, where there are more points than a picture has pixels.
func thinned(points plotter.XYs) (fewer plotter.XYs) {
	for group := range slices.Chunk(points, len(points)/1500+1) {
		var mean plotter.XY
		for _, p := range group {
			mean.X += p.X / float64(len(group))
			mean.Y += p.Y / float64(len(group))
		}
		fewer = append(fewer, mean)
	}
	return fewer
}

type marks struct {
	*run
	labelled bool
}

// Plot implements plot.Plotter. It leaves out a label that would lie on the one before.
func (m marks) Plot(c draw.Canvas, p *plot.Plot) {
	toX, _ := p.Transforms(&c)
	dashed := draw.LineStyle{Color: color.Gray{Y: 130}, Width: 0.7, Dashes: []vg.Length{3, 3}}
	style := p.X.Tick.Label
	style.XAlign, style.YAlign = draw.XLeft, draw.YTop
	style.Color = color.Gray{Y: 90}
	free := c.Min.X // where the last label ends
	for _, step := range slices.Sorted(maps.Keys(m.marks)) {
		x := toX(float64(step))
		c.StrokeLine2(dashed, x, c.Min.Y, x, c.Max.Y)
		if m.labelled && x >= free {
			c.FillText(style, vg.Point{X: x + 2, Y: c.Max.Y}, m.marks[step])
			free = x + style.Width(m.marks[step]+"  ")
		}
	}
}
