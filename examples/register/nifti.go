package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// A NIfTI-1 file is a header and then the voxels (i, j, k), of which i varies fastest. So a volume's tensor has the
// axes k, j and i. The layout and the three ways to place voxels in the world are those of the standard's nifti1.h.

const (
	headerBytes       = 348
	nifti2HeaderBytes = 540
	firstVoxel        = 352 // after four bytes that say whether there are extensions
	mostVoxels        = 1 << 26
	mostOffset        = 1 << 28
	oneFileMagic      = "n+1\x00"

	intentLabel        = 1002
	intentDisplacement = 1006

	typeUint8   = 2
	typeInt32   = 8
	typeFloat32 = 16
)

type header struct {
	Size               int32
	_                  [36]byte
	Dim                [8]int16
	_                  [12]byte
	Intent             int16
	Datatype, Bitpix   int16
	_                  [2]byte
	Pixdim             [8]float32
	VoxOffset          float32
	SclSlope, SclInter float32
	_                  [3]byte
	Units              byte
	_                  [128]byte
	QformCode          int16
	SformCode          int16
	Quatern, Qoffset   [3]float32
	Srow               [3][4]float32
	_                  [16]byte
	Magic              [4]byte
}

type voxelReader func(r io.Reader, order binary.ByteOrder, count int, slope, intercept float64) ([]float32, error)

var datatypes = map[int16]voxelReader{
	typeUint8:   readVoxels[uint8],
	4:           readVoxels[int16],
	typeInt32:   readVoxels[int32],
	typeFloat32: readVoxels[float32],
	64:          readVoxels[float64],
	256:         readVoxels[int8],
	512:         readVoxels[uint16],
	768:         readVoxels[uint32],
	1024:        readVoxels[int64],
	1280:        readVoxels[uint64],
}

type voxel interface {
	uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64
}

// readVoxels takes memory as the data arrive, and not for what the header claims.
func readVoxels[T voxel](r io.Reader, order binary.ByteOrder, count int, slope, intercept float64) ([]float32, error) {
	var values []float32
	piece := make([]T, min(count, 1<<16))
	for len(values) < count {
		piece = piece[:min(len(piece), count-len(values))]
		if err := binary.Read(r, order, piece); err != nil {
			return nil, fmt.Errorf("its %d voxels are cut short or damaged: %w", count, err)
		}
		for _, stored := range piece {
			values = append(values, float32(slope*float64(stored)+intercept))
		}
	}
	return values, nil
}

// readNIfTI reads one volume, which may be compressed with gzip.
func readNIfTI(source io.Reader) (scan, error) {
	r := bufio.NewReader(source)
	start, _ := r.Peek(2) // a shorter file has no header, which readHeader reports
	if string(start) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return scan{}, err
		}
		r = bufio.NewReader(unzipped)
	}
	h, order, err := readHeader(r)
	if err != nil {
		return scan{}, err
	}
	if err := h.check(); err != nil {
		return scan{}, err
	}
	offset := int(h.VoxOffset)
	if offset == 0 { // some writers leave it unset
		offset = firstVoxel
	}
	if _, err := r.Discard(offset - headerBytes); err != nil {
		return scan{}, fmt.Errorf("it ends before its first voxel: %w", err)
	}
	slope, intercept := float64(h.SclSlope), float64(h.SclInter)
	if slope == 0 || !isFinite(slope+intercept) {
		slope, intercept = 1, 0
	}
	depth, height, width := int(h.Dim[3]), int(h.Dim[2]), int(h.Dim[1])
	values, err := datatypes[h.Datatype](r, order, depth*height*width, slope, intercept)
	if err != nil {
		return scan{}, err
	}
	// Gzip compares its checksum at the end.
	if _, err := r.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return scan{}, fmt.Errorf("it is damaged: %w", err)
	}
	return scan{tensor.Of(values, 1, 1, depth, height, width), h}, nil
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

var errTwoFiles = errors.New("it is half of a .hdr and .img pair; convert the pair to one .nii file")

// readHeader finds the byte order from the header's first field, which is its size.
func readHeader(r io.Reader) (*header, binary.ByteOrder, error) {
	raw := make([]byte, headerBytes)
	if _, err := io.ReadFull(r, raw); err != nil {
		return nil, nil, fmt.Errorf("it has no whole NIfTI-1 header: %w", err)
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		switch order.Uint32(raw) {
		case nifti2HeaderBytes:
			return nil, nil, errors.New("it is NIfTI-2; convert it to NIfTI-1")
		case headerBytes:
			h := new(header)
			_, err := binary.Decode(raw, order, h)
			return h, order, err
		}
	}
	return nil, nil, errors.New("it is not a NIfTI-1 file")
}

