package data

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// ReadNPZ reads the arrays of a NumPy archive of the given size, compressed or not, by name.
// Together they may have 16 GiB.
//
// What no tensor can hold, such as an array of strings or objects, is left out, and a warning through
// log/slog names it. If that leaves nothing, it is an error.
func ReadNPZ(r io.ReaderAt, size int64) (map[string]*tensor.Tensor, error) {
	members, err := npzMembers(r, size)
	if err != nil {
		return nil, err
	}
	arrays := map[string]*tensor.Tensor{}
	var leftOut []string
	for _, member := range members {
		name := strings.TrimSuffix(member.Name, ".npy")
		array, err := readNPZMember(member)
		if unsupported, ok := errors.AsType[unsupportedArray](err); ok {
			leftOut = append(leftOut, fmt.Sprintf("%q (%s)", name, unsupported.reason))
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("the array %q: %w", name, err)
		}
		if arrays[name] != nil {
			leftOut = append(leftOut, fmt.Sprintf("%q (a later array has the same name)", name))
		}
		arrays[name] = array
	}
	if len(leftOut) == 0 {
		return arrays, nil
	}
	if len(arrays) == 0 {
		return nil, badFile("none of its arrays can be read: %s", listed(leftOut))
	}
	warn(r, "left out of the NumPy archive: "+listed(leftOut))
	return arrays, nil
}

// npzMembers lists the files in the archive, and sees that it is NumPy's and within the limit.
func npzMembers(r io.ReaderAt, size int64) ([]*zip.File, error) {
	start, err := firstBytes(buffered(io.NewSectionReader(r, 0, size)))
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(r, size)
	beginsRight := bytes.HasPrefix(start, []byte("PK")) && filekind.Describe(start, filekind.NPZ, filekind.Zip) == ""
	if err != nil && beginsRight {
		return nil, badFile("it is cut short or damaged, for its list of arrays cannot be read (%v)", err)
	}
	if err != nil {
		return nil, notA("a .npz file", start)
	}
	var members []*zip.File
	bytesLeft := uint64(maxArrayBytes)
	for _, f := range archive.File {
		// Zipping a folder by hand adds the folder itself, and on a Mac the files' attributes.
		if strings.HasSuffix(f.Name, "/") || isAppleDouble(path.Base(f.Name)) {
			continue
		}
		if f.UncompressedSize64 > bytesLeft {
			return nil, badFile("its arrays are over the limit of 16 GiB")
		}
		bytesLeft -= f.UncompressedSize64
		members = append(members, f)
	}
	if len(members) > 0 && !slices.ContainsFunc(members, isArray) {
		return nil, notA("a .npz file", start)
	}
	return members, nil
}

// isArray reports whether a member is named like an array, or begins like one.
func isArray(member *zip.File) bool {
	if strings.HasSuffix(member.Name, ".npy") {
		return true
	}
	in, err := member.Open()
	if err != nil {
		return false
	}
	defer in.Close()
	magic, _ := io.ReadAll(io.LimitReader(in, int64(len(npyMagic)))) // what cannot be read is no array
	return string(magic) == npyMagic
}

func readNPZMember(member *zip.File) (*tensor.Tensor, error) {
	if !isArray(member) {
		return nil, unsupportedArray{"it is not a .npy file"}
	}
	in, err := member.Open()
	if err != nil {
		return nil, badFile("%v", err)
	}
	defer in.Close()
	return readNPY(buffered(in))
}

// WriteNPZ writes tensors by name as a NumPy archive without compression, as numpy.savez does.
// In all else it is like [WriteNPY].
func WriteNPZ(path string, arrays map[string]*tensor.Tensor) error {
	return store.Put(path, func(w io.Writer) error { return writeNPZ(w, arrays) })
}

func writeNPZ(w io.Writer, arrays map[string]*tensor.Tensor) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if err := writeNPZMember(archive, name, arrays[name]); err != nil {
			return fmt.Errorf("the array %q: %w", name, err)
		}
	}
	return archive.Close()
}

func writeNPZMember(archive *zip.Writer, name string, t *tensor.Tensor) error {
	// Python would read such a name as another.
	if !utf8.ValidString(name) || strings.Contains(name, "\x00") {
		return fmt.Errorf("%w: its name must be UTF-8 without a NUL", tensor.ErrArgument)
	}
	// With no time in it, the archive is the same whenever it is written.
	member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
	if err != nil {
		return err
	}
	return writeNPY(member, t)
}
