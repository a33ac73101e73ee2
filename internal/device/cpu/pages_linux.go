package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages asks for them wherever a large block reaches. With small pages, a strided walk over a matrix
// spends much of its time in translating addresses. Go reserves its heap in multiples of this size.
func preferHugePages(block []byte) {
	const huge, large = 2 << 20, 256 << 10
	if len(block) >= large {
		start := uintptr(unsafe.Pointer(unsafe.SliceData(block)))
		first, end := start&^(huge-1), (start+uintptr(len(block))+huge-1)&^(huge-1)
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, end-first, unix.MADV_HUGEPAGE) // it is only advice
	}
}
