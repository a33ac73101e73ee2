package checkpoint

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// Write stores a snapshot durably at path, unless that would lose a sound parameter for one that is not finite.
func Write(files store.Store, path string, s *state.Snapshot) error {
	watch := watchFinite(files, path, s)
	return files.Put(path, func(w io.Writer) error {
		var err error
		if seeker, ok := w.(io.WriteSeeker); ok {
			err = writeHeaderLast(seeker, s, watch)
		} else {
			err = writeHeaderFirst(w, s, watch)
		}
		if err != nil {
			return err
		}
		return watch.verdict()
	})
}

// writeHeaderLast reads the tensors once. It leaves room for the header, which needs their checksums.
func writeHeaderLast(w io.WriteSeeker, s *state.Snapshot, watch *finiteWatch) error {
	header, err := writeBody(s, watch, func(headerSize int64) (io.Writer, error) {
		_, err := w.Seek(headerSize, io.SeekStart)
		return w, err
	})
	if err != nil {
		return err
	}
	if _, err := w.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = w.Write(header)
	return err
}

// writeHeaderFirst is for a writer that cannot go back. It reads the tensors twice, first for their checksums.
func writeHeaderFirst(w io.Writer, s *state.Snapshot, watch *finiteWatch) error {
	header, err := headerOf(s)
	if err != nil {
		return err
	}
	store.ExpectSize(w, int64(len(header)+s.Size()))
	_, err = writeBody(s, watch, func(int64) (io.Writer, error) {
		_, err := w.Write(header)
		return w, err
	})
	return err
}

// WriteTo streams the bytes that Write would store.
func WriteTo(w io.Writer, s *state.Snapshot) error { return writeHeaderFirst(w, s, nil) }

// headerOf reads all of a snapshot, and writes nothing.
func headerOf(s *state.Snapshot) ([]byte, error) {
	return writeBody(s, nil, func(int64) (io.Writer, error) { return io.Discard, nil })
}

// Encode returns the bytes that Write would store.
func Encode(s *state.Snapshot) ([]byte, error) {
	var file bytes.Buffer
	header, err := writeBody(s, nil, func(headerSize int64) (io.Writer, error) {
		file.Grow(int(headerSize) + s.Size())
		file.Write(make([]byte, headerSize))
		return &file, nil
	})
	copy(file.Bytes(), header)
	return file.Bytes(), err
}

// A Digest is equal for equal states. It is that of a file's header, which has a checksum of each tensor.
type Digest [sha256.Size]byte

// DigestOf reads all of a snapshot, and writes nothing.
func DigestOf(s *state.Snapshot) (Digest, error) {
	header, err := headerOf(s)
	return sha256.Sum256(header), err
}

// DigestOfFile reads only the header.
func DigestOfFile(files store.Store, path string) (Digest, error) {
	f, err := store.OpenReader(files, path)
	if err != nil {
		return Digest{}, err
	}
	defer f.Close()
	h, err := safetensors.Read(f, f.Size)
	if err != nil {
		return Digest{}, err
	}
	return sha256.Sum256(h.Raw), nil
}

// A part is one tensor of a file that is being written.
type part struct {
	safetensors.Entry
	// lend gives use all its bytes, in one call or several. It panics with a *fault.Error.
	lend func(use func([]byte))
}

func partsOf(arrays map[string]*state.Array) []part {
	parts := make([]part, 0, len(arrays))
	for name, a := range arrays {
		entry := safetensors.Entry{Name: name, DType: a.DType, Shape: a.Shape}
		parts = append(parts, part{Entry: entry, lend: a.Lend})
	}
	return parts
}

// sortParts puts the widest first, so that every tensor is aligned.
func sortParts(parts []part) {
	slices.SortFunc(parts, func(a, b part) int {
		return cmp.Or(b.DType.Size()-a.DType.Size(), strings.Compare(a.Name, b.Name))
	})
}

// layOut returns the parts in their order, and a header without its checksums.
func layOut(s *state.Snapshot) (header []byte, parts []part, err error) {
	index, err := json.Marshal(s.Index)
	if err != nil {
		return nil, nil, err
	}
	const leastBytesPerTensor = 60
	parts = partsOf(s.Arrays)
	if len(index)+leastBytesPerTensor*len(parts) < longestHeader {
		header, err = encodeHeader(s, parts, map[string]string{versionKey: plainVersion, indexKey: string(index)})
		if !errors.Is(err, safetensors.ErrTooLong) {
			return header, parts, err
		}
	}
	parts, err = spill(s, index, parts)
	if err != nil {
		return nil, nil, err
	}
	header, err = encodeHeader(s, parts, map[string]string{versionKey: spilledVersion})
	return header, parts, err
}

func encodeHeader(s *state.Snapshot, parts []part, metadata map[string]string) ([]byte, error) {
	for key, value := range s.Metadata {
		if !strings.Contains(key, keyPrefix) { // valueOf must find no other key than ferry's own
			metadata[key] = value
		}
	}
	sortParts(parts)
	metadata[versionKey] = versionOf(s, metadata[versionKey])
	metadata[headerSumKey] = unsummed
	metadata[tensorSumKey] = strings.Repeat(unsummed, len(parts))
	h := &safetensors.Header{Metadata: metadata, Entries: make([]safetensors.Entry, len(parts))}
	for i, p := range parts {
		h.Entries[i] = p.Entry
	}
	return h.Encode()
}

// A bodyStart gives the writer for the tensors, once the size of the header is known.
type bodyStart func(headerSize int64) (io.Writer, error)

// writeBody streams the tensors, and returns the header, which is known only then because of its checksums.
func writeBody(s *state.Snapshot, watch *finiteWatch, start bodyStart) (header []byte, err error) {
	defer fault.Recover(&err)
	header, parts, err := layOut(s)
	if err != nil {
		return nil, err
	}
	w, err := start(int64(len(header)))
	if err != nil {
		return nil, err
	}
	body := bufio.NewWriterSize(w, pieceSize)
	sums := valueOf(header, tensorSumKey)
	for i, p := range parts {
		var crc uint32
		p.lend(func(data []byte) {
			for piece := range slices.Chunk(data, pieceSize) {
				crc = crc32.Update(crc, castagnoli, piece)
				watch.see(p.Entry, piece)
				_, err = body.Write(piece) // an error stays
			}
		})
		if err != nil {
			return nil, err
		}
		copy(sums[i*len(unsummed):], fmt.Sprintf("%08x", crc))
	}
	copy(valueOf(header, headerSumKey), checksum(header))
	return header, body.Flush()
}
