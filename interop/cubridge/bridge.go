//go:build ferry_cu

package cubridge

import (
	"runtime"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/tensor"
)

// A Loan is what a kernel needs. The pointers are valid for work that is queued on Stream before the function of
// [With] returns.
type Loan struct {
	// Context is the GPU's primary context, and is current.
	Context cu.CUContext
	// Stream is ferry's own, so what is queued there follows ferry's earlier operations and precedes its later ones.
	Stream cu.Stream
	// Written and Read point to the first element of each tensor.
	Written, Read []cu.DevicePtr
}

// With calls use on a locked thread. The tensors must be row-major and on one GPU. Autograd does not see the kernel;
// tensor.Custom can give its result a gradient.
func With(written, read []*tensor.Tensor, use func(Loan) error) (err error) {
	defer fault.Recover(&err)
	all := slices.Concat(written, read)
	defer runtime.KeepAlive(all)
	if len(all) == 0 {
		fault.Fail(op, fault.ErrArgument, "it needs a tensor, to know the GPU")
	}
	first := (*memory.Tensor)(all[0])
	first.Check(op)
	backend, err := first.Device().Backend()
	if err != nil {
		return err
	}
	gpu, _ := backend.(*cuda.Backend)

	pointers := make([]cu.DevicePtr, len(all))
	for i, public := range all {
		t := (*memory.Tensor)(public)
		t.Check(op)
		if gpu == nil || t.Device() != first.Device() {
			fault.Fail(op, fault.ErrPlacement, "all tensors must be on one GPU, and one is on %s", t.Device())
		}
		pointers[i] = pointerTo(t, i < len(written))
	}
	for _, t := range written {
		defer (*memory.Tensor)(t).Written(op)
	}
	return gpu.Enter(func(context, stream uintptr) error {
		// Each of these types is one handle, which its package has no constructor for.
		return use(Loan{
			Context: *(*cu.CUContext)(unsafe.Pointer(&context)),
			Stream:  *(*cu.Stream)(unsafe.Pointer(&stream)),
			Written: pointers[:len(written)],
			Read:    pointers[len(written):],
		})
	})
}

const op = "With"

func pointerTo(t *memory.Tensor, written bool) cu.DevicePtr {
	switch {
	case !t.View().Contiguous():
		fault.Fail(op, fault.ErrArgument, "a tensor of %v is not in row-major order; Assign it to a new one", t.Shape())
	case written && (t.WideDType() != t.DType() || t.IsRecordedResult()):
		fault.Fail(op, fault.ErrArgument, "a half parameter or the result of a recorded operation cannot be written to")
	}
	bytes := t.Expose(op, written)
	return cu.DevicePtr(cuda.Address(bytes.Memory) + uint64(bytes.Offset))
}
