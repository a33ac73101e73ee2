package device

import "strconv"

// A DType is the type of a tensor's elements.
type DType uint8

// The element types. SameDType is not one, and asks for no change.
const (
	SameDType DType = iota
	Float32
	Float64
	Float16
	BFloat16
	Int64
	Uint8
	Bool
)

var (
	dtypeNames = [...]string{"same", "float32", "float64", "float16", "bfloat16", "int64", "uint8", "bool"}
	dtypeSizes = [...]int{0, 4, 8, 2, 2, 8, 1, 1}
)

func (d DType) String() string {
	if d > Bool {
		return "DType(" + strconv.Itoa(int(d)) + ")"
	}
	return dtypeNames[d]
}

// Size is the number of bytes in one element.
func (d DType) Size() int { return dtypeSizes[d] }

// IsFloat reports whether d is one of the four floating-point types.
func (d DType) IsFloat() bool { return d >= Float32 && d <= BFloat16 }

// IsHalf reports whether d is float16 or bfloat16.
func (d DType) IsHalf() bool { return d == Float16 || d == BFloat16 }

// Compute is the type in which arithmetic on d happens.
func (d DType) Compute() DType {
	switch {
	case d.IsHalf():
		return Float32
	case d.IsFloat():
		return d
	}
	return Int64
}
