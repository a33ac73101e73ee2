package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry/ferry/internal/store"
)

// A read asks for exactly its own bytes, in ranges of up to rangeSize, of which parallelRanges are under way at once.
const (
	rangeSize      = 8 << 20
	parallelRanges = 4
)

var errChanged = errors.New("the file was replaced while it was being read; try again")

// Open implements [store.Store].
func (s *Store) Open(path string) (fs.File, error) {
	key := keyOf(path)
	if contents, held := s.held(key); held {
		return heldFile{Reader: bytes.NewReader(contents), key: key}, nil
	}
	c := s.client()
	object, err := c.statFileOrFolder(key)
	if err != nil {
		return nil, named("open", path, err)
	}
	return &file{client: c, object: object}, nil
}

// A heldFile is one that is being appended to.
type heldFile struct {
	*bytes.Reader
	key string
}

func (f heldFile) Stat() (fs.FileInfo, error) { return info{Object{Key: f.key, Size: f.Size()}}, nil }
func (heldFile) Close() error                 { return nil }

// A file holds no connection between its reads.
type file struct {
	client client
	object Object
	// modified is the time that came with the first range. A store may give Stat a more precise one.
	modified atomic.Pointer[time.Time]
	// stream is made by the first Read.
	stream *bufio.Reader
}

func (f *file) Stat() (fs.FileInfo, error) { return info{f.object}, nil }
func (*file) Close() error                 { return nil }

// ReadSize is for store.ReadSize.
func (*file) ReadSize() int { return 1 << 30 }

func (f *file) Read(data []byte) (int, error) {
	if f.object.Folder {
		return 0, store.ErrFolder
	}
	if f.stream == nil {
		whole := io.NewSectionReader(f, 0, f.object.Size)
		f.stream = bufio.NewReaderSize(whole, int(min(f.object.Size, parallelRanges*rangeSize)))
	}
	return f.stream.Read(data)
}

func (f *file) ReadAt(data []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	length := int(max(0, min(int64(len(data)), f.object.Size-offset)))
	group, ctx := errgroup.WithContext(f.client.ctx)
	group.SetLimit(parallelRanges)
	c := f.client
	c.ctx = ctx
	for start := 0; start < length; start += rangeSize {
		piece := data[start:min(length, start+rangeSize)]
		group.Go(func() error { return f.readRange(c, piece, offset+int64(start)) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if length < len(data) {
		return length, io.EOF
	}
	return length, nil
}

// readRange goes on from where an attempt was cut off.
func (f *file) readRange(c client, data []byte, offset int64) error {
	return c.do(f.object.Key, func(a *attempt) error {
		body, object, err := c.objects.Read(a.ctx, f.object.Key, offset, int64(len(data)))
		if err != nil {
			return err
		}
		defer body.Close()
		if !f.isSame(object) {
			return errChanged
		}
		for len(data) > 0 && err == nil {
			a.expect(0)
			var n int
			n, err = body.Read(data)
			data = data[n:]
			offset += int64(n)
		}
		switch {
		case len(data) == 0:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w: its answer was cut short", ErrUnavailable)
		}
		return err
	})
}

func (f *file) isSame(object Object) bool {
	f.modified.CompareAndSwap(nil, &object.Modified)
	return object.Size == f.object.Size && f.modified.Load().Equal(object.Modified)
}
