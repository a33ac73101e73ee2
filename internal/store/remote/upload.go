package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"

	"github.com/ferry/ferry/internal/store"
)

const (
	// An upload holds parallelParts parts in memory, and about three more. S3 takes no more than 10,000 parts.
	smallestPart  = 8 << 20
	parallelParts = 8
	mostParts     = 9000
)

var errFolder = fmt.Errorf("%w: the URL is that of a folder, and must name a file", fs.ErrExist)

// put writes an object. In a locked folder it keeps to the rules of fence.go.
func (c client) put(key string, fill func(io.Writer) error) error {
	if !c.isFenced() {
		_, err := c.upload(key, false, fill)
		return err
	}
	if err := c.claim(); err != nil {
		return err
	}
	_, err := c.stat(key)
	switch {
	case err == nil:
		return c.replace(key, fill)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	_, err = c.upload(key, c.canCreate(), fill)
	if errors.Is(err, fs.ErrExist) {
		// The object is from an attempt whose answer was lost, or is the last word of an earlier writer.
		return c.replace(key, fill)
	}
	if err != nil {
		return err
	}
	return c.check() // or else the object may have come too late to count
}

// upload streams what fill writes. It checks the fence between the last byte and the request that makes the object.
func (c client) upload(key string, createOnly bool, fill func(io.Writer) error) (written Object, err error) {
	err = c.do(key, func(a *attempt) error {
		ctx, abandon := context.WithCancel(a.ctx)
		defer abandon()
		w := &uploadWriter{attempt: a, plan: Upload{CreateOnly: createOnly, Parallel: parallelParts}}
		w.open = func() (io.WriteCloser, error) { return c.objects.Write(ctx, key, w.plan) }
		defer w.collectParts()

		a.timer.Stop()
		fillErr := fill(w)
		err := cmp.Or(w.err, fillErr) // fill may have put the writer's error in other words
		if err == nil {
			err = c.check()
		}
		if err != nil {
			abandon()
			w.discard()
			return err
		}
		written = Object{Key: key, Size: w.size}
		return w.commit()
	})
	return written, c.blameSuccessor(err)
}

// An uploadWriter starts its upload at the first byte, by when it may have been told the size.
type uploadWriter struct {
	attempt *attempt
	plan    Upload
	open    func() (io.WriteCloser, error)

	object io.WriteCloser
	size   int64
	err    error
}

// ExpectSize is for store.ExpectSize.
func (w *uploadWriter) ExpectSize(size int64) {
	if w.object == nil {
		w.plan.PartSize = int(max(smallestPart, size/mostParts))
	}
}

func (w *uploadWriter) start() error {
	if w.object == nil && w.err == nil {
		w.plan.PartSize = cmp.Or(w.plan.PartSize, smallestPart)
		w.object, w.err = w.open()
	}
	return w.err
}

// inFlight is the most that may have been written, and not yet sent.
func (w *uploadWriter) inFlight() int64 {
	return min(w.size, int64(w.plan.PartSize)*int64(w.plan.Parallel+1))
}

// Write keeps the attempt's timer off while fill is at work, which may be reading another object.
func (w *uploadWriter) Write(data []byte) (written int, err error) {
	defer w.attempt.timer.Stop()
	for w.start() == nil && written < len(data) {
		piece := data[written:min(len(data), written+w.plan.PartSize)]
		w.size += int64(len(piece))
		w.attempt.expect(w.inFlight())
		var n int
		n, w.err = w.object.Write(piece)
		written += n
	}
	return written, w.err
}

func (w *uploadWriter) commit() error {
	w.attempt.expect(w.inFlight() + withinStore(w.size))
	if err := w.start(); err != nil {
		return err
	}
	return w.object.Close()
}

// discard follows the end of the upload's context.
func (w *uploadWriter) discard() {
	if w.object != nil {
		_ = w.object.Close()
	}
}

// collectParts frees the buffers that a driver has made for a large upload. Beside a snapshot of the run, the collector
// would wait until those of many saves had added up to its size.
func (w *uploadWriter) collectParts() {
	if w.size > 2*smallestPart {
		w.object = nil
		runtime.GC()
	}
}

// withinStore is the number of bytes that take as long to send as a store takes to join or copy size bytes.
func withinStore(size int64) int64 { return size / 20 }

// copy works within the store if that can, and else through this machine.
func (c client) copy(from Object, to string) error {
	err := c.change(to, func(a *attempt) error {
		a.expect(withinStore(from.Size))
		return c.objects.Copy(a.ctx, from, to)
	})
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	_, err = c.upload(to, false, func(w io.Writer) error {
		store.ExpectSize(w, from.Size)
		_, err := io.Copy(w, &file{client: c, object: from})
		return err
	})
	return err
}
