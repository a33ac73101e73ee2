package data

import (
	"encoding/binary"
	"io"

	"github.com/ferry/ferry/tensor"
)

// idxTypes is by the header's third byte.
var idxTypes = map[byte]element{
	0x08: {'u', 1, binary.BigEndian}, 0x09: {'i', 1, binary.BigEndian}, 0x0B: {'i', 2, binary.BigEndian},
	0x0C: {'i', 4, binary.BigEndian}, 0x0D: {'f', 4, binary.BigEndian}, 0x0E: {'f', 8, binary.BigEndian},
}

// ReadIDX reads the format of MNIST and its relatives, gzipped or not, of up to 16 GiB.
// Unsigned bytes become Uint8, other integers Int64, and floats keep their width.
func ReadIDX(r io.Reader) (*tensor.Tensor, error) {
	in, err := unzipped(r)
	if err != nil {
		return nil, err
	}
	start, err := firstBytes(in)
	if err != nil {
		return nil, err
	}
	// Two zeros, the type and the number of axes come before the sizes.
	const sizesAt = 4
	if len(start) < sizesAt || start[0] != 0 || start[1] != 0 || start[3] == 0 {
		return nil, notA("an IDX file", start)
	}
	e, known := idxTypes[start[2]]
	if !known {
		return nil, notA("an IDX file", start)
	}
	sizes := make([]uint64, start[3])
	header := make([]byte, sizesAt+4*len(sizes))
	if _, err := io.ReadFull(in, header); err != nil {
		return nil, readError("header", err)
	}
	for i := range sizes {
		sizes[i] = uint64(binary.BigEndian.Uint32(header[sizesAt+4*i:]))
	}
	return readArray(in, e, sizes)
}
