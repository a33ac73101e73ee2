package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/picture"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// pairFiles are the flags that apply and refine share.
type pairFiles struct {
	model, moving, fixed      string
	movingLabels, fixedLabels string
	out, field, labelsOut     string
}

func (f *pairFiles) addOptionalFlags(p *program.Program) {
	p.StringVar(&f.movingLabels, "moving-labels", "", "label map `file` to be deformed with -moving")
	p.StringVar(&f.fixedLabels, "fixed-labels", "", "label map `file` of -fixed, for Dice")
	p.StringVar(&f.out, "out", "", "`file` for the deformed image (default: warped.png or warped.nii.gz in -dir)")
	p.StringVar(&f.field, "field", "", "NIfTI `file` for the deformation (default: field.nii.gz in -dir)")
	p.StringVar(&f.labelsOut, "labels-out", "", "`file` for the deformed labels (default: warped-labels in -dir)")
}

func (f *pairFiles) check() error {
	if f.movingLabels == "" && cmp.Or(f.fixedLabels, f.labelsOut) != "" {
		return program.Misuse("-fixed-labels and -labels-out need -moving-labels")
	}
	for _, path := range []string{f.moving, f.movingLabels, f.fixedLabels, f.out, f.labelsOut} {
		if path != "" && namesVolume(path) != namesVolume(f.fixed) {
			return program.Misuse("%s and %s must both be images, or both be .nii or .nii.gz volumes", path, f.fixed)
		}
	}
	return nil
}

// prepareOutputs fills in their defaults, makes their folders, and sees that each is a file of its own.
func (f *pairFiles) prepareOutputs(p *program.Program) error {
	if err := p.NeedsDisk(); err != nil {
		return err
	}
	suffix := ".png"
	if namesVolume(f.fixed) {
		suffix = ".nii.gz"
	}
	f.out = cmp.Or(f.out, p.Path("warped"+suffix))
	f.field = cmp.Or(f.field, p.Path("field.nii.gz"))
	f.labelsOut = cmp.Or(f.labelsOut, p.Path("warped-labels"+suffix))
	outputs := []string{f.out, f.field}
	if f.movingLabels != "" {
		outputs = append(outputs, f.labelsOut)
	}
	for i, path := range outputs {
		if (namesVolume(path) || path == f.field) && extension(path) != ".nii" {
			return program.Misuse("%s will be a NIfTI-1 file, so its name must end in .nii or .nii.gz", path)
		}
		if slices.ContainsFunc(outputs[:i], func(o string) bool { return filepath.Clean(o) == filepath.Clean(path) }) {
			return program.Misuse("%s is named for two of -out, -field and -labels-out", path)
		}
		if err := program.Output(path, f.model, f.moving, f.fixed, f.movingLabels, f.fixedLabels); err != nil {
			return err
		}
	}
	return os.MkdirAll(p.Dir, 0o777)
}

// A pair is what was read from pairFiles. Label maps that were not given have no values.
type pair struct {
	files                     *pairFiles
	moving, fixed             scan
	movingLabels, fixedLabels scan
	// unwarped is moving on the grid of fixed.
	unwarped scan
}

func (f *pairFiles) read(p *program.Program) (_ *pair, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	in := &pair{files: f}
	in.fixed, err = readScan(p, f.fixed, data.ImageOptions{})
	if err != nil {
		return nil, err
	}
	sameSize := data.ImageOptions{Height: in.fixed.values.Size(-2), Width: in.fixed.values.Size(-1)}
	in.moving, err = readScan(p, f.moving, sameSize)
	if err != nil {
		return nil, err
	}
	in.unwarped, err = in.moving.onto(in.fixed)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", f.moving, f.fixed, err)
	}
	if f.movingLabels != "" {
		in.movingLabels, err = readLabels(p, f.movingLabels)
	}
	if f.fixedLabels != "" && err == nil {
		in.fixedLabels, err = readLabels(p, f.fixedLabels)
	}
	return in, err
}

// grey returns the two in one channel near [0, 1], with these sides.
func (in *pair) grey(p *program.Program, sides []int) (moving, fixed *tensor.Tensor, err error) {
	if in.fixed.isVolume() {
		both := tensor.Concat(0, resize(in.unwarped.values, sides), resize(in.fixed.values, sides))
		halves := normalised(both).Chunk(0, 2)
		return halves[0], halves[1], nil
	}
	// An image is shrunk as those for training were.
	options := data.ImageOptions{Channels: 1, Height: sides[0], Width: sides[1]}
	first, firstErr := readScan(p, in.files.moving, options)
	second, secondErr := readScan(p, in.files.fixed, options)
	return first.values, second.values, cmp.Or(firstErr, secondErr)
}

// finish applies a shift of any size, writes the results, and prints how much of the error is left.
func (in *pair) finish(p *program.Program, shift *tensor.Tensor) error {
	f, sheet := in.files, p.Path("registration.png")
	places := placesOf(shift, in.fixed.sides())
	warped := in.moving.readAt(places, in.fixed)
	if err := cmp.Or(
		warped.save(f.out),
		in.fixed.saveShift(f.field, places),
		picture.Sheet(sheet, drawRow(in.unwarped.values, in.fixed.values, warped.values, places)),
	); err != nil {
		return err
	}
	p.Printf("wrote %s, %s and %s\n", f.out, f.field, sheet)
	if err := in.finishLabels(p, places); err != nil {
		return err
	}
	distance := func(s scan) float64 { return nn.MSE(s.values.Mean(1), in.fixed.values.Mean(1)).Item() }
	p.Printf("ratio %.4f\n", ratio(distance(warped), distance(in.unwarped)))
	return nil
}

func (in *pair) finishLabels(p *program.Program, places *tensor.Tensor) error {
	if in.files.movingLabels == "" {
		return nil
	}
	warped := in.movingLabels.nearestAt(places, in.fixed)
	if err := warped.saveLabels(in.files.labelsOut); err != nil {
		return err
	}
	p.Printf("wrote %s\n", in.files.labelsOut)
	if in.files.fixedLabels != "" {
		own := grid(in.fixed.sides()...)
		reportDice(p, in.fixedLabels.nearestAt(own, in.fixed), in.movingLabels.nearestAt(own, in.fixed), warped)
	}
	return nil
}
