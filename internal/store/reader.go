package store

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
)

// A Reader is an open file of a known size.
type Reader struct {
	io.Closer
	Size int64

	ranges  io.ReaderAt
	failure atomic.Pointer[error]
}

// ErrFolder is the error for opening a folder as a file.
var ErrFolder = errors.New("it is a folder; name a checkpoint in it, or the index of its shards")

// OpenReader opens a file for reading by ranges. files is a Store, or any other file system whose files allow that.
func OpenReader(files fs.FS, path string) (_ *Reader, err error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, ErrFolder
	}
	ranges, ok := file.(io.ReaderAt)
	if !ok {
		return nil, errNoRanges
	}
	return &Reader{Closer: file, Size: info.Size(), ranges: ranges}, nil
}

var errNoRanges = errors.New("the file system cannot read at an offset")

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(data []byte, offset int64) (int, error) {
	n, err := r.ranges.ReadAt(data, offset)
	if err != nil && offset >= 0 && offset < r.Size && !errors.Is(err, io.EOF) {
		r.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}

// Failure is the first error of a read that was no fault of the file's contents. A parser may have taken it for damage.
func (r *Reader) Failure() error {
	if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// ReadSize is the most that one read of r should ask for. For a file on a disk that is the given size. A bucket
// makes a request for each read, and splits a long one into several at once.
func ReadSize(r io.ReaderAt, onDisk int) int {
	switch r := r.(type) {
	case *Reader:
		return ReadSize(r.ranges, onDisk)
	case cancellableFile:
		return ReadSize(r.ranges, onDisk)
	case interface{ ReadSize() int }:
		return r.ReadSize()
	}
	return onDisk
}
