package data

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/store"
)

// ErrFormat is wrapped by the error for a file that is not what its reader reads.
var ErrFormat = errors.New("bad file")

// ReadFile reads the file at path with one of this package's readers, such as ReadCSV,
// and names the file in any error. In a program that imports package bucket, path may be a URL.
func ReadFile[T any](path string, read func(io.Reader) (T, error)) (result T, err error) {
	f, err := store.Open(path)
	if err != nil {
		return result, err
	}
	defer f.Close()
	path = store.Shown(path)
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		return result, fmt.Errorf("%s: %w", path, badFile("it is a folder"))
	}
	result, err = read(f)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}

func badFile(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFormat, fmt.Sprintf(format, args...))
}

func readError(part string, err error) error {
	if errors.Is(err, fault.ErrOutOfMemory) {
		return fmt.Errorf("reading its %s: %w", part, err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return badFile("it is empty or cut short in its %s", part)
	}
	return fmt.Errorf("%w: reading its %s: %w", ErrFormat, part, err)
}

// firstBytes returns enough of in to tell its kind, and consumes nothing.
func firstBytes(in *bufio.Reader) ([]byte, error) {
	start, err := in.Peek(filekind.Length)
	if len(start) == 0 && errors.Is(err, io.EOF) {
		return nil, badFile("it is empty")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, readError("first bytes", err)
	}
	return start, nil
}

// notA is the error for a file whose first bytes are not those of the wanted kind.
func notA(wanted string, start []byte) error {
	kind := filekind.Describe(start)
	if kind == "" {
		return badFile("it is not %s, for it starts with %q", wanted, start[:min(len(start), 8)])
	}
	return badFile("it is not %s: it is %s", wanted, kind)
}

func buffered(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, filekind.Length) }

// unzipped reads r, through gzip if it starts like that.
func unzipped(r io.Reader) (*bufio.Reader, error) {
	in := buffered(r)
	magic, err := in.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, readError("first bytes", err)
	}
	if string(magic) != "\x1f\x8b" {
		return in, nil
	}
	inner, err := gzip.NewReader(in)
	if err != nil {
		return nil, readError("gzip header", err)
	}
	return buffered(inner), nil
}

// knownSize is the number of bytes in r if r is a file, and otherwise zero.
func knownSize(r io.Reader) int64 {
	file, ok := r.(fs.File)
	if !ok {
		return 0
	}
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// warn logs what a reader left out or had to assume, with the name of source if that is a file.
func warn(source any, message string) {
	if file, ok := source.(interface{ Name() string }); ok {
		slog.Warn("data: "+message, "file", file.Name())
	} else {
		slog.Warn("data: " + message)
	}
}

// listed joins the first items for a message, and counts the rest.
func listed(items []string) string {
	const shown = 20
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// isAppleDouble reports whether name is that of a file in which macOS keeps the attributes of another.
func isAppleDouble(name string) bool { return strings.HasPrefix(name, "._") }
