package memory

import (
	"bytes"
	"crypto/sha256"
	"sync"
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
)

// pieceLen elements are converted or downloaded at a time, so that reading a large tensor takes no large copy.
const pieceLen = 1 << 18

// findings are what reading all of a storage has shown. They last until it is written to, so a frozen parameter is read
// once, however often it is saved.
type findings struct {
	version uint64

	finite atomic.Bool
	// twin are the findings of another storage, from when it was seen to have the same values.
	twin atomic.Pointer[findings]

	mu          sync.Mutex
	needsMaster *bool
	digests     map[device.DType][sha256.Size]byte
}

func (s *Storage) findings() *findings {
	known := s.found.Load()
	if known != nil && known.version == s.version {
		return known
	}
	known = &findings{version: s.version, digests: map[device.DType][sha256.Size]byte{}}
	if s.IsLazy() || !s.isShared() {
		s.found.Store(known)
	}
	return known
}

// NoteFinite says that all of a frozen parameter's values are finite. It does nothing to any other tensor.
func (t *Tensor) NoteFinite() {
	if t.frozen {
		t.storage.findings().finite.Store(true)
	}
}

// KnownFinite reports whether t is as it was at NoteFinite.
func (t *Tensor) KnownFinite() bool { return t.frozen && t.storage.findings().finite.Load() }

// Digest is the SHA-256 of s's values in full, after they have been converted to dtype.
func (s *Storage) Digest(op string, dtype device.DType) [sha256.Size]byte {
	known := s.findings()
	known.mu.Lock()
	defer known.mu.Unlock()
	if digest, ok := known.digests[dtype]; ok {
		return digest
	}
	hash := sha256.New()
	s.Exact().ReadPieces(op, dtype, func(piece []byte) { hash.Write(piece) })
	known.digests[dtype] = [sha256.Size]byte(hash.Sum(nil))
	return known.digests[dtype]
}

// HasValuesOf reports whether t has the bits that other's values have in full, once those are widened to its dtype.
// Both are all of their storage. If they differ, it usually reads only a few elements.
func (t *Tensor) HasValuesOf(op string, other *Tensor) bool {
	s, dtype := t.storage, t.DType()
	if s.count != other.storage.count || dtype.Size() < other.storage.Exact().DType.Size() {
		return false
	}
	known, twin := s.findings(), other.storage.findings()
	if known.twin.Load() == twin {
		return true
	}
	same := s.hasBitsOf(op, other.storage.Exact(), dtype)
	if same {
		known.twin.Store(twin)
	}
	return same
}

// hasBitsOf compares two storages of one size in a dtype. The first piece is short, as most differ at once.
func (s *Storage) hasBitsOf(op string, other *Storage, dtype device.DType) bool {
	const firstPiece = 64
	left, right := s.Whole(), other.Whole()
	same := true
	for from, to := 0, firstPiece; from < s.count && same; from, to = to, to+pieceLen {
		to = min(to, s.count)
		left.Narrow(0, from, to).Read(op, dtype, func(ours []byte) {
			right.Narrow(0, from, to).Read(op, dtype, func(theirs []byte) { same = bytes.Equal(ours, theirs) })
		})
	}
	return same
}

// ReadPieces is Read for all of s, a piece at a time.
func (s *Storage) ReadPieces(op string, dtype device.DType, use func([]byte)) {
	whole := s.Whole()
	for from := 0; from < s.count; from += pieceLen {
		whole.Narrow(0, from, min(from+pieceLen, s.count)).Read(op, dtype, use)
	}
}
