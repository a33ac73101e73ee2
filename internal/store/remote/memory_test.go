package remote_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/store/remote"
)

// A memory is a bucket.
type memory struct {
	mu      sync.Mutex
	objects map[string]string
	// ignoresCreateOnly and lacksCreateOnly are the two ways of a store without such writes.
	ignoresCreateOnly, lacksCreateOnly bool
}

func newMemory() *memory { return &memory{objects: map[string]string{}} }

// contents leaves out the claims, and what is staged beside them.
func (m *memory) contents() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := maps.Clone(m.objects)
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.Contains(key, ".ferry.writers/") })
	return all
}

// A request is about to reach the bucket. One that has been sent no longer depends on its context.
type request struct {
	ctx     context.Context
	op, key string
	send    func() error
}

func (r request) changes() bool { return r.op == "write" || r.op == "copy" || r.op == "remove" }

// A link is one machine's way to a memory. network, if it is set, decides what becomes of each request.
type link struct {
	*memory
	network func(request) error
}

func (l link) do(ctx context.Context, op, key string, apply func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r := request{ctx: ctx, op: op, key: key, send: func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return apply()
	}}
	if l.network == nil {
		return r.send()
	}
	return l.network(r)
}

// with calls use with an object that must be there.
func (l link) with(ctx context.Context, op, key string, use func(contents string)) error {
	return l.do(ctx, op, key, func() error {
		contents, found := l.objects[key]
		if !found {
			return fs.ErrNotExist
		}
		use(contents)
		return nil
	})
}

func describe(key, contents string) remote.Object {
	return remote.Object{Key: key, Size: int64(len(contents)), Modified: time.Unix(0, 0)}
}

func (l link) Stat(ctx context.Context, key string) (object remote.Object, err error) {
	err = l.with(ctx, "stat", key, func(contents string) { object = describe(key, contents) })
	return object, err
}

func (l link) List(ctx context.Context, dir string, visit func(remote.Object) bool) error {
	found := map[string]remote.Object{}
	err := l.do(ctx, "list", dir, func() error {
		for key, contents := range l.objects {
			if rest, within := strings.CutPrefix(key, dir+"/"); within {
				name, _, deeper := strings.Cut(rest, "/")
				object := describe(dir+"/"+name, contents)
				object.Folder = deeper
				found[name] = object
			}
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if err != nil || !visit(found[name]) {
			break
		}
	}
	return err
}

func (l link) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, remote.Object, error) {
	var body io.Reader
	var object remote.Object
	err := l.with(ctx, "read", key, func(contents string) {
		body = io.NewSectionReader(strings.NewReader(contents), offset, length)
		object = describe(key, contents)
	})
	return io.NopCloser(body), object, err
}

func (l link) Write(ctx context.Context, key string, u remote.Upload) (io.WriteCloser, error) {
	w := &upload{}
	w.close = func() error {
		return l.do(ctx, "write", key, func() error {
			_, found := l.objects[key]
			switch {
			case u.CreateOnly && l.lacksCreateOnly:
				return errors.ErrUnsupported
			case u.CreateOnly && found && !l.ignoresCreateOnly:
				return fs.ErrExist
			}
			l.objects[key] = w.String()
			return nil
		})
	}
	return w, nil
}

type upload struct {
	bytes.Buffer
	close func() error
}

func (u *upload) Close() error { return u.close() }

func (l link) Copy(ctx context.Context, from remote.Object, to string) error {
	return l.with(ctx, "copy", from.Key, func(contents string) { l.objects[to] = contents })
}

func (l link) Remove(ctx context.Context, key string) error {
	return l.with(ctx, "remove", key, func(string) { delete(l.objects, key) })
}
