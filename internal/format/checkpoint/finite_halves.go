package checkpoint

import "github.com/ferry/ferry/internal/device"

// halvesAreFinite looks for an exponent of all ones.
func halvesAreFinite(dtype device.DType, data []byte) bool {
	var exponent uint16 = 0x7c00
	if dtype == device.BFloat16 {
		exponent = 0x7f80
	}
	for _, bits := range device.Elements[uint16](data) {
		if bits&exponent == exponent {
			return false
		}
	}
	return true
}
