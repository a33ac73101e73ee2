package main

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/tensor"
)

// A task is labelled images [3, size, size], normalised as ImageNet's weights expect.
type task struct {
	classes           []string
	training, heldOut data.Dataset
	// files tells one folder from another.
	files []string
}

// normalized takes channels from 0 to 1. One channel stands for all three.
func normalized(image *tensor.Tensor) *tensor.Tensor {
	mean := tensor.Of([]float32{0.485, 0.456, 0.406}, 3, 1, 1)
	std := tensor.Of([]float32{0.229, 0.224, 0.225}, 3, 1, 1)
	return image.Sub(mean).Div(std)
}

// mirrored is an augmentation that flips half of the images.
func mirrored(rng *tensor.RNG, s data.Sample) data.Sample {
	if rng.Uniform().Item() < 0.5 {
		return s
	}
	return data.Sample{s[0].Flip(2), s[1]}
}

// A listing has the paths of each class's images.
type listing map[string][]string

// readTask reads a folder with one for each class, or with train and val that each have those.
func readTask(p *program.Program, dir string, size int) (*task, error) {
	trainingDir, heldOutDir := findSplits(dir)
	training, err := list(trainingDir)
	if err != nil {
		return nil, err
	}
	t := &task{classes: slices.Sorted(maps.Keys(training))}
	if len(t.classes) < 2 {
		return nil, fmt.Errorf("%s has images of only one class, %q", trainingDir, t.classes[0])
	}
	var heldOut listing
	if heldOutDir == "" {
		heldOut = training.takeEveryFifth()
		p.Notef("there is no folder val with classes in it, so every fifth image of each class is held out")
	} else if heldOut, err = list(heldOutDir); err != nil {
		return nil, err
	}
	for _, class := range slices.Sorted(maps.Keys(heldOut)) {
		if training[class] == nil {
			return nil, fmt.Errorf("%s has the class %q, and %s does not", heldOutDir, class, trainingDir)
		}
	}
	t.training, t.heldOut = t.dataset(dir, training, size), t.dataset(dir, heldOut, size)
	if t.heldOut.Len() == 0 {
		return nil, fmt.Errorf("%s has one image of each class, which leaves none to measure on", trainingDir)
	}
	return t, nil
}

func list(dir string) (listing, error) {
	folder, err := data.OpenImageFolder(dir, data.ImageOptions{})
	if err != nil {
		return nil, err
	}
	if folder.Classes == nil {
		return nil, fmt.Errorf("%s has images that are in no class's folder; give each class one of its name", dir)
	}
	l := listing{}
	for _, path := range folder.Paths {
		class, _, _ := strings.Cut(relative(dir, path), "/")
		l[class] = append(l[class], path)
	}
	return l, nil
}

func relative(dir, path string) string {
	within, _ := filepath.Rel(dir, path) // the path was made from dir
	return filepath.ToSlash(within)
}

// takeEveryFifth moves images to a new listing. It starts with each class's second, so a class of two has one in each.
func (l listing) takeEveryFifth() listing {
	taken := listing{}
	for class, paths := range l {
		var kept []string
		for i, path := range paths {
			if i%5 == 1 {
				taken[class] = append(taken[class], path)
			} else {
				kept = append(kept, path)
			}
		}
		l[class] = kept
	}
	return taken
}

// dataset reads each image when it is needed, and stretches it to a square.
func (t *task) dataset(dir string, l listing, size int) data.Dataset {
	var paths []string
	var labels []int
	for label, class := range t.classes {
		for _, path := range l[class] {
			paths, labels = append(paths, path), append(labels, label)
			t.files = append(t.files, relative(dir, path))
		}
	}
	read := func(r io.Reader) (*tensor.Tensor, error) {
		return data.ReadImage(r, data.ImageOptions{Channels: 3, Height: size, Width: size, FollowOrientation: true})
	}
	return data.Samples(len(paths), func(i int) (data.Sample, error) {
		image, err := data.ReadFile(paths[i], read)
		if err != nil {
			return nil, err
		}
		return data.Sample{normalized(image), tensor.Of(labels[i : i+1]).Squeeze()}, nil
	})
}
