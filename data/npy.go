package data

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

const (
	npyMagic          = "\x93NUMPY"
	maxNPYHeaderBytes = 64 << 10
)

// The header is a Python dict with three keys. Reading it here, and not through a library,
// keeps pickles out and allocations down to what the file really holds.
var (
	npyDescr   = regexp.MustCompile(`'descr':\s*(?:'([^']*)'|\[)`)
	npyFortran = regexp.MustCompile(`'fortran_order':\s*(True|False)`)
	npyShape   = regexp.MustCompile(`'shape':\s*\(([\d\sL,]*)\)`)
	npyNumeric = regexp.MustCompile(`^[<>|=](b1|[iu][1248]|f[248])$`)
	digits     = regexp.MustCompile(`\d+`)
)

// npyOtherKinds says what the dtypes that no tensor has are, by their letter.
var npyOtherKinds = map[byte]string{
	'U': "strings", 'S': "strings", 'O': "Python objects", 'c': "complex numbers",
	'M': "dates", 'm': "durations", 'f': "long doubles", 'V': "raw bytes",
}

// npyDescrs are the dtypes that are written.
var npyDescrs = map[tensor.DType]string{
	tensor.Float16: "<f2", tensor.Float32: "<f4", tensor.Float64: "<f8",
	tensor.Int64: "<i8", tensor.Uint8: "|u1", tensor.Bool: "|b1",
}

// ReadNPY reads one NumPy array of bools, integers or floats, of up to 16 GiB, with dtypes as in [ReadIDX].
func ReadNPY(r io.Reader) (*tensor.Tensor, error) {
	in, err := unzipped(r)
	if err != nil {
		return nil, err
	}
	return readNPY(in)
}

func readNPY(in *bufio.Reader) (*tensor.Tensor, error) {
	header, err := readNPYHeader(in)
	if err != nil {
		return nil, err
	}
	descr := npyDescr.FindStringSubmatch(header)
	fortran := npyFortran.FindStringSubmatch(header)
	shape := npyShape.FindStringSubmatch(header)
	if descr == nil || fortran == nil || shape == nil {
		return nil, badFile("its header, %.100q, lacks the dtype, the order or the shape", strings.TrimSpace(header))
	}
	e, err := npyElement(descr[1])
	if err != nil {
		return nil, err
	}
	var sizes []uint64
	var reversedAxes []int
	for i, text := range digits.FindAllString(shape[1], -1) {
		size, _ := strconv.ParseUint(text, 10, 64) // too many digits give the largest, which is refused
		sizes = append(sizes, size)
		reversedAxes = append(reversedAxes, -1-i)
	}
	if fortran[1] == "False" {
		return readArray(in, e, sizes)
	}
	slices.Reverse(sizes)
	t, err := readArray(in, e, sizes)
	if err != nil {
		return nil, err
	}
	return t.Permute(reversedAxes...), nil
}

// npyElement reads a dtype such as "<f4". That of records, which is a list, comes as "".
func npyElement(descr string) (element, error) {
	if npyNumeric.MatchString(descr) {
		e := element{kind: descr[1], size: int(descr[2] - '0'), order: binary.LittleEndian}
		if descr[0] == '>' {
			e.order = binary.BigEndian
		}
		return e, nil
	}
	holds := fmt.Sprintf("the dtype %.20q", descr)
	if descr == "" {
		holds = "records with named fields"
	} else if len(descr) > 1 && npyOtherKinds[descr[1]] != "" {
		holds = npyOtherKinds[descr[1]]
	}
	return element{}, unsupportedArray{"it is not an array of bools, integers or floats, but of " + holds}
}

func readNPYHeader(in *bufio.Reader) (string, error) {
	start, err := firstBytes(in)
	if err != nil {
		return "", err
	}
	if !bytes.HasPrefix(start, []byte(npyMagic)) {
		return "", notA("a .npy file", start)
	}
	var magicAndVersion [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(in, magicAndVersion[:]); err != nil {
		return "", readError("header", err)
	}
	var length [4]byte
	switch version := magicAndVersion[len(npyMagic)]; version {
	case 1:
		_, err = io.ReadFull(in, length[:2])
	case 2, 3:
		_, err = io.ReadFull(in, length[:])
	default:
		return "", badFile("it has version %d of the .npy format, and only 1 to 3 are known", version)
	}
	if err != nil {
		return "", readError("header", err)
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size >= maxNPYHeaderBytes {
		return "", badFile("its header is over the limit of 64 KiB")
	}
	header := make([]byte, size)
	if _, err := io.ReadFull(in, header); err != nil {
		return "", readError("header", err)
	}
	return string(header), nil
}

// WriteNPY writes t, from any device, as a NumPy array. BFloat16, which NumPy lacks, becomes float32.
// A file that is already at path is replaced only when the new one is whole and durable.
func WriteNPY(path string, t *tensor.Tensor) error {
	return store.Put(path, func(w io.Writer) error { return writeNPY(w, t) })
}

func writeNPY(w io.Writer, t *tensor.Tensor) (err error) {
	const op = "data.WriteNPY"
	defer fault.Recover(&err)
	(*memory.Tensor)(t).Check(op)
	dtype := t.DType()
	if dtype == tensor.BFloat16 {
		dtype = tensor.Float32
	}
	if _, err := w.Write(npyHeader(dtype, t.Shape())); err != nil {
		return err
	}
	(*memory.Tensor)(t).Read(op, device.DType(dtype), func(values []byte) {
		_, err = w.Write(values)
	})
	return err
}

// npyHeader is all that comes before the values, in version 1 of the format.
func npyHeader(dtype tensor.DType, shape []int) []byte {
	const lengthBytes, alignment = 2, 64
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = strconv.Itoa(size)
	}
	tuple := strings.Join(sizes, ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", npyDescrs[dtype], tuple)
	header := []byte(npyMagic + "\x01\x00")
	padding := alignment - 1 - (len(header)+lengthBytes+len(dict))%alignment
	dict += strings.Repeat(" ", padding) + "\n"
	header = binary.LittleEndian.AppendUint16(header, uint16(len(dict)))
	return append(header, dict...)
}
