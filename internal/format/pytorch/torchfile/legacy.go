package torchfile

// The legacy format is five pickles: a magic number, a version, a description of the machine, the object, and the
// keys of the storages. The storages follow in that order, each after its number of elements. They are little-endian
// on any machine.

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	"github.com/ferry/ferry/internal/format/pytorch/pickle"
)

const legacyMagic pickle.Long = "119547037146038801333356"

func isLegacy(start []byte) bool {
	const longestMagic = 32
	r := bufio.NewReader(bytes.NewReader(start[:min(len(start), longestMagic)]))
	first, err := pickle.Decode(r, func(pickle.Value) (pickle.Value, error) { return nil, nil })
	return err == nil && first == legacyMagic
}

// readLegacy returns the pickle as it was recorded.
func (f *File) readLegacy(r io.ReaderAt, size int64) (pickle.Value, error) {
	section := io.NewSectionReader(r, 0, min(size, maxPickle))
	buffered := bufio.NewReader(section)
	var parts [5]pickle.Value
	for i := range parts {
		var err error
		parts[i], err = pickle.Decode(buffered, f.storages.refer)
		if err != nil {
			return nil, Fault{err}
		}
		if parts[0] != legacyMagic {
			return nil, Faultf("it does not start with the number of torch.save")
		}
	}
	at, _ := section.Seek(0, io.SeekCurrent) // only tells the place
	at -= int64(buffered.Buffered())
	keys, _ := pickle.Items(parts[4])
	for _, key := range keys {
		text, _ := key.(string)
		s := f.storages.byKey[text]
		if s == nil || !s.followsCountAt(r, at) || at+8+s.size > size {
			return nil, Faultf("it is cut short or damaged at the storage %.40q", text)
		}
		data := io.NewSectionReader(r, at+8, s.size)
		s.open = func() (io.ReaderAt, error) { return data, nil }
		at += 8 + s.size
	}
	for key, s := range f.storages.byKey {
		if s.open == nil {
			return nil, Faultf("the storage %.40q is missing", key)
		}
	}
	return parts[3], nil
}

func (s *storage) followsCountAt(r io.ReaderAt, at int64) bool {
	var count [8]byte
	_, err := r.ReadAt(count[:], at)
	return err == nil && binary.LittleEndian.Uint64(count[:]) == uint64(s.count)
}
