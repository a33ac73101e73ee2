package cuda

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

const slabSize = 4 << 20

// A slab is pinned host memory. The GPU can copy from it while the host goes on.
type slab struct {
	data *[slabSize]byte
	// copied is an event behind the last copy from or to the slab.
	copied uintptr
}

func (s *slab) pin() error {
	if s.copied == 0 {
		if err := check(cu.createEvent.Call(uintptr(unsafe.Pointer(&s.copied)), eventDisableTiming)); err != nil {
			return err
		}
	}
	if s.data == nil {
		return check(cu.hostAlloc.Call(uintptr(unsafe.Pointer(&s.data)), slabSize, 0))
	}
	return nil
}

// uploads fill a ring of slabs, so the host waits only when it is a whole ring ahead of the GPU.
type uploads struct {
	ring          [8]slab
	current, used int
	// count numbers the reservations.
	count int
}

// reserve returns pinned memory that no queued copy reads.
func (u *uploads) reserve(bytes int, stream uintptr) ([]byte, error) {
	if u.used+bytes > slabSize {
		if err := check(cu.recordEvent.Call(u.ring[u.current].copied, stream)); err != nil {
			return nil, err
		}
		next := (u.current + 1) % len(u.ring)
		if event := u.ring[next].copied; event != 0 && cu.queryEvent.Call(event) != 0 {
			if err := check(cu.waitForEvent.Call(event)); err != nil {
				return nil, err
			}
		}
		u.current, u.used = next, 0
	}
	s := &u.ring[u.current]
	if err := s.pin(); err != nil {
		return nil, err
	}
	const alignment = 256
	u.count++
	pinned := s.data[u.used:][:bytes]
	u.used += ceilDiv(bytes, alignment) * alignment
	return pinned, nil
}

// copyToDevice goes straight to the stream. The host fills one slab while the GPU empties those before.
func (g *gpu) copyToDevice(address uint64, src []byte) error {
	for piece := range slices.Chunk(src, slabSize) {
		pinned, err := g.uploads.reserve(len(piece), g.stream)
		if err != nil {
			return err
		}
		copy(pinned, piece)
		from := unsafe.Pointer(&pinned[0])
		if err := check(cu.copyToDevice.Call(uintptr(address), uintptr(from), uintptr(len(piece)), g.stream)); err != nil {
			return err
		}
		address += slabSize
	}
	return nil
}

// Upload implements device.Backend.
func (g *gpu) Upload(dst device.Memory, offset int, src []byte) error {
	const mostInQueue = 1 << 20
	address := dst.(*block).address + uint64(offset)
	if len(src) == 0 || len(src) <= mostInQueue && g.queueUpload(address, src) == nil {
		return nil
	}
	return g.locked(func() error {
		if err := g.flush(); err != nil {
			return err
		}
		return g.copyToDevice(address, src)
	})
}

// queueUpload puts the bytes behind the arguments of the kernel that copies them.
func (g *gpu) queueUpload(address uint64, src []byte) error {
	g.Lock()
	defer g.Unlock()
	args := bytesOf(&copyArgs{to: address, bytes: int64(len(src))})
	size := gridFor(ceilDiv(len(src), copyPiece))
	c, err := g.newCommand(kernel{"placeBytes", device.Uint8}, size, len(args)+len(src))
	if err != nil {
		return err
	}
	g.arguments = append(append(g.arguments, args...), src...)
	return g.push(c, size.blocks)
}
