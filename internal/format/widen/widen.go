// Package widen knows the element types of other frameworks' files, and brings those that ferry lacks to a dtype
// that holds all their values: integers to int64, and 8-bit floats to float32.
package widen

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// A Type is how a file stores an element.
type Type struct {
	// Name is PyTorch's, and NumPy's where that has the type. Code is that of the safetensors format.
	Name, Code string
	Bits       int
	// DType is what the elements are read as. It is zero if ferry has nothing that holds them.
	DType device.DType

	signed bool
	float8 *[256]float32
}

var types = []*Type{
	{Name: "float32", Code: "F32", Bits: 32, DType: device.Float32},
	{Name: "float64", Code: "F64", Bits: 64, DType: device.Float64},
	{Name: "float16", Code: "F16", Bits: 16, DType: device.Float16},
	{Name: "bfloat16", Code: "BF16", Bits: 16, DType: device.BFloat16},
	{Name: "int64", Code: "I64", Bits: 64, DType: device.Int64},
	{Name: "uint8", Code: "U8", Bits: 8, DType: device.Uint8},
	{Name: "bool", Code: "BOOL", Bits: 8, DType: device.Bool},

	{Name: "int8", Code: "I8", Bits: 8, DType: device.Int64, signed: true},
	{Name: "int16", Code: "I16", Bits: 16, DType: device.Int64, signed: true},
	{Name: "int32", Code: "I32", Bits: 32, DType: device.Int64, signed: true},
	{Name: "uint16", Code: "U16", Bits: 16, DType: device.Int64},
	{Name: "uint32", Code: "U32", Bits: 32, DType: device.Int64},
	{Name: "uint64", Code: "U64", Bits: 64, DType: device.Int64},

	{Name: "float8_e4m3fn", Code: "F8_E4M3", Bits: 8, DType: device.Float32, float8: e4m3fn()},
	{Name: "float8_e5m2", Code: "F8_E5M2", Bits: 8, DType: device.Float32, float8: e5m2()},
	{Name: "float8_e4m3fnuz", Code: "F8_E4M3FNUZ", Bits: 8, DType: device.Float32, float8: fnuz(3, 8)},
	{Name: "float8_e5m2fnuz", Code: "F8_E5M2FNUZ", Bits: 8, DType: device.Float32, float8: fnuz(2, 16)},
	{Name: "float8_e8m0fnu", Code: "F8_E8M0", Bits: 8, DType: device.Float32, float8: e8m0()},

	{Name: "complex64", Code: "C64", Bits: 64},
	{Name: "float4_e2m1fn", Code: "F4", Bits: 4},
	{Name: "float6_e2m3fn", Code: "F6_E2M3", Bits: 6},
	{Name: "float6_e3m2fn", Code: "F6_E3M2", Bits: 6},
}

// Named returns the type of this Name, or nil.
func Named(name string) *Type { return find(func(t *Type) bool { return t.Name == name }) }

// Coded returns the type of this Code, or nil.
func Coded(code string) *Type { return find(func(t *Type) bool { return t.Code == code }) }

func find(match func(*Type) bool) *Type {
	at := slices.IndexFunc(types, match)
	if at < 0 {
		return nil
	}
	return types[at]
}

// Readable reports whether t is a known type with a DType.
func (t *Type) Readable() bool { return t != nil && t.DType != device.SameDType }

// Size is the number of bytes of an element, for a type that is Readable.
func (t *Type) Size() int { return t.Bits / 8 }

// Narrow is the Name of a type that is widened, and "" for one of ferry's own.
func (t *Type) Narrow() string {
	if t.Name == t.DType.String() {
		return ""
	}
	return t.Name
}

// ErrRange is the error for sound elements that their DType cannot hold.
var ErrRange = errors.New("it has a uint64 too large for int64, which is ferry's widest integer")

// Widen converts little-endian elements in place. data has the size of the result, and they lie at its start.
// It works from the end, so that no element is overwritten before it is read.
func (t *Type) Widen(data []byte) error {
	count := len(data) / t.DType.Size()
	switch {
	case t.DType == device.Bool:
		for i, b := range data {
			data[i] = min(b, 1)
		}
	case t.Narrow() == "":
	case t.float8 != nil:
		for i := count - 1; i >= 0; i-- {
			binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(t.float8[data[i]]))
		}
	default:
		for i := count - 1; i >= 0; i-- {
			n := t.integer(data[i*t.Size():])
			if n < 0 && !t.signed {
				return ErrRange
			}
			binary.LittleEndian.PutUint64(data[8*i:], uint64(n))
		}
	}
	return nil
}

// integer reads the first element of data.
func (t *Type) integer(data []byte) int64 {
	var padded [8]byte
	copy(padded[:], data[:t.Size()])
	n := int64(binary.LittleEndian.Uint64(padded[:]))
	if t.signed {
		unused := 64 - t.Bits
		return n << unused >> unused
	}
	return n
}
