// Package format opens any file that holds state: a checkpoint, plain safetensors, PyTorch's, or shards of those
// with their index. Each format is a folder below this one, and a [reader] here. Whatever the format, [Open] gives a
// [File], whose snapshot is restored like any other.
//
// The log of metrics and TensorBoard's events hold no state, so package metrics has no reader here.
package format

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/ferry/ferry/internal/format/pytorch"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// A Name is that of a format.
type Name string

// The formats.
const (
	Ferry       Name = "ferry"
	Safetensors Name = "safetensors"
	PyTorch     Name = "pytorch"
	Shards      Name = "shards"
)

// A File's header has been read. Its arrays can be fetched until it is closed.
type File struct {
	*state.Snapshot
	Format Name
	// Summed is set if fetching an array checks a checksum.
	Summed bool
	// Torch is set for a file that PyTorch wrote, and for one that was converted from it. It has the same snapshot.
	// Only a conversion needs it.
	Torch *pytorch.Run

	open []*store.Reader
	// checks read all that is stored.
	checks []func() error
}

// Open tells the format by a file's first bytes, and an index of shards by its name. files is a store.Store, or any
// other file system whose files are an io.ReaderAt.
func Open(files fs.FS, path string) (*File, error) {
	if strings.HasSuffix(strings.ToLower(path), ".json") {
		return openShards(files, path)
	}
	return openSingle(files, path)
}

func openSingle(files fs.FS, path string) (*File, error) {
	source, err := store.OpenReader(files, path)
	if err != nil {
		return nil, err
	}
	f, err := read(source, source.Size)
	if err != nil {
		_ = source.Close()
		return nil, cmp.Or(source.Failure(), err)
	}
	f.open = append(f.open, source)
	if err := source.Failure(); err != nil {
		f.Close() // a parser has passed over what it could not read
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

// Cause returns the failure of a disk or a network that has led to err, or else err. A parser may have called the file
// damaged for it.
func (f *File) Cause(err error) error {
	for _, file := range f.open {
		if failure := file.Failure(); err != nil && failure != nil {
			return failure
		}
	}
	return err
}

// Check reads the whole file, against its checksums if it has any.
func (f *File) Check() error {
	for _, check := range f.checks {
		if err := check(); err != nil {
			return f.Cause(err)
		}
	}
	return nil
}

// Drop leaves out what the patterns choose.
func (f *File) Drop(patterns ...string) {
	if f.Torch != nil {
		f.Torch.Drop(patterns...)
	} else {
		f.Snapshot.Drop(patterns...)
	}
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
