package core

import (
	"runtime"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu"
)

// Convert returns a row-major copy of t in dtype, on c's device. Between devices
// the cast happens on the host, so it takes no device memory.
func (c Call) Convert(t *Tensor, dtype device.DType) *Tensor {
	out := c.New(dtype, t.Shape()...)
	c.write(out, t)
	return out
}

// write fills a compact dst, on c's device, from src on any.
func (c Call) write(dst, src *Tensor) {
	switch {
	case src.storage.site == c.site:
		c.Copy(dst.View(), src.View())
	case c.site == host && src.DType() == dst.DType() && src.view.Contiguous():
		from := src.storage
		Must(c.Op, from.site.backend.Download(dst.HostBytes(), from.Memory, src.view.Offset*from.DType.Size()))
		runtime.KeepAlive(dst)
		runtime.KeepAlive(from)
	case c.site == host:
		at := Call{Op: c.Op, site: src.storage.site}
		if !src.view.Contiguous() {
			src = at.Convert(src, src.DType())
			defer src.Free()
		}
		if src.DType() != dst.DType() {
			src = c.Unscoped().Convert(src, src.DType())
			defer src.Free()
		}
		c.write(dst, src)
	default:
		src.Read(c.Op, dst.DType(), func(bytes []byte) {
			Must(c.Op, c.site.backend.Upload(dst.storage.Memory, 0, bytes))
			runtime.KeepAlive(dst)
		})
	}
}

// HostBytes is the memory of a contiguous tensor on the CPU. It is valid only
// while t is reachable.
func (t *Tensor) HostBytes() []byte {
	size := t.DType().Size()
	return cpu.Bytes(t.storage.Memory)[t.view.Offset*size:][:t.view.Len()*size]
}

// Read lends use the elements of t, in row-major order and in dtype. It copies
// only if they are not on the host in that form.
func (t *Tensor) Read(op string, dtype device.DType, use func([]byte)) {
	t.Check(op)
	if t.storage.site != host || t.DType() != dtype || !t.view.Contiguous() {
		t = Call{Op: op, site: host}.Convert(t, dtype)
		defer t.Free()
	}
	use(t.HostBytes())
	runtime.KeepAlive(t)
}

// FromBytes returns a tensor on the CPU whose elements fill has written.
func FromBytes(op string, dtype device.DType, shape []int, fill func([]byte)) *Tensor {
	t := At(op, CPU).New(dtype, shape...)
	fill(t.HostBytes())
	return t
}
