package core

import (
	"runtime"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu"
	"github.com/ferry/ferry/internal/device/cuda"
)

// Over returns a tensor on the host whose elements are bytes, which another library goes on seeing.
func Over(bytes []byte, dtype device.DType, shape []int) *Tensor {
	memory := host.backend.(*cpu.Backend).Wrap(bytes)
	s := &storage{Buffer: device.Buffer{Memory: memory, DType: dtype}, site: host, count: device.Count(shape), block: &block{memory: memory, shared: true}}
	return over(s, nil, 0, shape, nil)
}

// Pin returns the memory of a contiguous tensor on the host, which stays valid for as long as it is held.
func (t *Tensor) Pin() []byte {
	t.Keep()
	p, b := &host.pool, t.storage.block
	p.Lock()
	defer p.Unlock()
	if !b.shared {
		b.shared, p.lentBytes = true, p.lentBytes-b.class
		p.blocks = slices.DeleteFunc(p.blocks, func(other *block) bool { return other == b })
	}
	return t.HostBytes()
}

// OnGPU lends use the context and the stream of the tensors' GPU, and the address of each one's first element. The
// first written of them count as changed afterwards.
func OnGPU(op string, tensors []*Tensor, written int, use func(context, stream uintptr, addresses []uint64) error) (err error) {
	defer Recover(&err)
	defer runtime.KeepAlive(tensors)
	if len(tensors) == 0 {
		Fail(op, ErrArgument, "it needs a tensor, to know the GPU")
	}
	var addresses []uint64
	for i, t := range tensors {
		switch t.Check(op); {
		case t.Device().kind != cudaKind || t.Device() != tensors[0].Device():
			Fail(op, ErrPlacement, "all tensors must be on one GPU, and one is on %s", t.Device())
		case !t.view.Contiguous():
			Fail(op, ErrArgument, "a tensor of %v is not in row-major order; Assign it to a new one", t.Shape())
		case i < written && (t.storage.master != nil || t.node != nil && t.Owner() == nil):
			Fail(op, ErrArgument, "a half parameter or the result of a recorded operation cannot be written to")
		}
		addresses = append(addresses, cuda.Address(t.storage.Memory)+uint64(t.view.Offset*t.DType().Size()))
	}
	for _, t := range tensors[:written] {
		defer t.Written(op)
	}
	return tensors[0].storage.site.backend.(*cuda.Backend).Enter(func(context, stream uintptr) error { return use(context, stream, addresses) })
}
