package data

import (
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

var (
	imageExtensions = []string{".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp"}
	// noteExtensions are those of the files that often lie beside images, and are surely none.
	noteExtensions = []string{".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".ini", ".db"}
)

// An ImageFolder is the dataset of the images under a folder, in the order of their paths, which
// are read when they are needed. Its columns are the image and, if there are Classes, its label.
type ImageFolder struct {
	Dataset
	// Classes are the names of the folders directly below, in order. As in torchvision, links to folders
	// and folders without images count too. There are none if an image lies in the folder itself.
	Classes []string
	Paths   []string
}

// OpenImageFolder lists the files that are named as those of [ReadImage]'s formats, apart from hidden ones.
// It follows symbolic links. A warning through log/slog names what it passes over, if that may be a picture.
// The sizes and channels that o leaves zero are taken from the first image, so that all have one shape.
func OpenImageFolder(dir string, o ImageOptions) (*ImageFolder, error) {
	if store.IsURL(dir) {
		return nil, fmt.Errorf("%s: %w: a folder of images must be on a disk, so copy or mount it there",
			store.Shown(dir), tensor.ErrArgument)
	}
	var found imageListing
	if err := found.walk(dir, nil); err != nil {
		return nil, err
	}
	if len(found.paths) == 0 {
		return nil, fmt.Errorf("%s: %w", dir, found.noImagesError())
	}
	for _, message := range found.warnings() {
		slog.Warn("data: "+message, "folder", dir)
	}
	f := &ImageFolder{Paths: found.paths}
	labelled := found.unlabelled == nil
	if labelled {
		f.Classes = found.classes
	}
	read := func(i int) (*tensor.Tensor, error) {
		return ReadFile(f.Paths[i], func(r io.Reader) (*tensor.Tensor, error) { return ReadImage(r, o) })
	}
	first, err := read(0)
	if err != nil {
		return nil, err
	}
	o.Channels, o.Height, o.Width = first.Size(0), first.Size(1), first.Size(2)
	f.Dataset = Samples(len(f.Paths), func(i int) (Sample, error) {
		picture, err := read(i)
		if !labelled {
			return Sample{picture}, err
		}
		return Sample{picture, tensor.Of(found.labels[i : i+1]).Squeeze()}, err
	})
	return f, nil
}

// An imageListing is what a walk through a folder has found.
type imageListing struct {
	classes, emptyClasses []string
	paths                 []string
	labels                []int
	// unlabelled are the images in the top folder itself.
	unlabelled []string
	// passedOver has each path with its reason.
	passedOver []string
}

// walk lists dir, which lies within the folders above.
func (l *imageListing) walk(dir string, above []fs.FileInfo) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s: %w", dir, badFile("it is a file, and not a folder of images"))
	}
	if slices.ContainsFunc(above, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
		l.passOver(dir, "a link to a folder above it")
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := l.add(filepath.Join(dir, entry.Name()), entry, append(above, info)); err != nil {
			return err
		}
	}
	return nil
}

func (l *imageListing) add(path string, entry fs.DirEntry, above []fs.FileInfo) error {
	if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX" {
		l.passOverHidden(path)
		return nil
	}
	isFolder, isBrokenLink := entry.IsDir(), false
	if entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 { // a junction of Windows is irregular
		target, err := os.Stat(path)
		isFolder, isBrokenLink = err == nil && target.IsDir(), err != nil
	}
	atTop := len(above) == 1
	switch {
	case isFolder && atTop:
		return l.addClass(path, above)
	case isFolder:
		return l.walk(path, above)
	case hasExtension(path, imageExtensions):
		l.paths = append(l.paths, path)
		l.labels = append(l.labels, len(l.classes)-1)
		if atTop {
			l.unlabelled = append(l.unlabelled, strconv.Quote(entry.Name()))
		}
	case isBrokenLink:
		l.passOver(path, "a broken link")
	case !hasExtension(path, noteExtensions):
		l.passOver(path, "another ending")
	}
	return nil
}

func (l *imageListing) addClass(dir string, above []fs.FileInfo) error {
	name := filepath.Base(dir)
	before := len(l.paths)
	l.classes = append(l.classes, name)
	err := l.walk(dir, above)
	if len(l.paths) == before {
		l.emptyClasses = append(l.emptyClasses, strconv.Quote(name))
	}
	return err
}

// passOverHidden notes a hidden file or folder if it is an image or holds one.
func (l *imageListing) passOverHidden(hidden string) {
	// What cannot be listed here would not have been read anyway. Unlike filepath's, this walk enters a linked root.
	parent, name := os.DirFS(filepath.Dir(hidden)), filepath.Base(hidden)
	_ = fs.WalkDir(parent, name, func(path string, _ fs.DirEntry, _ error) error {
		if hasExtension(path, imageExtensions) && !isAppleDouble(filepath.Base(path)) {
			l.passOver(hidden, "hidden")
			return fs.SkipAll
		}
		return nil
	})
}

func (l *imageListing) passOver(path, reason string) {
	l.passedOver = append(l.passedOver, fmt.Sprintf("%q (%s)", path, reason))
}

func hasExtension(path string, extensions []string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func (l *imageListing) noImagesError() error {
	message := "it holds no file that ends in " + listed(imageExtensions)
	if l.passedOver != nil {
		message += "; passed over: " + listed(l.passedOver)
	}
	return badFile("%s", message)
}

func (l *imageListing) warnings() (messages []string) {
	if l.passedOver != nil {
		messages = append(messages, "passed over in the folder of images: "+listed(l.passedOver))
	}
	switch {
	case l.unlabelled != nil && len(l.unlabelled) < len(l.paths):
		messages = append(messages, "no image has a label, since some are in no class's folder: "+listed(l.unlabelled))
	case l.unlabelled == nil && l.emptyClasses != nil:
		messages = append(messages, "classes that have a number but no image: "+listed(l.emptyClasses))
	}
	return messages
}
