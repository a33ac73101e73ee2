package state

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

// UnifyNaNs makes each NaN in a snapshot's buffers the positive quiet one without a payload. Processors differ in the
// NaNs that they compute, and would otherwise write different files for one run. Parameters and wide tensors, which are
// nearly all of a run, are not searched: the trainer saves none that a step has made NaN.
func (s *Snapshot) UnifyNaNs() {
	for _, a := range s.Arrays {
		a.unifiesNaNs = a.isBuffer
	}
}

// withOneNaN returns data itself if that changes nothing.
func withOneNaN(data []byte, dtype device.DType) []byte {
	switch dtype {
	case device.Float64:
		return replaceNaNs[uint64](data, 0x7ff0<<48, 0x7ff8<<48)
	case device.Float32:
		return replaceNaNs[uint32](data, 0x7f80<<16, 0x7fc0<<16)
	case device.BFloat16:
		return replaceNaNs[uint16](data, 0x7f80, 0x7fc0)
	case device.Float16:
		return replaceNaNs[uint16](data, 0x7c00, 0x7e00)
	default:
		return data
	}
}

func replaceNaNs[Bits uint16 | uint32 | uint64](data []byte, infinity, quiet Bits) []byte {
	elementsOf := func(bytes []byte) []Bits {
		return unsafe.Slice((*Bits)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(quiet)))
	}
	isOtherNaN := func(x Bits) bool { return x<<1 > infinity<<1 && x != quiet }
	if !slices.ContainsFunc(elementsOf(data), isOtherNaN) {
		return data
	}
	data = slices.Clone(data)
	elements := elementsOf(data)
	for i, x := range elements {
		if isOtherNaN(x) {
			elements[i] = quiet
		}
	}
	return data
}
