package cuda

// Memory is allocated and freed in the order of the stream, so neither waits for the GPU. The few GPUs that lack this,
// such as some virtual ones, wait at each free.

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

type block struct {
	address uint64
	size    int
}

func (b *block) Size() int { return b.size }

// Address is the device pointer to memory that this package allocated.
func Address(m device.Memory) uint64 { return m.(*block).address }

// Alloc implements device.Backend. The pool above it is the cache.
func (g *gpu) Alloc(bytes int) (device.Memory, error) {
	m := &block{size: bytes}
	err := g.locked(func() error {
		if err := g.allocateWithHeadroom(m); !errors.Is(err, fault.ErrOutOfMemory) || !g.hasFreed {
			return err
		}
		// The driver can rearrange freed memory only once the stream has passed it.
		if err := g.flush(); err != nil {
			return err
		}
		g.hasFreed = false
		cu.waitForStream.Call(g.stream)
		return g.allocateWithHeadroom(m)
	})
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes on cuda:%d: %w", bytes, g.index, err)
	}
	return m, nil
}

// allocateWithHeadroom leaves the driver some memory of its own. It needs that to load a module or to launch a kernel,
// and a queue that it cannot run is lost for good.
func (g *gpu) allocateWithHeadroom(m *block) error {
	const mostHeadroom, share = 512 << 20, 32
	if m.size > g.spare {
		free, total := g.memoryInfo()
		g.spare = free - min(mostHeadroom, total/share)
		if total > 0 && m.size > g.spare {
			return fmt.Errorf("%w, with %d of %d bytes left; %s",
				fault.ErrOutOfMemory, max(g.spare, 0), total, advice[outOfMemory])
		}
	}
	g.spare -= m.size
	return g.allocate(m)
}

func (g *gpu) allocate(m *block) error {
	if g.hasPools {
		return check(cu.allocAsync.Call(uintptr(unsafe.Pointer(&m.address)), uintptr(m.size), g.stream))
	}
	return check(cu.alloc.Call(uintptr(unsafe.Pointer(&m.address)), uintptr(m.size)))
}

// memoryInfo is zeros if the driver cannot say.
func (*gpu) memoryInfo() (free, total int) {
	cu.memoryInfo.Call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total
}

// Free implements device.Backend. It fails only on a GPU that every other call reports as lost.
func (g *gpu) Free(m device.Memory) {
	_ = g.locked(func() error {
		g.hasFreed = true
		g.freed = append(g.freed, m.(*block).address)
		if len(g.commands) == 0 {
			g.freeNow()
		}
		return nil
	})
}

// freeNow gives back the blocks that no command in the queue uses any longer.
func (g *gpu) freeNow() {
	for _, address := range g.freed {
		if g.hasPools {
			cu.freeAsync.Call(uintptr(address), g.stream)
		} else {
			cu.waitForStream.Call(g.stream)
			cu.free.Call(uintptr(address))
		}
	}
	g.freed = g.freed[:0]
}
