// Package store is where a run's files live. All that ferry writes goes through a [Store], which the code that needs
// one is given. [Disk] is the machine's own, a [Remote] is a bucket, and [Resolve] chooses by a path or a URL. A
// [Folder] is one run's place in a store.
//
// The interface asks for nothing that an object store lacks. A file is written whole, from its start to its end, and
// read by ranges. A folder need be no more than a prefix of names. Only the log of metrics is ever appended to.
package store

import (
	"errors"
	"io"
	"io/fs"
)

// A Store holds files by their paths. Its methods may be called from several goroutines at once. An error for a file
// that is not there wraps fs.ErrNotExist. Two values that are == hold the same files, so its type must be comparable.
//
// A change is durable once it would survive a power cut. Put's is when it returns; Append's after Sync; and those of
// Rename and Remove after SyncFolder. In a store whose every change is durable at once, those two do nothing.
type Store interface {
	// Open returns a file that is also an io.ReaderAt. With it a Store serves as an fs.FS.
	Open(path string) (fs.File, error)
	Stat(path string) (fs.FileInfo, error)
	// List returns all that lies directly in a folder, by name.
	List(dir string) ([]fs.DirEntry, error)

	// Put makes what fill writes the file at path. It is all or nothing: a reader sees the earlier file or the whole
	// new one, and if fill fails the earlier one stays. The writer may also be an io.Seeker. A store that tries again
	// calls fill again, with a new writer.
	Put(path string, fill func(io.Writer) error) error
	// Append adds to a file, which it creates if need be. It returns how many bytes it has added, even if it fails.
	Append(path string, data []byte) (int, error)
	// Empty leaves a file in its place without its contents, also for a program that has it open.
	Empty(path string) error
	// Sync makes what has been appended to a file durable. It creates the file if need be.
	Sync(path string) error

	Rename(from, to string) error
	Remove(path string) error
	// MakeFolder makes a folder, and those that lead to it, unless they are there.
	MakeFolder(dir string) error
	SyncFolder(dir string) error

	// Lock keeps other runs out of a folder until unlock is called or the process dies, and clears away what a Put that
	// was cut short has left there. It returns ErrLocked if another run has the folder. Any other error means that the
	// store cannot lock it.
	Lock(dir string) (unlock func(), err error)
}

// ErrLocked is Lock's error if another run has the folder.
var ErrLocked = errors.New("another run is using the folder")

// Exists reports whether a file or a folder is known to be at path.
func Exists(s Store, path string) bool {
	_, err := s.Stat(path)
	return err == nil
}

// ExpectSize tells the writer of a Put about how large the file will be, before its first byte. A bucket needs that
// for a file of more than 80 GB.
func ExpectSize(w io.Writer, size int64) {
	if upload, ok := w.(interface{ ExpectSize(int64) }); ok {
		upload.ExpectSize(size)
	}
}

// Copy makes a durable copy of a file.
func Copy(s Store, from, to string) error {
	source, err := OpenReader(s, from)
	if err != nil {
		return err
	}
	defer source.Close()
	buffer := make([]byte, min(ReadSize(source, 1<<20), 32<<20))
	return s.Put(to, func(w io.Writer) error {
		ExpectSize(w, source.Size)
		_, err := io.CopyBuffer(w, io.NewSectionReader(source, 0, source.Size), buffer)
		return err
	})
}
