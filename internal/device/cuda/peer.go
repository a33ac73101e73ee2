package cuda

import (
	"cmp"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

// Reaches implements device.Peer.
func (g *gpu) Reaches(other device.Backend) bool {
	_, isGPU := other.(*Backend)
	return isGPU
}

// CopyFrom implements device.Peer. The host waits for nothing: g's stream waits for the source's work so far, and the
// source's for the copy, so that nothing overwrites its bytes too soon.
func (g *gpu) CopyFrom(dst device.Memory, other device.Backend, src device.Extent) error {
	source := other.(*Backend).gpu
	to, from := uintptr(Address(dst)), uintptr(Address(src.Memory))+uintptr(src.Offset)
	if source == g {
		return g.current(func() error {
			return g.behindQueue(func() error { return check(cu.copyWithin.Call(to, from, uintptr(src.Bytes), g.stream)) })
		})
	}

	first, second := g, source
	if first.index > second.index {
		first, second = second, first
	}
	first.Lock()
	defer first.Unlock()
	second.Lock()
	defer second.Unlock()
	if err := source.current(func() error {
		source.admit(g)
		return cmp.Or(source.flush(), check(cu.recordEvent.Call(source.marker, source.stream)))
	}); err != nil {
		return err
	}
	if err := g.current(func() error {
		return cmp.Or(g.flush(), firstError(
			cu.streamAwaitEvent.Call(g.stream, source.marker, 0),
			cu.copyBetween.Call(to, g.context, from, source.context, uintptr(src.Bytes), g.stream),
			cu.recordEvent.Call(g.marker, g.stream),
		))
	}); err != nil {
		return err
	}
	return source.current(func() error { return check(cu.streamAwaitEvent.Call(source.stream, g.marker, 0)) })
}

// admit lets another GPU read g's memory, if a link between them allows it. Otherwise the driver copies through
// the host by itself.
func (g *gpu) admit(reader *gpu) {
	if g.peers[reader] || !g.hasPools {
		return
	}
	if g.peers == nil {
		g.peers = map[*gpu]bool{}
	}
	g.peers[reader] = true
	var isLinked int32
	var pool uintptr
	cu.canAccessPeer.Call(uintptr(unsafe.Pointer(&isLinked)), uintptr(reader.handle), uintptr(g.handle))
	if isLinked != 0 && cu.defaultPool.Call(uintptr(unsafe.Pointer(&pool)), uintptr(g.handle)) == 0 {
		access := [...]int32{locationDevice, int32(reader.index), accessReadWrite}
		cu.setPoolAccess.Call(pool, uintptr(unsafe.Pointer(&access)), 1)
	}
}
