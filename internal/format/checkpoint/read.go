package checkpoint

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/format/widen"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// Read checks a file's header, and returns a snapshot whose arrays are read and
// checked when they are fetched.
func Read(r io.ReaderAt, size int64) (*state.Snapshot, error) {
	h, err := safetensors.Read(r, size)
	if err != nil {
		return nil, err
	}
	s := &state.Snapshot{Arrays: map[string]*state.Array{}, Metadata: h.Metadata}
	s.Placeholders = map[string]state.Placeholder{}
	ours := IsOurs(s)
	s.Foreign = !ours
	if ours {
		if err := checkHeader(h); err != nil {
			return nil, err
		}
	}
	records := map[string]record{}
	for i, e := range h.Entries {
		e.Offset += int64(len(h.Raw))
		stored := record{Entry: e, file: r}
		if ours {
			stored.sum = h.Metadata[tensorSumKey][i*len(unsummed):][:len(unsummed)]
		}
		records[e.Name] = stored
		if e.DType == device.SameDType {
			what := fmt.Sprintf("a tensor of dtype %.40s and shape %.200s", e.Code, fmt.Sprint(e.Shape))
			s.Placeholders[e.Name] = state.Placeholder{What: what, Tensor: true}
			continue
		}
		was := stored.element().Narrow()
		s.Arrays[e.Name] = &state.Array{DType: e.DType, Shape: e.Shape, Was: was, Fetch: stored.fetch}
	}
	version, index := h.Metadata[versionKey], h.Metadata[indexKey]
	switch {
	case version == spilledVersion || version == baselessVersion && index == "":
		if err := readSpilled(s, records); err != nil {
			return nil, err
		}
	case ours && json.Unmarshal([]byte(index), &s.Index) != nil:
		return nil, errMetadata
	}
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", safetensors.ErrFormat, err)
	}
	return s, nil
}

// IsOurs reports whether ferry wrote the file that s was read from, which then has checksums.
func IsOurs(s *state.Snapshot) bool {
	for key := range s.Metadata {
		if IsOwnKey(key) {
			return true
		}
	}
	return false
}

// IsOwnKey reports whether a key of the metadata is one of ferry's.
func IsOwnKey(key string) bool { return strings.HasPrefix(key, keyPrefix) }

var errMetadata = fmt.Errorf("%w: its metadata cannot be read", safetensors.ErrFormat)

func checkHeader(h *safetensors.Header) error {
	copy(valueOf(h.Raw, headerSumKey), unsummed)
	if checksum(h.Raw) != h.Metadata[headerSumKey] {
		return fmt.Errorf("%w: its header fails its checksum", safetensors.ErrFormat)
	}
	if v := h.Metadata[versionKey]; v != plainVersion && v != spilledVersion && v != baselessVersion {
		return fmt.Errorf("%w: the file has %q, and this ferry reads up to %s; update ferry",
			ErrVersion, v, baselessVersion)
	}
	if len(h.Metadata[tensorSumKey]) != len(unsummed)*len(h.Entries) {
		return errMetadata
	}
	return nil
}

// A record is an entry of an open file, with its offset from the file's start. sum is empty if it has no checksum.
type record struct {
	safetensors.Entry
	file io.ReaderAt
	sum  string
}

// read fills data with all of the record, and checks it.
func (e record) read(data []byte) error {
	var crc uint32
	offset := e.Offset
	for piece := range slices.Chunk(data, store.ReadSize(e.file, pieceSize)) {
		if _, err := e.file.ReadAt(piece, offset); err != nil {
			return err
		}
		crc = crc32.Update(crc, castagnoli, piece)
		offset += int64(len(piece))
	}
	return e.check(crc)
}

func (e record) check(crc uint32) error {
	if e.sum != "" && e.sum != fmt.Sprintf("%08x", crc) {
		return fmt.Errorf("%w: the tensor %q fails its checksum", safetensors.ErrFormat, e.Name)
	}
	return nil
}

func (e record) element() *widen.Type {
	if e.Code == "" {
		return widen.Named(e.DType.String())
	}
	return widen.Coded(e.Code)
}

func (e record) fetch() (t *memory.Tensor, err error) {
	defer fault.Recover(&err)
	t = memory.FromBytes("Load", e.DType, e.Shape, func(data []byte) { err = e.read(data[:e.Size()]) })
	if err != nil {
		return t, err
	}
	if err := e.element().Widen(t.HostBytes()); err != nil {
		return t, fmt.Errorf("the tensor %q: %w", e.Name, err)
	}
	return t, nil
}
