package cuda

import (
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/dl"
)

// Open prepares a GPU, whose operations take their temporaries from lend. After an error it may be tried again.
func Open(index int, lend device.Lender) (*Backend, error) {
	count, err := Count()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= count {
		return nil, fmt.Errorf("this machine shows %d GPUs, numbered from 0; "+
			"check nvidia-smi and CUDA_VISIBLE_DEVICES", count)
	}
	avoided, err := avoidedFeatures()
	if err != nil {
		return nil, err
	}
	b := &Backend{gpu: &gpu{index: index, lend: lend}, avoided: avoided}
	if err := b.identify(); err != nil {
		return nil, err
	}
	if err := b.current(b.prepare); err != nil {
		return nil, fmt.Errorf("preparing the %s: %w", b.name, err)
	}
	return b, nil
}

func (g *gpu) identify() error {
	var major, minor, hasPools int32
	var name [256]byte
	if err := check(cu.device.Call(uintptr(unsafe.Pointer(&g.handle)), uintptr(g.index))); err != nil {
		return err
	}
	if err := firstError(
		cu.deviceName.Call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), uintptr(g.handle)),
		cu.deviceAttribute.Call(uintptr(unsafe.Pointer(&major)), attributeMajor, uintptr(g.handle)),
		cu.deviceAttribute.Call(uintptr(unsafe.Pointer(&minor)), attributeMinor, uintptr(g.handle)),
		cu.deviceAttribute.Call(uintptr(unsafe.Pointer(&hasPools)), attributeMemoryPools, uintptr(g.handle)),
	); err != nil {
		return err
	}
	g.name, g.capability, g.hasPools = dl.String(&name[0]), int(10*major+minor), hasPools != 0
	if major < oldestGPU {
		return fmt.Errorf("the %s has compute capability %d.%d, and ferry needs 7.0; "+
			"use a newer GPU or the CPU", g.name, major, minor)
	}
	// The primary context is the one that cuBLAS, and other libraries in the process, use too.
	return check(cu.retainContext.Call(uintptr(unsafe.Pointer(&g.context)), uintptr(g.handle)))
}

func (b *Backend) prepare() error {
	if err := firstError(
		cu.createStream.Call(uintptr(unsafe.Pointer(&b.stream)), streamNonBlocking),
		cu.createStream.Call(uintptr(unsafe.Pointer(&b.background.stream)), streamNonBlocking),
		cu.createEvent.Call(uintptr(unsafe.Pointer(&b.marker)), eventDisableTiming),
		cu.createEvent.Call(uintptr(unsafe.Pointer(&b.foreground.drained)), eventDisableTiming),
		cu.hostAlloc.Call(uintptr(unsafe.Pointer(&b.fault)), unsafe.Sizeof(*b.fault), hostAllocDeviceMap),
	); err != nil {
		return err
	}
	b.foreground.stream = b.stream
	*b.fault = indexFault{}
	result := cu.hostDevicePointer.Call(uintptr(unsafe.Pointer(&b.faultAddress)), uintptr(unsafe.Pointer(b.fault)), 0)
	if err := check(result); err != nil {
		return err
	}
	b.graphs.off = b.avoided.has(Graphs)
	if err := b.blas.open(b.gpu); err != nil {
		return err
	}
	return b.resizeArena(smallestArena)
}