func (h *header) check() error {
	if string(h.Magic[:]) != oneFileMagic {
		return errTwoFiles
	}
	if h.Dim[0] < 1 || h.Dim[0] > 7 {
		return fmt.Errorf("its header gives it %d axes", h.Dim[0])
	}
	sides := h.Dim[1 : 1+h.Dim[0]]
	switch {
	case len(sides) < 3 || slices.Min(sides) < 1 || slices.Min(sides[:3]) < 2:
		return fmt.Errorf("it is %v, and a volume has at least 2 voxels along each of three axes", sides)
	case len(sides) > 3 && slices.Max(sides[3:]) > 1:
		return fmt.Errorf("it is %v, a series or a field of vectors; take one 3-D volume out of it", sides)
	case int64(sides[0])*int64(sides[1])*int64(sides[2]) > mostVoxels:
		return fmt.Errorf("it is %v, and the limit is %d voxels; crop or shrink it", sides, mostVoxels)
	case datatypes[h.Datatype] == nil:
		return fmt.Errorf("its datatype is %d; only integers, float32 and float64 can be read", h.Datatype)
	case h.VoxOffset != 0 && !(h.VoxOffset >= headerBytes && h.VoxOffset <= mostOffset):
		return fmt.Errorf("its vox_offset is %g, and must be from %d to %d", h.VoxOffset, headerBytes, mostOffset)
	}
	var inverse mat.Dense
	if !isFinite(mat.Sum(h.affine())) || inverse.Inverse(h.affine()) != nil {
		return errors.New("its affine, which places the voxels in space, has no inverse")
	}
	return nil
}

// affine takes (i, j, k, 1) to the world's (x, y, z, 1): by the sform, or else the qform, or else the voxels' sizes.
func (h *header) affine() *mat.Dense {
	rotation := h.rotation()
	spacing := [3]float64{1, 1, 1}
	for d, size := range h.Pixdim[1:4] {
		if size != 0 {
			spacing[d] = math.Abs(float64(size))
		}
	}
	if h.QformCode > 0 && h.Pixdim[0] < 0 {
		spacing[2] = -spacing[2]
	}
	m := mat.NewDense(4, 4, nil)
	m.Set(3, 3, 1)
	for row := range 3 {
		switch {
		case h.SformCode > 0:
			for column, value := range h.Srow[row] {
				m.Set(row, column, float64(value))
			}
		case h.QformCode > 0:
			for column, size := range spacing {
				m.Set(row, column, rotation[row][column]*size)
			}
			m.Set(row, 3, float64(h.Qoffset[row]))
		default:
			m.Set(row, row, spacing[row])
		}
	}
	return m
}

// rotation is that of the qform's unit quaternion, whose first part is not stored.
func (h *header) rotation() [3][3]float64 {
	b, c, d := float64(h.Quatern[0]), float64(h.Quatern[1]), float64(h.Quatern[2])
	a := 0.0
	const roundingOfAHalfTurn = 3e-7
	if rest := 1 - b*b - c*c - d*d; rest > roundingOfAHalfTurn {
		a = math.Sqrt(rest)
	}
	return [3][3]float64{
		{a*a + b*b - c*c - d*d, 2 * (b*c - a*d), 2 * (b*d + a*c)},
		{2 * (b*c + a*d), a*a + c*c - b*b - d*d, 2 * (c*d - a*b)},
		{2 * (b*d - a*c), 2 * (c*d + a*b), a*a + d*d - b*b - c*c},
	}
}

// writeNIfTI writes values [1, components, D, H, W], placed in the world as like is. Labels are stored as integers.
func writeNIfTI(path string, like *header, values *tensor.Tensor, intent int16) error {
	h := *like
	h.Size, h.Magic, h.VoxOffset = headerBytes, [4]byte([]byte(oneFileMagic)), firstVoxel
	h.Intent, h.SclSlope, h.SclInter = intent, 1, 0
	h.Dim = [8]int16{3, 0, 0, 0, 1, int16(values.Size(1)), 1, 1}
	if values.Size(1) > 1 {
		h.Dim[0] = 5 // the fourth axis is time
	}
	for d := range 3 {
		if values.Size(4-d) > math.MaxInt16 {
			return fmt.Errorf("%s: NIfTI-1 has no room for a side of %d", path, values.Size(4-d))
		}
		h.Dim[1+d] = int16(values.Size(4 - d))
	}
	copy(h.Pixdim[4:], []float32{1, 1, 1, 1})

	var voxels any
	switch {
	case intent != intentLabel:
		h.Datatype, h.Bitpix, voxels = typeFloat32, 32, tensor.Values[float32](values)
	case values.Min().Item() >= 0 && values.Max().Item() <= math.MaxUint8:
		h.Datatype, h.Bitpix, voxels = typeUint8, 8, tensor.Values[uint8](values)
	default:
		labels := make([]int32, values.Len())
		for i, label := range tensor.Values[float32](values) {
			labels[i] = int32(label)
		}
		h.Datatype, h.Bitpix, voxels = typeInt32, 32, labels
	}

	var file bytes.Buffer
	encode := func(w io.Writer) error {
		return errors.Join(
			binary.Write(w, binary.LittleEndian, &h),
			binary.Write(w, binary.LittleEndian, [firstVoxel - headerBytes]byte{}),
			binary.Write(w, binary.LittleEndian, voxels))
	}
	var err error
	if strings.HasSuffix(strings.ToLower(path), ".gz") {
		zipped := gzip.NewWriter(&file)
		err = errors.Join(encode(zipped), zipped.Close())
	} else {
		err = encode(&file)
	}
	if err != nil {
		return err
	}
	return store.WriteFile(path, file.Bytes())
}
