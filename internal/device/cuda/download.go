package cuda

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

// downloads are the copies to the host on one stream. The foreground's is that of the kernels, and the background has
// one of its own. Nobody waits for a stream itself, which would spoil a capture, but only for events.
type downloads struct {
	sync.Mutex
	stream, drained uintptr
	slabs           [2]slab
	// uploadsBefore is the number of the last upload that is ahead of the latest event.
	uploadsBefore int
}

// Wait implements device.Backend.
func (g *gpu) Wait() error {
	d := &g.foreground
	d.Lock()
	defer d.Unlock()
	err := g.current(func() error {
		if err := g.beforeWait(func() error { return check(cu.recordEvent.Call(d.drained, g.stream)) }); err != nil {
			return err
		}
		return g.await(d.drained)
	})
	if err != nil {
		return err
	}
	return g.afterWait()
}

// behindQueue has call put something on the stream, after all that has been queued. It needs the context.
func (g *gpu) behindQueue(call func() error) error {
	g.Lock()
	defer g.Unlock()
	if err := g.flush(); err != nil {
		return err
	}
	if err := call(); err != nil {
		return g.lost(err) // an earlier kernel is nearly always the cause
	}
	return nil
}

// beforeWait is behindQueue for what the foreground will wait for.
func (g *gpu) beforeWait(call func() error) error {
	return g.behindQueue(func() error {
		g.foreground.uploadsBefore = g.uploads.count
		return call()
	})
}

func (g *gpu) await(event uintptr) error {
	if err := check(cu.waitForEvent.Call(event)); err != nil {
		return g.lost(err)
	}
	return nil
}

// afterWait starts the uploads' slab afresh if no copy can still read it, and reports a kernel's bad index once.
func (g *gpu) afterWait() error {
	g.Lock()
	if g.uploads.count == g.foreground.uploadsBefore {
		g.uploads.used = 0
	}
	g.Unlock()
	if bound := atomic.SwapInt64(&g.fault.bound, 0); bound != 0 {
		return fmt.Errorf("%w: an earlier operation on cuda:%d had the index or label %d, which is not in [0, %d); "+
			"run on the CPU to see which", fault.ErrIndex, g.index, g.fault.index, bound-1)
	}
	return nil
}

// Download implements device.Backend. It waits for its own copies alone, and not for what other goroutines queue
// behind them.
func (g *gpu) Download(dst []byte, src device.Memory, offset int) error {
	if len(dst) == 0 {
		return nil
	}
	g.foreground.Lock()
	defer g.foreground.Unlock()
	if err := g.download(&g.foreground, dst, Address(src)+uint64(offset), g.beforeWait); err != nil {
		return err
	}
	return g.afterWait()
}

// download has the GPU fill one slab while the host empties the other. Each copy is started through submit.
func (g *gpu) download(d *downloads, dst []byte, address uint64, submit func(func() error) error) error {
	pieces := slices.Collect(slices.Chunk(dst, slabSize))
	slabOf := func(piece int) *slab { return &d.slabs[piece%len(d.slabs)] }
	return g.current(func() error {
		started := 0
		for i, piece := range pieces {
			for ; started < min(len(pieces), i+len(d.slabs)); started++ {
				s, from := slabOf(started), address+uint64(started*slabSize)
				if err := s.pin(); err != nil {
					return err
				}
				if err := submit(func() error { return s.fill(from, len(pieces[started]), d.stream) }); err != nil {
					return err
				}
			}
			if err := g.await(slabOf(i).copied); err != nil {
				return err
			}
			copy(piece, slabOf(i).data[:])
		}
		return nil
	})
}

// fill starts a copy from the device, and puts the slab's event behind it.
func (s *slab) fill(address uint64, bytes int, stream uintptr) error {
	return firstError(
		cu.copyToHost.Call(uintptr(unsafe.Pointer(s.data)), uintptr(address), uintptr(bytes), stream),
		cu.recordEvent.Call(s.copied, stream),
	)
}

// DownloadLater implements device.Snapshotter. The kernels stop only for a copy within the GPU, and the background's
// stream then takes that to the host beside them.
func (g *gpu) DownloadLater(dst []byte, parts []device.Extent) (finish func() error, err error) {
	snapshot := &block{size: len(dst)}
	hasRoom := false
	err = g.locked(func() error {
		// The next steps must find as much memory as they would have, so most of what is free stays so.
		free, total := g.memoryInfo()
		hasRoom = len(dst) > 0 && 2*len(dst)+total/16 <= free && g.allocate(snapshot) == nil
		if !hasRoom {
			return nil
		}
		return g.gather(snapshot, parts)
	})
	if !hasRoom {
		return nil, err
	}
	if err != nil {
		g.Free(snapshot)
		return nil, err
	}

	// The memory also goes back if nobody ever asks for the bytes.
	unfinished := new(*block)
	cleanup := runtime.AddCleanup(unfinished, func(m *block) { go g.Free(m) }, snapshot)
	return sync.OnceValue(func() error {
		cleanup.Stop()
		runtime.KeepAlive(unfinished)
		defer g.Free(snapshot)
		g.background.Lock()
		defer g.background.Unlock()
		return g.download(&g.background, dst, snapshot.address, func(start func() error) error { return start() })
	}), nil
}

// gather copies the parts into a block, and has the background's stream wait for that.
func (g *gpu) gather(to *block, parts []device.Extent) error {
	if err := g.flush(); err != nil {
		return err
	}
	address := to.address
	for _, part := range parts {
		from := Address(part.Memory) + uint64(part.Offset)
		if err := check(cu.copyWithin.Call(uintptr(address), uintptr(from), uintptr(part.Bytes), g.stream)); err != nil {
			return g.lost(err)
		}
		address += uint64(part.Bytes)
	}
	return firstError(
		cu.recordEvent.Call(g.marker, g.stream),
		cu.streamAwaitEvent.Call(g.background.stream, g.marker, 0),
	)
}
