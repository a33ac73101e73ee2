package widen

// Each 8-bit float is a table of its 256 values. The formats differ in their bias, and in which bytes they set
// aside for what is not finite.

import "math"

var nan = float32(math.NaN())

// finite reads each byte as a sign, an exponent and a mantissa. The exponent 0 is for subnormal numbers.
func finite(mantissaBits, bias int) *[256]float32 {
	var table [256]float32
	for b := range 128 {
		exponent := b >> mantissaBits
		mantissa := b & (1<<mantissaBits - 1)
		if exponent > 0 {
			mantissa += 1 << mantissaBits
		}
		table[b] = float32(math.Ldexp(float64(mantissa), max(exponent, 1)-bias-mantissaBits))
		table[b|0x80] = -table[b]
	}
	return &table
}

// e4m3fn has no infinities, and one NaN of each sign.
func e4m3fn() *[256]float32 {
	table := finite(3, 7)
	table[0x7f], table[0xff] = nan, nan
	return table
}

// e5m2 follows IEEE 754: it is the upper byte of a float16.
func e5m2() *[256]float32 {
	table := finite(2, 15)
	table[0x7c], table[0xfc] = float32(math.Inf(1)), float32(math.Inf(-1))
	for b := 0x7d; b <= 0x7f; b++ {
		table[b], table[b|0x80] = nan, nan
	}
	return table
}

// fnuz has no infinities, and its NaN in the place of the negative zero.
func fnuz(mantissaBits, bias int) *[256]float32 {
	table := finite(mantissaBits, bias)
	table[0x80] = nan
	return table
}

// e8m0 is a power of two, with no sign and no zero.
func e8m0() *[256]float32 {
	var table [256]float32
	for b := range 255 {
		table[b] = float32(math.Ldexp(1, b-127))
	}
	table[0xff] = nan
	return &table
}
