// Package checkpoint is the file that holds a state.Snapshot.
package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// The keys of the metadata. docs/checkpoints.md describes them.
const (
	keyPrefix    = "ferry."
	versionKey   = keyPrefix + "version"
	indexKey     = keyPrefix + "index"
	headerSumKey = keyPrefix + "header_crc32c"
	tensorSumKey = keyPrefix + "tensor_crc32c"

	// A file has the lowest version that can hold its state, so that earlier releases read all that they can.
	// One that leaves out its base has the third, whether or not it is spilled.
	plainVersion, spilledVersion, baselessVersion = "1", "2", "3"
	// unsummed stands in for a checksum that is not known yet. It has the length of one.
	unsummed = "00000000"
)

// versionOf is that of a file of s, whose layout is that of an earlier version.
func versionOf(s *state.Snapshot, layout string) string {
	if len(s.Base) > 0 {
		return baselessVersion
	}
	return layout
}

// ErrVersion is wrapped by the error for a file from a later version of ferry.
var ErrVersion = errors.New("unknown format version")

// Blame says what was being done to which file, in place of an operation or a path that err names.
func Blame(verb, path string, err error) error {
	switch e := err.(type) { //nolint:errorlint // only the outermost layer is dropped
	case nil:
		return nil
	case *fault.Error:
		err = e.Err
	case *fs.PathError:
		err = e.Err
	}
	return fmt.Errorf("%s %s: %w", verb, path, err)
}

// pieceSize bytes stay in the cache between their checksum and their copy.
const pieceSize = 512 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.Checksum(data, castagnoli)) }

// valueOf returns the header from where a key's value starts, so that its digits can be written in place.
func valueOf(header []byte, key string) []byte {
	_, after, _ := bytes.Cut(header, []byte(`"`+key+`":"`))
	return after
}
