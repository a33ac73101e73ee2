package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// Disk is the Store of the machine's own files. Its zero value is ready for use.
type Disk struct {
	// FileSystem makes every change to a file. Nil means [OS].
	FileSystem FileSystem
}

// newFileMode leaves the permissions to the umask.
const newFileMode fs.FileMode = 0o666

func (d Disk) system() FileSystem {
	if d.FileSystem == nil {
		return OS{}
	}
	return d.FileSystem
}

// Open implements [Store].
func (Disk) Open(path string) (fs.File, error) { return os.Open(path) }

// Stat implements [Store].
func (Disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// List implements [Store].
func (Disk) List(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

// change opens a file for the time of one call.
func (d Disk) change(path string, flags int, call func(File) error) error {
	f, err := d.system().Create(path, flags, newFileMode)
	if err != nil {
		return err
	}
	return errors.Join(call(f), f.Close())
}

// Append implements [Store].
func (d Disk) Append(path string, data []byte) (n int, err error) {
	err = d.change(path, os.O_APPEND, func(f File) (err error) {
		n, err = f.Write(data)
		return err
	})
	return n, err
}

// Empty implements [Store].
func (d Disk) Empty(path string) error {
	return d.change(path, 0, func(f File) error { return f.Truncate(0) })
}

// Sync implements [Store].
func (d Disk) Sync(path string) error { return d.change(path, 0, File.Sync) }

// Rename implements [Store]. On Windows a file cannot be renamed or replaced while a scanner or a reader has it open,
// so there it tries for about two seconds.
func (d Disk) Rename(from, to string) error {
	const longestPause = 1024 * time.Millisecond
	for pause := time.Millisecond; ; pause *= 2 {
		err := d.system().Rename(from, to)
		if err == nil || !d.system().IsBusy(err) || pause > longestPause {
			return err
		}
		time.Sleep(pause)
	}
}

// Remove implements [Store].
func (d Disk) Remove(path string) error { return d.system().Remove(path) }

// MakeFolder implements [Store]. The folder's name is then durable, if its parent can be read.
func (d Disk) MakeFolder(dir string) error {
	if IsURL(dir) {
		return fmt.Errorf("%w: %s is a URL, and this needs a folder on the disk", fault.ErrArgument, Shown(dir))
	}
	if Exists(d, dir) {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	_ = d.SyncFolder(filepath.Dir(filepath.Clean(dir)))
	return nil
}

// SyncFolder implements [Store].
func (d Disk) SyncFolder(dir string) error { return d.system().SyncFolder(dir) }
