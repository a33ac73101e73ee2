package remote

// An object cannot be appended to. So a file that is appended to is held in memory, where it is also read, and is
// uploaded whole: at Sync, at Flush, and now and then in the background. Only the first Append waits for the store.

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/store"
)

const (
	// Each upkeepPeriod the fence is checked, and files are uploaded as far as upkeepRate, in bytes a second, allows.
	upkeepPeriod = 10 * time.Second
	upkeepRate   = 100 << 10
)

type appendedFile struct {
	// uploading keeps the uploads in order.
	uploading sync.Mutex

	// The store's mutex guards these. contents only grows, and the bucket has its first durable bytes, or with -1
	// no such object.
	contents []byte
	durable  int
	uploaded time.Time
}

func (s *Store) held(key string) (contents []byte, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.appended[key]; f != nil {
		return f.contents, true
	}
	return nil, false
}

func (s *Store) heldFiles() map[string]*appendedFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.appended)
}

func (s *Store) heldIn(dir string) (objects []Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, f := range s.appended {
		if path.Dir(key) == path.Clean(dir) {
			objects = append(objects, Object{Key: key, Size: int64(len(f.contents))})
		}
	}
	return objects
}

// forget comes before a file is replaced or removed, and sees that no upload of it follows.
func (s *Store) forget(key string) {
	f := s.heldFiles()[key]
	if f == nil {
		return
	}
	f.uploading.Lock()
	defer f.uploading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.appended, key)
}

// forgetDurable lets others edit the files between one Lock and the next.
func (s *Store) forgetDurable() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.appended, func(_ string, f *appendedFile) bool { return f.durable == len(f.contents) })
}

// hold starts from what the bucket has.
func (c client) hold(key string) (*appendedFile, error) {
	if f := c.heldFiles()[key]; f != nil {
		return f, nil
	}
	f := &appendedFile{durable: -1}
	object, err := c.stat(key)
	if err == nil {
		f.contents, err = io.ReadAll(&file{client: c, object: object})
		f.durable = len(f.contents)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.appended[key] = cmp.Or(c.appended[key], f)
	return c.appended[key], nil
}

// Append implements [store.Store].
func (s *Store) Append(path string, data []byte) (int, error) {
	f, err := s.client().hold(keyOf(path))
	if err != nil {
		return 0, named("append to", path, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f.contents = append(f.contents, data...)
	return len(data), nil
}

// Sync implements [store.Store].
func (s *Store) Sync(path string) error {
	c := s.client()
	f, err := c.hold(keyOf(path))
	if err == nil {
		err = c.sync(keyOf(path), f)
	}
	return named("write", path, err)
}

// Flush implements [store.Remote].
func (s *Store) Flush() error {
	files := s.heldFiles()
	for _, key := range slices.Sorted(maps.Keys(files)) {
		if err := s.client().sync(key, files[key]); err != nil {
			return named("write", s.pathOf(key), err)
		}
	}
	return nil
}

func (c client) sync(key string, f *appendedFile) error {
	f.uploading.Lock()
	defer f.uploading.Unlock()
	c.mu.Lock()
	contents := f.contents
	due := c.appended[key] == f && f.durable != len(contents)
	c.mu.Unlock()
	if !due {
		return nil
	}
	if err := c.replace(key, store.Contents(contents)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	f.durable = len(contents)
	f.uploaded = time.Now()
	return nil
}

// keepUp runs while a folder is locked. By it a writer hears of its successor, and of an outage, between its saves.
func (c client) keepUp() {
	ticker := time.NewTicker(upkeepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
		err := c.upkeep()
		if err != nil && c.ctx.Err() == nil && c.Err() == nil {
			c.warnOfTrouble(fmt.Sprintf("%s: %v; the run goes on", c.bucket, err))
		}
	}
}

func (c client) upkeep() error {
	if err := c.check(); err != nil {
		return err
	}
	for key, f := range c.heldFiles() {
		c.mu.Lock()
		affordable := time.Since(f.uploaded).Seconds()*upkeepRate >= float64(len(f.contents))
		c.mu.Unlock()
		if !affordable {
			continue
		}
		if err := c.sync(key, f); err != nil {
			return err
		}
	}
	return nil
}
