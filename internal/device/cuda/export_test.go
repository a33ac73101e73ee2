package cuda

import (
	"cmp"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

// SetScratch changes how much is computed at a time, and returns the earlier bound.
func SetScratch(elements int) (earlier int) {
	earlier, scratchElements = scratchElements, elements
	return earlier
}

// Misuses are calls that a driver refuses, at once or at the next wait. Each takes a block of 16 floats.
var Misuses = map[string]func(j *job, x *device.View) error{
	"a host pointer": func(j *job, x *device.View) error {
		x.Memory = &block{address: uint64(uintptr(unsafe.Pointer(j.fault)))}
		return fill(j, x)
	},
	"an overrun": func(j *job, x *device.View) error { return fill(j, reshaped(x, 17)) },
	"a freed block": func(j *job, x *device.View) error {
		j.Free(x.Memory)
		return fill(j, x)
	},
	"no current context": func(j *job, x *device.View) error {
		cu.setContext.Call(0)
		return check(cu.waitForStream.Call(j.stream))
	},
	"a bad launch size": func(j *job, _ *device.View) error {
		j.launch(kernel{"map", device.Float32}, grid{blocks: 1, threads: 2 * threads}, bytesOf(&mapArgs{}), nil)
		return j.Wait()
	},
	"too little shared memory": func(j *job, _ *device.View) error {
		j.launch(tensorTiling(device.Float16, 1).kernel, grid{1, threads, 1 << 10}, bytesOf(&productArgs{}), nil)
		return j.Wait()
	},
	"a copy past the end":     func(j *job, x *device.View) error { return j.copyToDevice(addressOf(x)+1, make([]byte, 64)) },
	"a wait within a capture": inCapture(captureRelaxed, func(j *job) int32 { return cu.waitForStream.Call(j.stream) }),
	"a second capture":        inCapture(captureRelaxed, func(j *job) int32 { return cu.beginCapture.Call(j.stream, captureRelaxed) }),
	"a captured event": inCapture(captureRelaxed, func(j *job) int32 {
		cu.recordEvent.Call(j.marker, j.stream)
		return cu.queryEvent.Call(j.marker)
	}),
	"an allocation within a strict capture": inCapture(0, func(*job) int32 {
		return cu.alloc.Call(uintptr(unsafe.Pointer(new(uint64))), 64)
	}),
}

func inCapture(mode uintptr, call func(j *job) int32) func(*job, *device.View) error {
	return func(j *job, _ *device.View) error {
		if cu.beginCapture.Call(j.stream, mode) != 0 {
			return nil
		}
		return check(call(j))
	}
}

// Modules maps each kernel to its module, and PTX has those.
var Modules, PTX = moduleOf, ptx

func fill(j *job, x *device.View) error {
	j.copy(x, &device.View{Value: 1})
	return cmp.Or(j.err, j.Wait())
}

// Misuse returns the error of a sound call, and then that of the named one.
func Misuse(name string) (sound, refused error) {
	b, err := Open(0, nil)
	if err != nil {
		return err, nil
	}
	memory, err := b.Alloc(64)
	x, j := reshaped(&device.View{Buffer: &device.Buffer{Memory: memory, DType: device.Float32}}, 16), &job{Backend: b}
	return cmp.Or(err, b.current(func() error { return fill(j, x) })), b.current(func() error { return Misuses[name](j, x) })
}
