package pickle

import (
	"math/big"
	"slices"
)

// maxLongBytes is the size of the largest integer that is read. Finding its digits takes more than linear time.
const maxLongBytes = 255

func integer(n *big.Int) Value {
	if n.IsInt64() {
		return n.Int64()
	}
	return Long(n.String())
}

// decodeLong reads little-endian two's complement.
func decodeLong(data []byte) Value {
	if len(data) > maxLongBytes {
		return &Object{Class: Global{"builtins", "int"}}
	}
	bigEndian := slices.Clone(data)
	slices.Reverse(bigEndian)
	n := new(big.Int).SetBytes(bigEndian)
	if len(data) > 0 && bigEndian[0] >= 0x80 {
		n.Sub(n, modulus(len(data)))
	}
	return integer(n)
}

// encodeLong is the inverse of decodeLong.
func encodeLong(digits Long) []byte {
	n, _ := new(big.Int).SetString(string(digits), 10)
	size := min(n.BitLen()/8+1, maxLongBytes)
	data := n.Mod(n, modulus(size)).FillBytes(make([]byte, size))
	slices.Reverse(data)
	return data
}

func modulus(bytes int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*bytes)) }

// parseLong reads the decimal form of protocol 1.
func parseLong(digits string) (v Value, ok bool) {
	n, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		return nil, false
	}
	if n.BitLen() >= 8*maxLongBytes {
		return &Object{Class: Global{"builtins", "int"}}, true
	}
	return integer(n), true
}
