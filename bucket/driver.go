package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"gocloud.dev/blob"

	"github.com/ferry/ferry/internal/store/remote"
)

// A driver is a bucket of gocloud.dev/blob as remote.Objects. Each of its errors goes through explain.
type driver struct {
	bucket  *blob.Bucket
	scheme  string
	key     driverKey
	secrets secrets
	// answered is set once a request has succeeded, which shows that the URL and the credentials are right.
	answered atomic.Bool
}

func (d *driver) Stat(ctx context.Context, key string) (remote.Object, error) {
	attributes, err := d.bucket.Attributes(ctx, key)
	if err := d.explain(err); err != nil {
		return remote.Object{}, err
	}
	return remote.Object{Key: key, Size: attributes.Size, Modified: attributes.ModTime}, nil
}

func (d *driver) List(ctx context.Context, dir string, visit func(remote.Object) bool) error {
	prefix := strings.TrimPrefix(dir+"/", "/")
	pages := d.bucket.List(&blob.ListOptions{Prefix: prefix, Delimiter: "/"})
	for {
		entry, err := pages.Next(ctx)
		if err == io.EOF { //nolint:errorlint // one that is wrapped is a connection that was cut
			return d.explain(nil)
		}
		if err := d.explain(err); err != nil {
			return d.withoutBucket(err)
		}
		if entry.Key == prefix {
			continue // consoles make such an object for an empty folder
		}
		key := strings.TrimSuffix(entry.Key, "/")
		if !visit(remote.Object{Key: key, Size: entry.Size, Modified: entry.ModTime, Folder: entry.IsDir}) {
			return nil
		}
	}
}

// withoutBucket is for a request that needs no object, so that only the bucket can be missing.
func (d *driver) withoutBucket(err error) error {
	if errors.Is(err, fs.ErrNotExist) && d.scheme != "file" {
		return errNoBucket
	}
	return err
}

func (d *driver) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, remote.Object, error) {
	r, err := d.bucket.NewRangeReader(ctx, key, offset, length, nil)
	if err := d.explain(err); err != nil {
		return nil, remote.Object{}, err
	}
	return reader{r, d}, remote.Object{Key: key, Size: r.Size(), Modified: r.ModTime()}, nil
}

type reader struct {
	io.ReadCloser
	driver *driver
}

func (r reader) Read(data []byte) (int, error) {
	n, err := r.ReadCloser.Read(data)
	if err == io.EOF {
		return n, err
	}
	return n, r.driver.explain(err)
}

func (d *driver) Write(ctx context.Context, key string, u remote.Upload) (io.WriteCloser, error) {
	return d.write(ctx, key, u, nil)
}

func (d *driver) write(
	ctx context.Context, key string, u remote.Upload, before func(as func(any) bool) error,
) (io.WriteCloser, error) {
	w, err := d.bucket.NewWriter(ctx, key, &blob.WriterOptions{
		ContentType:    "application/octet-stream",
		IfNotExist:     u.CreateOnly,
		BufferSize:     u.PartSize,
		MaxConcurrency: u.Parallel,
		BeforeWrite:    before,
	})
	if err != nil {
		return nil, d.explain(err)
	}
	return writer{w, d}, nil
}

type writer struct {
	object *blob.Writer
	driver *driver
}

func (w writer) Write(data []byte) (int, error) {
	n, err := w.object.Write(data)
	if err != nil {
		return n, w.driver.withoutBucket(w.driver.explain(err))
	}
	return n, nil
}

func (w writer) Close() error { return w.driver.withoutBucket(w.driver.explain(w.object.Close())) }

func (d *driver) Copy(ctx context.Context, from remote.Object, to string) error {
	const largestCopy = 5_000_000_000
	// The driver writes a space in the source's key as a plus sign, which not every store reads back.
	if d.scheme == "s3" && (from.Size > largestCopy || strings.Contains(from.Key, " ")) {
		return errors.ErrUnsupported
	}
	return d.explain(d.bucket.Copy(ctx, to, from.Key, nil))
}

func (d *driver) Remove(ctx context.Context, key string) error {
	return d.explain(d.bucket.Delete(ctx, key))
}
