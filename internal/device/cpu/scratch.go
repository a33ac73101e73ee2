package cpu

import (
	"math/bits"
	"sync"
	"unsafe"
)

// scratchLimit bounds the bytes kept between operations. A sync.Pool would not do:
// the tensor pool starts collections often, and each one would empty it.
const scratchLimit = 256 << 20

var scratch struct {
	sync.Mutex
	free  [4 * bits.UintSize][][]byte
	bytes int
}

// scratchClass rounds a size up to one of four steps in each doubling.
func scratchClass(bytes int) (class, rounded int) {
	shift := bits.Len(uint(max(bytes, 1024)-1)) - 3
	steps := ceilDiv(max(bytes, 1024), 1<<shift)
	return 4*shift + steps - 5, steps << shift
}

// borrow returns n uninitialised elements, to be given to giveBack.
func borrow[T element](n int) []T {
	class, rounded := scratchClass(n * int(unsafe.Sizeof(T(0))))
	var raw []byte
	scratch.Lock()
	if free := scratch.free[class]; len(free) > 0 {
		raw, free[len(free)-1] = free[len(free)-1], nil
		scratch.free[class] = free[:len(free)-1]
		scratch.bytes -= rounded
	}
	scratch.Unlock()
	if raw == nil {
		raw = aligned(rounded)
	}
	return recast[T](raw)[:n]
}

func giveBack[T element](s []T) {
	if cap(s) == 0 {
		return
	}
	raw := recast[byte](s[:cap(s)])
	class, _ := scratchClass(len(raw))
	scratch.Lock()
	if scratch.bytes+len(raw) <= scratchLimit {
		scratch.free[class] = append(scratch.free[class], raw)
		scratch.bytes += len(raw)
	}
	scratch.Unlock()
}
