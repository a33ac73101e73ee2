// Package torchfile reads and writes the files of torch.save, as torch/serialization.py defines them: a pickle whose
// tensors point into storages, which are the records of a zip archive or, in the legacy format, follow it.
//
// Reading has three steps. Package pickle decodes the pickle, and records its calls without making them. An
// interpreter then puts a value in the place of each call that it knows, and a placeholder in that of any other.
// Last, the result is measured, so that whoever walks it as a tree needs no limits of their own.
package torchfile

import (
	"bytes"
	"fmt"
	"io"

	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/state"
)

const (
	zipStart  = "PK\x03\x04"
	maxPickle = 1 << 30
	// A file may expand to freeBytes, and to expansion times its size beyond that.
	freeBytes, expansion = 64 << 20, 16
)

// A File is what torch.save was given.
type File struct {
	// Root is a tree of package pickle's plain values and containers, complex128, Device, *Placeholder and
	// *state.Array. A Global in it names a dtype. Arrays are read when they are fetched, and tensors that are the
	// same elements of the same storage are the same pointer.
	Root pickle.Value
	// Own is the whole state, in a file that ferry wrote.
	Own *state.Snapshot
	// Summed is set if the file has checksums.
	Summed bool

	storages *storages
}

// A Device is the name of one of PyTorch's, such as "cuda:0".
type Device string

// Is reports whether a file starts as those of torch.save do: as an archive, or with the legacy format's number.
func Is(start []byte) bool {
	return bytes.HasPrefix(start, []byte(zipStart)) || isLegacy(start) || isTar(start)
}

// A Fault is what is wrong with a file.
type Fault struct{ error }

func (f Fault) Error() string { return "not a PyTorch file that ferry reads: " + f.error.Error() }

// Unwrap gives the error that all damaged files share.
func (Fault) Unwrap() error { return safetensors.ErrFormat }

// Faultf makes a Fault.
func Faultf(format string, args ...any) error { return Fault{fmt.Errorf(format, args...)} }

// An OtherKind is the error for a sound file that is not what was asked for. Its text can follow "it is".
type OtherKind string

func (k OtherKind) Error() string { return "it is " + string(k) }

// A budget is how many more bytes a file may expand to.
type budget struct{ room int64 }

func newBudget(size int64) *budget { return &budget{freeBytes + expansion*size} }

func (b *budget) spend(bytes int64) error {
	b.room -= bytes
	if b.room < 0 {
		return Faultf("its tensors and values would take over %d times its size", expansion)
	}
	return nil
}

// Read reads a file's pickle, and none of its storages.
func Read(r io.ReaderAt, size int64) (*File, error) {
	f := &File{storages: &storages{byKey: map[string]*storage{}, budget: newBudget(size)}}
	start := make([]byte, filekind.Length)
	_, _ = r.ReadAt(start, 0) // the next read reports any error
	read := f.readLegacy
	switch {
	case bytes.HasPrefix(start, []byte(zipStart)):
		read = f.readZip
	case isTar(start) && !isLegacy(start):
		read = f.readTar
	}
	recorded, err := read(r, size)
	if err != nil {
		return nil, err
	}
	f.Root, err = interpret(recorded, f.storages.budget, size)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Check reads every storage against its checksum, whether or not ferry can read the tensors in it.
func (f *File) Check() error {
	for _, s := range f.storages.byKey {
		if _, err := s.open(); err != nil {
			return err
		}
	}
	return nil
}
