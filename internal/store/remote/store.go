package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/store"
)

// A Store is one user's way to a bucket. Its paths are URLs.
type Store struct {
	objects  Objects
	bucket   store.URL
	patience time.Duration

	// claiming is held while a claim is made.
	claiming sync.Mutex

	// mu guards the rest, and is never held during a request.
	mu       sync.Mutex
	ctx      context.Context
	listener func(message string)
	warned   time.Time
	gaveUp   error
	fence    fence
	appended map[string]*appendedFile
}

// New returns the store of a URL's bucket. It gives up on a call that has failed for as long as patience.
func New(ctx context.Context, objects Objects, u store.URL, patience time.Duration) *Store {
	return &Store{
		objects:  objects,
		bucket:   store.URL{Scheme: u.Scheme, Host: u.Host},
		patience: patience,
		ctx:      ctx,
		listener: func(message string) { slog.Warn("ferry: " + message) },
		appended: map[string]*appendedFile{},
	}
}

// Begin implements [store.Remote].
func (s *Store) Begin(ctx context.Context, warn func(message string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx = ctx
	s.listener = warn
	s.gaveUp = nil
}

// Err implements [store.Remote].
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.fence.superseded, s.gaveUp)
}

func (s *Store) warn(message string) {
	s.mu.Lock()
	listener := s.listener
	s.mu.Unlock()
	listener(message)
}

func (s *Store) client() client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return client{Store: s, ctx: s.ctx}
}

func keyOf(path string) string {
	u, _ := store.ParseURL(path)
	return u.Key
}

func (s *Store) pathOf(key string) string {
	u := s.bucket
	u.Key = key
	return u.String()
}

func named(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// Stat implements [store.Store].
func (s *Store) Stat(path string) (fs.FileInfo, error) {
	key := keyOf(path)
	if contents, held := s.held(key); held {
		return info{Object{Key: key, Size: int64(len(contents))}}, nil
	}
	object, err := s.client().statFileOrFolder(key)
	if err != nil {
		return nil, named("stat", path, err)
	}
	return info{object}, nil
}

func (c client) stat(key string) (object Object, err error) {
	err = c.do(key, func(a *attempt) (err error) {
		object, err = c.objects.Stat(a.ctx, key)
		return err
	})
	return object, err
}

// statFileOrFolder also tells a missing bucket from a missing object, which only a listing does.
func (c client) statFileOrFolder(key string) (Object, error) {
	if key != "" {
		if object, err := c.stat(key); !errors.Is(err, fs.ErrNotExist) {
			return object, err
		}
	}
	found := key == ""
	err := c.do(key, func(a *attempt) error {
		return c.objects.List(a.ctx, key, func(Object) bool {
			found = true
			return false
		})
	})
	switch {
	case err != nil && !errors.Is(err, fs.ErrPermission):
		return Object{}, err
	case !found:
		return Object{}, fs.ErrNotExist
	}
	return Object{Key: key, Folder: true}, nil
}

// List implements [store.Store]. A folder that is not there is empty.
func (s *Store) List(dir string) ([]fs.DirEntry, error) {
	objects, err := s.client().list(keyOf(dir))
	if err != nil {
		return nil, named("list", dir, err)
	}
	byName := map[string]info{}
	for _, object := range slices.Concat(objects, s.heldIn(keyOf(dir))) {
		byName[info{object}.Name()] = info{object}
	}
	var entries []fs.DirEntry
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		entries = append(entries, fs.FileInfoToDirEntry(byName[name]))
	}
	return entries, nil
}

func (c client) list(dir string) (objects []Object, err error) {
	err = c.do(dir, func(a *attempt) (err error) {
		objects, err = c.listOnce(a, dir)
		return err
	})
	return objects, err
}

func (c client) listOnce(a *attempt, dir string) (objects []Object, err error) {
	err = c.objects.List(a.ctx, dir, func(object Object) bool {
		a.expect(0)
		objects = append(objects, object)
		return true
	})
	return objects, err
}

// Put implements [store.Store]. It calls fill again for each attempt.
func (s *Store) Put(path string, fill func(io.Writer) error) error {
	u, _ := store.ParseURL(path)
	if u.Folder || u.Key == "" {
		return errFolder
	}
	s.forget(u.Key)
	return s.client().put(u.Key, fill)
}

// Empty implements [store.Store].
func (s *Store) Empty(path string) error { return s.Put(path, store.Contents(nil)) }

// Rename implements [store.Store]. It is a copy and then a removal, so a crash may leave both names.
func (s *Store) Rename(from, to string) error {
	c := s.client()
	source, err := c.stat(keyOf(from))
	if err == nil {
		err = c.copy(source, keyOf(to))
	}
	if err != nil {
		return named("rename", from, err)
	}
	return s.Remove(from)
}

// Remove implements [store.Store]. A missing file is no error, since an attempt whose answer was lost leaves that too.
func (s *Store) Remove(path string) error {
	key := keyOf(path)
	s.forget(key)
	c := s.client()
	err := c.change(key, func(a *attempt) error { return c.objects.Remove(a.ctx, key) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return named("remove", path, err)
}

// MakeFolder implements [store.Store]. A folder is there as soon as it has a file.
func (*Store) MakeFolder(string) error { return nil }

// SyncFolder implements [store.Store].
func (*Store) SyncFolder(string) error { return nil }
