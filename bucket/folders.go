package bucket

// The driver of file:// URLs takes the whole path for the bucket, syncs nothing, writes in the system's temporary
// folder, and lists a folder that it cannot read, or a link to one, as empty. A run needs better on each count.

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/store/remote"
)

// folders are the machine's files as remote.Objects. The keys are relative to base.
type folders struct {
	base    string
	options url.Values
}

// unfinishedPattern is how the driver names a checkpoint that it is writing.
var unfinishedPattern = regexp.MustCompile(`^step-\d+\.safetensors\.[0-9a-f]{16}\.tmp$`)

func openFolders(u store.URL, options url.Values) (*folders, error) {
	f := &folders{options: options}
	switch {
	case u.Host == ".":
		f.base = "."
	case u.Host != "" && u.Host != "localhost":
		return nil, misuse("a file's URL starts with file:/// or, for a relative path, with file://./")
	case filepath.Separator == '/':
		f.base = "/"
	}
	options.Set("no_tmp_dir", "true")
	options.Set("metadata", "skip")
	_, _, err := f.locate(u.Key)
	return f, err
}

func (f *folders) path(key string) string { return filepath.Join(f.base, filepath.FromSlash(key)) }

// locate returns the bucket of a key's volume, and the key in that.
func (f *folders) locate(key string) (_ *driver, within string, err error) {
	absolute, err := filepath.Abs(f.path(key))
	if err != nil {
		return nil, "", err
	}
	volume := filepath.VolumeName(absolute)
	root := &url.URL{Scheme: "file", Path: path.Join("/", volume) + "/", RawQuery: f.options.Encode()}
	d, err := openDriver(root)
	return d, strings.TrimPrefix(filepath.ToSlash(absolute[len(volume):]), "/"), err
}

func (f *folders) Stat(ctx context.Context, key string) (remote.Object, error) {
	d, within, err := f.locate(key)
	if err != nil {
		return remote.Object{}, err
	}
	object, err := d.Stat(ctx, within)
	object.Key = key
	return object, err
}

func (f *folders) List(_ context.Context, dir string, visit func(remote.Object) bool) error {
	entries, err := os.ReadDir(f.path(dir))
	if err != nil {
		return ignoreMissing(err)
	}
	for _, entry := range entries {
		key := path.Join(dir, entry.Name())
		info, err := os.Stat(f.path(key))
		if ignoreMissing(err) != nil {
			return err
		}
		if err != nil {
			continue
		}
		unfinished := unfinishedPattern.MatchString(entry.Name())
		if !visit(remote.Object{Key: key, Size: info.Size(), Folder: info.IsDir(), Unfinished: unfinished}) {
			break
		}
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *folders) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, remote.Object, error) {
	d, within, err := f.locate(key)
	if err != nil {
		return nil, remote.Object{}, err
	}
	return d.Read(ctx, within, offset, length)
}

func (f *folders) Write(ctx context.Context, key string, u remote.Upload) (io.WriteCloser, error) {
	d, within, err := f.locate(key)
	if err != nil {
		return nil, err
	}
	w := &syncingWriter{dir: filepath.Dir(f.path(key))}
	if err := (store.Disk{}).MakeFolder(w.dir); err != nil {
		return nil, err
	}
	ctx, w.abandon = context.WithCancel(ctx)
	w.WriteCloser, err = d.write(ctx, within, u, func(as func(any) bool) error {
		as(&w.file)
		return nil
	})
	if err != nil {
		w.abandon()
		return nil, err
	}
	return w, nil
}

type syncingWriter struct {
	io.WriteCloser
	abandon context.CancelFunc
	file    *os.File
	dir     string
}

func (w *syncingWriter) Close() error {
	defer w.abandon()
	err := w.file.Sync()
	if err != nil {
		w.abandon()
	}
	if err := cmp.Or(err, w.WriteCloser.Close()); err != nil {
		return err
	}
	return store.Disk{}.SyncFolder(w.dir)
}

// Copy makes a second name, which is all or nothing, and takes no time.
func (f *folders) Copy(_ context.Context, from remote.Object, to string) error {
	disk := store.Disk{}
	target := f.path(to)
	if err := disk.MakeFolder(filepath.Dir(target)); err != nil {
		return err
	}
	link := f.path(from.Key) + ".link"
	_ = os.Remove(link) // a crash may have left one
	switch err := os.Link(f.path(from.Key), link); {
	case errors.Is(err, fs.ErrNotExist):
		return err
	case err != nil:
		return errors.ErrUnsupported
	}
	defer os.Remove(link)
	if err := disk.Rename(link, target); err != nil {
		return err
	}
	return disk.SyncFolder(filepath.Dir(target))
}

func (f *folders) Remove(_ context.Context, key string) error { return os.Remove(f.path(key)) }
