package format

import (
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/format/pytorch"
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/format/widen"
	"github.com/ferry/ferry/internal/state"
)

// A reader knows one format.
type reader interface {
	// begins reports whether a file of the format may start with these bytes.
	begins(start []byte) bool
	// read reads no more than the header. It leaves the arrays to be fetched from r.
	read(r io.ReaderAt, size int64) (*File, error)
}

// readers are asked in this order, since a safetensors header's length can look like the start of a pickle.
var readers = []reader{safetensorsReader{}, torchReader{}}

func read(r io.ReaderAt, size int64) (*File, error) {
	start := make([]byte, filekind.Length)
	n, _ := r.ReadAt(start, 0) // the next read reports any error
	start = start[:n]
	for _, format := range readers {
		if format.begins(start) {
			return format.read(r, size)
		}
	}
	if err := otherKind(start); err != nil {
		return nil, err
	}
	// It is most likely a damaged checkpoint, and that reader says how.
	return safetensorsReader{}.read(r, size)
}

// safetensorsReader is for ferry's checkpoints too.
type safetensorsReader struct{}

func (safetensorsReader) begins(start []byte) bool { return safetensors.Begins(start) }

func (safetensorsReader) read(r io.ReaderAt, size int64) (*File, error) {
	s, err := checkpoint.Read(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{Snapshot: s, Format: Ferry, Summed: checkpoint.IsOurs(s)}
	if s.Foreign && s.Values == nil && s.Config == nil {
		f.Format = Safetensors
	}
	arrays := s.Arrays // renaming makes another table
	f.checks = append(f.checks, func() error { return fetchAll(arrays) })
	if s.Pickle == nil {
		return f, nil
	}
	return f, f.importPickle(s.Pickle, size)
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

type torchReader struct{}

func (torchReader) begins(start []byte) bool { return torchfile.Is(start) }

func (torchReader) read(r io.ReaderAt, size int64) (*File, error) {
	pickled, err := torchfile.Read(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{Snapshot: pickled.Own, Format: PyTorch, Summed: pickled.Summed}
	f.checks = append(f.checks, pickled.Check)
	if pickled.Own != nil {
		return f, nil
	}
	return f, f.importTree(pickled.Root, size)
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
	return f.importPickle(f.Origin, int64(len(f.Origin)+f.Size()))
}
