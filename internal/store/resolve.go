package store

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/ferry/ferry/internal/fault"
)

// A Remote is a Store on other machines, which may be slow or down. It tries each call again for some time. Once it
// has given up on one, all fail with that error until the next Begin. So a caller that passes over an error, as
// [Exists] does, cannot go on to act on a wrong answer.
//
// Its Lock refuses nobody, since it cannot know whether the holder lives. The folder goes to whoever has claimed it
// last, and each change by an earlier writer then fails with ErrLocked.
type Remote interface {
	Store
	// Begin has the calls that follow end with ctx, and tell warn of trouble, from any goroutine.
	Begin(ctx context.Context, warn func(message string))
	// Claim takes the locked folder from its last writer. Otherwise the first change does so.
	Claim() error
	// Err is the reason for which no change can be made any longer, if one is known. It makes no request.
	Err() error
	// Flush makes all that has been appended durable.
	Flush() error
}

// OpenRemote is set by package bucket, so that only the programs that import it compile what it needs.
var OpenRemote func(ctx context.Context, u URL) (Remote, error)

// Resolve returns the store that holds a location, and the path there, which is fit to be shown. A Remote's calls end
// with ctx. An error does not name the location.
func Resolve(ctx context.Context, location string) (_ Store, path string, err error) {
	path = Shown(location)
	u, isURL := ParseURL(location)
	switch {
	case !IsURL(location):
		return Disk{}, path, nil
	case !isURL:
		return nil, path, errCleanedURL
	case OpenRemote == nil:
		return nil, path, fmt.Errorf(`%w: a URL needs import _ "github.com/ferry/ferry/bucket", and %s`,
			fault.ErrArgument, DriverImport(u.Scheme))
	}
	remote, err := OpenRemote(ctx, u)
	return remote, path, err
}

var errCleanedURL = fmt.Errorf("%w: it is a URL that has lost a slash, as by filepath.Join; use url.JoinPath",
	fault.ErrArgument)

// DriverImport says what a program must import for a scheme.
func DriverImport(scheme string) string {
	drivers := map[string]string{
		"s3": "s3blob", "gs": "gcsblob", "azblob": "azureblob", "file": "fileblob", "mem": "memblob",
	}
	if driver := drivers[scheme]; driver != "" {
		return fmt.Sprintf(`import _ "gocloud.dev/blob/%s"`, driver)
	}
	return fmt.Sprintf("a driver of gocloud.dev/blob for %s:// (it has s3, gs, azblob, file and mem)", scheme)
}

// at calls use with the store of a location. An error is a *fs.PathError, with the path that may be shown.
func at(location, op string, use func(s Store, path string) error) error {
	s, path, err := Resolve(context.Background(), location)
	if err == nil {
		err = use(s, path)
	}
	if _, named := err.(*fs.PathError); named || err == nil { //nolint:errorlint // only the outermost layer counts
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// Open is a Store's Open at any location.
func Open(location string) (file fs.File, err error) {
	err = at(location, "open", func(s Store, path string) (err error) {
		file, err = s.Open(path)
		return err
	})
	return file, err
}

// Stat is a Store's Stat at any location.
func Stat(location string) (info fs.FileInfo, err error) {
	err = at(location, "stat", func(s Store, path string) (err error) {
		info, err = s.Stat(path)
		return err
	})
	return info, err
}

// MakeFolder is a Store's MakeFolder at any location.
func MakeFolder(location string) error { return at(location, "mkdir", Store.MakeFolder) }

// Put is a Store's Put at any location. Its error starts with "write" and the location.
func Put(location string, fill func(io.Writer) error) error {
	s, path, err := Resolve(context.Background(), location)
	if err == nil {
		err = s.Put(path, fill)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// WriteFile is os.WriteFile at any location. So on a disk it is not durable, and may write to a pipe.
func WriteFile(location string, data []byte) error {
	if IsURL(location) {
		return Put(location, Contents(data))
	}
	return os.WriteFile(location, data, newFileMode)
}

// Contents is the fill of a file with these bytes.
func Contents(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
