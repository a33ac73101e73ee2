// Package remote makes a store.Remote of a bucket's objects. It has all that is the same in every cloud: trying again
// (retry.go), keeping out an earlier writer (fence.go), appending (appended.go) and reading by ranges (file.go).
// Package bucket gives it the [Objects].
package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"time"
)

// Objects are a bucket's. Each call is one try, and ends with its context. What a call has changed is durable, and
// every later call sees it. An error has no secret in it, and wraps fs.ErrNotExist if the object is not there.
type Objects interface {
	Stat(ctx context.Context, key string) (Object, error)
	// List visits all that lies directly in a folder, until visit returns false. The key of the top folder is "".
	List(ctx context.Context, dir string, visit func(Object) bool) error
	// Read also describes the whole object that the range is from.
	Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, Object, error)
	// Write's object appears when the writer is closed, unless ctx has ended by then.
	Write(ctx context.Context, key string, u Upload) (io.WriteCloser, error)
	// Copy works within the store, and replaces what is at to. It wraps errors.ErrUnsupported if it cannot.
	Copy(ctx context.Context, from Object, to string) error
	Remove(ctx context.Context, key string) error
}

// An Upload says how an object is to be written.
type Upload struct {
	// CreateOnly makes it fail with fs.ErrExist if the object is there, or with errors.ErrUnsupported.
	CreateOnly bool
	// Parts of PartSize bytes are sent, Parallel at a time.
	PartSize, Parallel int
}

// ErrUnavailable is wrapped by an error of [Objects] that may pass.
var ErrUnavailable = errors.New("the store is unavailable")

// An Object may also be a folder, which is no more than a prefix of keys.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
	Folder   bool
	// Unfinished is set for what an upload has written so far, in a store that lists that.
	Unfinished bool
}

// An info is an Object as package fs describes files.
type info struct{ object Object }

func (i info) Name() string       { return path.Base(i.object.Key) }
func (i info) Size() int64        { return i.object.Size }
func (i info) ModTime() time.Time { return i.object.Modified }
func (i info) IsDir() bool        { return i.object.Folder }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.object.Folder {
		return fs.ModeDir | 0o777
	}
	return 0o666
}
