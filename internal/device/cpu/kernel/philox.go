package kernel

import "math/bits"

// Philox is Philox4x32-10 of Salmon, Moraes, Dror and Shaw, "Parallel random
// numbers: as easy as 1, 2, 3" (2011). The low word of the key comes first.
func Philox(counter [4]uint32, key uint64) [4]uint32 {
	k0, k1 := uint32(key), uint32(key>>32)
	c0, c1, c2, c3 := counter[0], counter[1], counter[2], counter[3]
	for range 10 {
		hi0, lo0 := bits.Mul32(0xD2511F53, c0)
		hi1, lo1 := bits.Mul32(0xCD9E8D57, c2)
		c0, c1, c2, c3 = hi1^c1^k0, lo1, hi0^c3^k1, lo0
		k0, k1 = k0+0x9E3779B9, k1+0xBB67AE85
	}
	return [4]uint32{c0, c1, c2, c3}
}

// uniform fills dst with multiples of 2⁻²⁴ in [0, 1), four from each block of the stream.
func uniform(dst []float32, key, block uint64) {
	for i := 0; i < len(dst); i, block = i+4, block+1 {
		words := Philox([4]uint32{uint32(block), uint32(block >> 32)}, key)
		for j := range min(4, len(dst)-i) {
			dst[i+j] = float32(words[j]>>8) * 0x1p-24
		}
	}
}
