// Package store is the seam through which ferry changes files, so that tests can fail
// any call and see what a power cut would leave.
package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// An Op is a kind of call.
type Op string

// The calls. Only a Rename has a second path.
const (
	Creating      Op = "create"
	Writing       Op = "write"
	Truncating    Op = "truncate"
	Syncing       Op = "sync"
	Renaming      Op = "rename"
	Removing      Op = "remove"
	SyncingFolder Op = "sync folder"
)

// Intercept makes each call. Only tests replace it.
var Intercept = func(_ Op, _, _ string, call func() error) error { return call() }

// A File is open for writing.
type File struct{ os *os.File }

// Create opens a file for writing, with more flags of os.OpenFile.
func Create(path string, flags int) (File, error) { return create(path, flags, 0o666) }

func create(path string, flags int, mode fs.FileMode) (f File, err error) {
	err = Intercept(Creating, path, "", func() (err error) {
		f.os, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, mode)
		return err
	})
	return f, err
}

// Write implements io.Writer.
func (f File) Write(data []byte) (n int, err error) {
	err = Intercept(Writing, f.os.Name(), "", func() (err error) {
		n, err = f.os.Write(data)
		return err
	})
	return n, err
}

// WriteAt implements io.WriterAt.
func (f File) WriteAt(data []byte, offset int64) (n int, err error) {
	err = Intercept(Writing, f.os.Name(), "", func() (err error) {
		n, err = f.os.WriteAt(data, offset)
		return err
	})
	return n, err
}

// Truncate sets the size.
func (f File) Truncate(size int64) error {
	return Intercept(Truncating, f.os.Name(), "", func() error { return f.os.Truncate(size) })
}

// Sync makes the contents durable.
func (f File) Sync() error { return Intercept(Syncing, f.os.Name(), "", f.os.Sync) }

// Close does nothing to a file that is not open.
func (f File) Close() error {
	if f.os == nil {
		return nil
	}
	return f.os.Close()
}

// Rename is os.Rename. On Windows a file cannot be renamed or replaced while a scanner or a reader has it open, so
// there it tries for about two seconds.
func Rename(from, to string) error {
	const longestPause = 1024 * time.Millisecond
	for pause := time.Millisecond; ; pause *= 2 {
		err := Intercept(Renaming, from, to, func() error { return os.Rename(from, to) })
		if err == nil || !isBusy(err) || pause > longestPause {
			return err
		}
		time.Sleep(pause)
	}
}

// isBusy reports whether an error may only mean that another program has the file open. Tests replace it.
var isBusy = func(err error) bool {
	const accessDenied, sharingViolation = syscall.Errno(5), syscall.Errno(32)
	return runtime.GOOS == "windows" && (errors.Is(err, accessDenied) || errors.Is(err, sharingViolation))
}

// MakeFolder is os.MkdirAll, after which the folder's name is durable if its parent can be read.
func MakeFolder(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	_ = SyncFolder(filepath.Dir(filepath.Clean(dir)))
	return nil
}

// Remove is os.Remove.
func Remove(path string) error {
	return Intercept(Removing, path, "", func() error { return os.Remove(path) })
}

// SyncFolder makes the names in dir durable, on the systems and file systems that can.
func SyncFolder(dir string) error {
	return Intercept(SyncingFolder, dir, "", func() error {
		if runtime.GOOS == "windows" {
			return nil
		}
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		if err = f.Sync(); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
			err = nil
		}
		return errors.Join(err, f.Close())
	})
}
