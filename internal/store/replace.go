package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// IsTemporary reports whether a file's name is one that Replace gives.
func IsTemporary(name string) bool {
	return strings.HasPrefix(name, ".ferry-") && strings.HasSuffix(name, ".tmp")
}

// Replace has fill write a temporary file, and then gives it the name path for good. It follows a symbolic link,
// and the new file has the permissions of the one that it replaces, and where the system allows it the owner.
func Replace(path string, fill func(File) error) error {
	path, earlier, err := target(path)
	if err != nil {
		return err
	}
	// os.CreateTemp would keep a new file from the owner's group.
	temporary, mode := filepath.Join(filepath.Dir(path), ".ferry-"+rand.Text()+".tmp"), fs.FileMode(0o666)
	if earlier != nil {
		mode = earlier.Mode().Perm()
	}
	f, err := create(temporary, os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if earlier != nil {
		keepOwner(f.os, earlier)
		_ = f.os.Chmod(mode) // this undoes the umask, on the file systems that have modes
	}
	err = fill(f)
	if err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = Rename(temporary, path)
	}
	if err != nil {
		_ = Remove(temporary)
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// target follows symbolic links to the file that is to be written. earlier is nil if there is none yet.
func target(path string) (resolved string, earlier fs.FileInfo, err error) {
	const mostLinks = 40
	for range mostLinks {
		// A link's text is relative to the real folder, so that is resolved first.
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", nil, err
		}
		path = filepath.Join(dir, name)
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return path, nil, nil
		case err != nil:
			return "", nil, err
		case info.Mode().IsRegular():
			return path, info, nil
		case info.IsDir():
			return "", nil, fmt.Errorf("%w: it is a folder", fs.ErrExist)
		case info.Mode()&fs.ModeSymlink == 0:
			return "", nil, fmt.Errorf("%w: it is a device or a pipe, and only a regular file can be replaced", fs.ErrExist)
		}
		if path, err = os.Readlink(path); err != nil {
			return "", nil, err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", nil, errors.New("its symbolic links go round in a circle")
}

// Copy makes a durable copy of a file.
func Copy(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return Replace(to, func(f File) error {
		_, err := io.Copy(f, source)
		return err
	})
}
