// Package format opens any file that holds state: a checkpoint, plain safetensors, PyTorch's, or shards of those
// with their index.
package format

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/format/pytorch"
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/format/widen"
	"github.com/ferry/ferry/internal/state"
)

// A File's header has been read. Its arrays can be fetched until it is closed.
type File struct {
	*state.Snapshot
	// Format is "ferry", "safetensors", "pytorch" or "shards".
	Format string
	// Summed is set if fetching an array checks a checksum.
	Summed bool
	// Torch is set for a file that PyTorch wrote, and for one that was converted from it. It has the same snapshot.
	Torch *pytorch.Run

	open []fs.File
	// checks read all that is stored.
	checks []func() error
}

// ErrFolder is the error for a path that is no file.
var ErrFolder = errors.New("it is a folder; name a checkpoint in it, or the index of its shards")

// An Opener is os.Open, or a file system's.
type Opener func(path string) (fs.File, error)

// Disk opens the machine's files.
func Disk(path string) (fs.File, error) { return os.Open(path) }

// Open tells the format by a file's first bytes, and an index of shards by its name.
func Open(open Opener, path string) (*File, error) {
	f, read := &File{}, (*File).read
	if strings.HasSuffix(strings.ToLower(path), ".json") {
		read = (*File).readShards
	}
	if err := read(f, open, path); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes what was opened for reading.
func (f *File) Close() {
	for _, file := range f.open {
		_ = file.Close()
	}
}

// Check reads the whole file, against its checksums if it has any.
func (f *File) Check() error {
	for _, check := range f.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) read(open Opener, path string) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	f.open = append(f.open, file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return ErrFolder
	}
	r, ok := file.(io.ReaderAt)
	if !ok {
		return errors.New("the file system cannot read at an offset")
	}
	start := make([]byte, filekind.Length)
	n, _ := r.ReadAt(start, 0) // the next read reports any error
	start = start[:n]
	if !safetensors.Begins(start) {
		if torchfile.Is(start) {
			return f.readTorch(r, info.Size())
		}
		if err := otherKind(start); err != nil {
			return err
		}
	}
	return f.readSafetensors(r, info.Size())
}

func (f *File) readTorch(r io.ReaderAt, size int64) error {
	pickled, err := torchfile.Read(r, size)
	if err != nil {
		return err
	}
	f.Snapshot, f.Format, f.Summed = pickled.Own, "pytorch", pickled.Summed
	f.checks = append(f.checks, pickled.Check)
	if pickled.Own != nil {
		return nil
	}
	return f.importTree(pickled.Root, size)
}

func (f *File) readSafetensors(r io.ReaderAt, size int64) error {
	s, err := checkpoint.Read(r, size)
	if err != nil {
		return err
	}
	f.Snapshot, f.Format, f.Summed = s, "ferry", checkpoint.IsOurs(s)
	if s.Foreign && s.Values == nil && s.Config == nil {
		f.Format = "safetensors"
	}
	arrays := s.Arrays // renaming makes another table
	f.checks = append(f.checks, func() error { return fetchAll(arrays) })
	if s.Pickle == nil {
		return nil
	}
	return f.importPickle(s.Pickle, size)
}

// importPickle replaces the snapshot by what its pickle says. size is the file's.
func (f *File) importPickle(outline []byte, size int64) error {
	root, err := torchfile.FromOutline(outline, f.Arrays, size)
	if err != nil {
		return err
	}
	return f.importTree(root, size)
}

func (f *File) importTree(root pickle.Value, size int64) (err error) {
	f.Torch, err = pytorch.Import(root, size)
	f.Snapshot = f.Torch.Snapshot
	return err
}

// ReadOrigin reads a file that an earlier release converted from PyTorch's as that file. It is loaded by its names,
// and has its Origin only for the way back.
func (f *File) ReadOrigin() error {
	size := int64(len(f.Origin))
	for _, a := range f.Arrays {
		size += int64(device.Count(a.Shape)) * int64(a.DType.Size())
	}
	return f.importPickle(f.Origin, size)
}

func fetchAll(arrays map[string]*state.Array) error {
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		t, err := arrays[name].Fetch()
		if err != nil && !errors.Is(err, widen.ErrRange) {
			return err
		}
		t.Free()
	}
	return nil
}

// Prepare renames entries, and matches PyTorch's optimizers and schedulers with root, which may be nil.
// It returns what does not fit.
func (f *File) Prepare(root any, rules []state.Renaming, opts state.Options) ([]state.Problem, error) {
	rename := f.Rename
	if f.Torch != nil {
		rename = f.Torch.Rename
	}
	if len(rules) > 0 {
		if clash := rename(rules); clash != "" {
			problem := state.Problem{Name: clash, Detail: "Rename gives this name to two entries"}
			return nil, &state.Mismatch{Problems: []state.Problem{problem}}
		}
	}
	if f.Torch == nil {
		return nil, nil
	}
	f.Torch.Drop(opts.Skip...)
	return f.Torch.Match(root, opts)
}
