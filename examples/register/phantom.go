package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/tensor"
)

// A phantom is a made-up head: ellipsoids in the cube [-1, 1]³, seen through a random smooth deformation, with noise.

const phantomSide = 64

// Each of the organs covers those before it, and its label is its place in the list, from 1.
var organs = []struct {
	centre, radii [3]float64
	brightness    float64
}{
	{[3]float64{0, 0, 0}, [3]float64{0.70, 0.78, 0.66}, 0.45},
	{[3]float64{0, 0, 0}, [3]float64{0.54, 0.62, 0.50}, 0.75},
	{[3]float64{0, -0.12, -0.20}, [3]float64{0.26, 0.30, 0.11}, 0.15},
	{[3]float64{0, -0.12, 0.20}, [3]float64{0.26, 0.30, 0.11}, 0.15},
	{[3]float64{0.05, 0.36, 0}, [3]float64{0.18, 0.13, 0.22}, 1},
}

// A wave moves points along one axis.
type wave struct {
	frequency [3]float64
	phase     float64
}

func phantom(seed uint64, number, side int) (volume, labels scan) {
	const amplitude, noise = 0.06, 0.01
	random := rand.New(rand.NewPCG(seed, uint64(number)))
	waves := make([]wave, 9)
	for i := range waves {
		waves[i].phase = 2 * math.Pi * random.Float64()
		for d := range 3 {
			waves[i].frequency[d] = 7 * (random.Float64() - 0.5)
		}
	}
	values, numbers := make([]float32, side*side*side), make([]float32, side*side*side)
	for i := range values {
		var own [3]float64
		for d, index := range [3]int{i / side / side, i / side % side, i % side} {
			own[d] = float64(2*index+1)/float64(side) - 1
		}
		point := own
		for k, w := range waves {
			angle := w.phase + w.frequency[0]*own[0] + w.frequency[1]*own[1] + w.frequency[2]*own[2]
			point[k%3] += amplitude * math.Sin(angle)
		}
		brightness, label := tissueAt(point, 2/float64(side))
		values[i] = float32(brightness + noise*random.NormFloat64())
		numbers[i] = float32(label)
	}

	const millimetres, scannerSpace = 2, 1
	size := 192 / float32(side)
	h := &header{Pixdim: [8]float32{1, size, size, size}, Units: millimetres, QformCode: scannerSpace}
	return scan{tensor.Of(values, 1, 1, side, side, side), h}, scan{tensor.Of(numbers, 1, 1, side, side, side), h}
}

// tissueAt blurs the brightness over about one voxel's width.
func tissueAt(point [3]float64, width float64) (brightness float64, label int) {
	for i, organ := range organs {
		var squares float64
		for d := range point {
			along := (point[d] - organ.centre[d]) / organ.radii[d]
			squares += along * along
		}
		depth := (1 - math.Sqrt(squares)) * organ.radii[2] / width
		brightness += (organ.brightness - brightness) * min(max(depth+0.5, 0), 1)
		if depth > 0 {
			label = i + 1
		}
	}
	return brightness, label
}

// writePhantom writes a volume in the folder images of dir, and its label map in the folder labels.
func writePhantom(dir string, seed uint64, number, side int) (volumePath, labelsPath string, err error) {
	name := fmt.Sprintf("%03d.nii", number)
	volumePath, labelsPath = filepath.Join(dir, "images", name), filepath.Join(dir, "labels", name)
	volume, labels := phantom(seed, number, side)
	return volumePath, labelsPath, cmp.Or(
		os.MkdirAll(filepath.Dir(volumePath), 0o777),
		os.MkdirAll(filepath.Dir(labelsPath), 0o777),
		volume.save(volumePath),
		labels.saveLabels(labelsPath))
}

func (f *pairFiles) usePhantoms(p *program.Program) (err error) {
	if err := p.NeedsDisk(); err != nil {
		return err
	}
	dir := p.Path("phantoms")
	p.Printf("two phantoms of %d³ voxels, in %s\n", phantomSide, dir)
	f.moving, f.movingLabels, err = writePhantom(dir, p.Seed, 0, phantomSide)
	if err != nil {
		return err
	}
	f.fixed, f.fixedLabels, err = writePhantom(dir, p.Seed, 1, phantomSide)
	return err
}

func writePhantoms(p *program.Program, args []string) error {
	count := p.Int("count", 32, "`number` of volumes")
	if err := cmp.Or(p.Parse(args), p.NeedsDisk()); err != nil {
		return err
	}
	if *count < 1 {
		return program.Misuse("-count is %d, and must be positive", *count)
	}
	for number := range *count {
		if _, _, err := writePhantom(p.Dir, p.Seed, number, phantomSide); err != nil {
			return err
		}
	}
	p.Printf("wrote %s and %s\nvolumes %d\n", p.Path("images"), p.Path("labels"), *count)
	return nil
}
