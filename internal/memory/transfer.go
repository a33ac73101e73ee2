package memory

import (
	"runtime"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/plan"
)

// Convert returns a row-major copy of t in dtype, on c's device. Between devices
// the cast happens on the host, so it takes no device memory.
func (c Call) Convert(t *Tensor, dtype device.DType) *Tensor {
	out := c.New(dtype, t.Shape()...)
	c.Write(out, t)
	return out
}

// Write fills a compact dst, on c's device, from src on any.
func (c Call) Write(dst, src *Tensor) {
	switch c.device {
	case src.storage.device:
		c.Copy(dst.View(), src.View())
	case host():
		c.download(dst, src)
	default:
		dst.storage.own(c.Op)
		if c.copyFromPeer(dst, src) {
			return
		}
		src.lend(c.Op, dst.DType(), func(bytes []byte) {
			fault.Must(c.Op, c.device.queue.Upload(dst.storage.Memory, 0, bytes))
			runtime.KeepAlive(dst)
		})
		plan.Transferred(dst.View(), src.View())
	}
}

// copyFromPeer reports false if the bytes must go through the host, as those of a cast do.
func (c Call) copyFromPeer(dst, src *Tensor) bool {
	peer, isPeer := c.device.backend.(device.Peer)
	from := src.storage.device.backend
	if !isPeer || !peer.Reaches(from) || src.DType() != dst.DType() || src.view.Len() == 0 {
		return false
	}
	if !src.view.Contiguous() {
		src = Beside(c.Op, src.storage).Convert(src, src.DType())
		defer src.Free()
	}
	fault.Must(c.Op, peer.CopyFrom(dst.storage.Memory, from, src.extent(c.Op)))
	plan.Transferred(dst.View(), src.View())
	runtime.KeepAlive(dst)
	runtime.KeepAlive(src)
	return true
}

// Expose is the memory of a contiguous tensor, for another library that may write to it if that is said.
func (t *Tensor) Expose(op string, written bool) device.Extent {
	if written {
		t.storage.own(op)
	}
	return t.extent(op)
}

// extent is the bytes of a contiguous tensor.
func (t *Tensor) extent(op string) device.Extent {
	t.storage.ensure(op)
	size := t.DType().Size()
	return device.Extent{Memory: t.storage.Memory, Offset: t.view.Offset * size, Bytes: t.view.Len() * size}
}

// ReadLater notes what the tensors hold now, without waiting for their device. finish, which any goroutine may call,
// puts that in dst, one tensor after the other. It is nil if they cannot be read so: they must be contiguous, and on one
// device that has room for a copy.
func ReadLater(op string, dst []byte, tensors []*Tensor) (finish func() error) {
	if len(tensors) == 0 {
		return nil
	}
	at := tensors[0].storage.device
	snapshotter, can := at.backend.(device.Snapshotter)
	isUnfit := func(t *Tensor) bool { return t.storage.device != at || !t.view.Contiguous() }
	if !can || slices.ContainsFunc(tensors, isUnfit) {
		return nil
	}
	var parts []device.Extent
	for _, t := range tensors {
		t.Check(op)
		if t.view.Len() > 0 {
			parts = append(parts, t.extent(op))
		}
	}
	finish, err := snapshotter.DownloadLater(dst, parts)
	fault.Must(op, err)
	runtime.KeepAlive(tensors)
	return finish
}

func (c Call) download(dst, src *Tensor) {
	if !src.view.Contiguous() {
		src = Beside(c.Op, src.storage).Convert(src, src.DType())
		defer src.Free()
	}
	if src.DType() != dst.DType() {
		uncast := c.Unscoped().Convert(src, src.DType())
		defer uncast.Free()
		c.Copy(dst.View(), uncast.View())
		return
	}
	from := src.storage
	from.ensure(c.Op)
	fault.Must(c.Op, from.device.queue.Download(dst.HostBytes(), from.Memory, src.view.Offset*from.DType.Size()))
	plan.Transferred(dst.View(), src.View())
	runtime.KeepAlive(dst)
	runtime.KeepAlive(from)
}

// HostBytes is the memory of a contiguous tensor on the CPU, for a caller that may write to it. It is valid only
// while t is reachable, and until the next operation on t.
func (t *Tensor) HostBytes() []byte {
	t.storage.own("HostBytes")
	return t.bytes()
}

func (t *Tensor) bytes() []byte {
	size := t.DType().Size()
	return hostBackend().Bytes(t.storage.Memory)[t.view.Offset*size:][:t.view.Len()*size]
}

// Read lends use the elements of t, in row-major order and in dtype. It copies
// only if they are not on the host in that form.
func (t *Tensor) Read(op string, dtype device.DType, use func([]byte)) {
	t.Check(op)
	t.storage.noteReadIntoGo()
	t.lend(op, dtype, use)
}

func (t *Tensor) lend(op string, dtype device.DType, use func([]byte)) {
	if t.storage.device != host() || t.DType() != dtype || !t.view.Contiguous() {
		t = At(op, CPU).Convert(t, dtype)
		defer t.Free()
	}
	t.storage.ensure(op)
	use(t.bytes())
	runtime.KeepAlive(t)
}

// FromBytes returns a tensor on the CPU whose elements fill has written.
func FromBytes(op string, dtype device.DType, shape []int, fill func([]byte)) *Tensor {
	t := At(op, CPU).New(dtype, shape...)
	fill(t.HostBytes())
	t.noteMadeFromGo()
	return t
}
