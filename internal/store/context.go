package store

// A disk's calls take no context, so these wrappers look at one before each piece that is read or written.

import (
	"cmp"
	"context"
	"io"
	"io/fs"
)

// ReadingUntil returns files whose reads fail once ctx has ended.
func ReadingUntil(ctx context.Context, files fs.FS) fs.FS {
	if ctx.Done() == nil {
		return files
	}
	return cancellableFS{ctx: ctx, files: files}
}

type cancellableFS struct {
	ctx   context.Context
	files fs.FS
}

func (c cancellableFS) Open(path string) (fs.File, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	file, err := c.files.Open(path)
	if ranges, ok := file.(io.ReaderAt); ok && err == nil {
		return cancellableFile{File: file, ctx: c.ctx, ranges: ranges}, nil
	}
	return file, err
}

type cancellableFile struct {
	fs.File
	ctx    context.Context
	ranges io.ReaderAt
}

func (c cancellableFile) ReadAt(data []byte, offset int64) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.ranges.ReadAt(data, offset)
}

// WritingUntil returns a store whose Put fails, and so changes nothing, once ctx has ended.
func WritingUntil(ctx context.Context, s Store) Store {
	if _, hasOwn := s.(Remote); hasOwn || ctx.Done() == nil {
		return s
	}
	return cancellableStore{Store: s, ctx: ctx}
}

type cancellableStore struct {
	Store
	ctx context.Context
}

func (c cancellableStore) Put(path string, fill func(io.Writer) error) error {
	return c.Store.Put(path, func(w io.Writer) error {
		var watched io.Writer = cancellableWriter{ctx: c.ctx, w: w}
		if seeker, ok := w.(io.Seeker); ok {
			watched = writeSeeker{Writer: watched, Seeker: seeker}
		}
		return cmp.Or(fill(watched), c.ctx.Err())
	})
}

type writeSeeker struct {
	io.Writer
	io.Seeker
}

type cancellableWriter struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellableWriter) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(data)
}
