package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ferry/ferry/internal/dl"
	"github.com/ferry/ferry/internal/fault"
)

// cu is the driver's API. The signatures and constants are those of cuda.h in CUDA 12.0.
var cu struct {
	init, driverVersion, errorName, errorString                                       dl.Func
	deviceCount, device, deviceName, deviceAttribute, retainContext, setContext       dl.Func
	alloc, free, allocAsync, freeAsync, memoryInfo, hostAlloc, hostDevicePointer      dl.Func
	copyToDevice, copyToHost, copyWithin, copyBetween                                 dl.Func
	canAccessPeer, defaultPool, setPoolAccess                                         dl.Func
	createStream, waitForStream, streamAwaitEvent                                     dl.Func
	createEvent, recordEvent, queryEvent, waitForEvent, elapsedTime, destroyEvent     dl.Func
	loadModule, function, setFunctionAttribute, launch                                dl.Func
	beginCapture, endCapture, instantiate, launchGraph, destroyGraph, destroyInstance dl.Func
}

const (
	oldestDriver = 12000 // the first that reads PTX 8.0
	oldestGPU    = 7     // compute capability

	attributeMajor, attributeMinor, attributeMemoryPools = 75, 76, 115
	attributeDynamicShared                               = 8
	streamNonBlocking                                    = 0x1
	eventDisableTiming                                   = 0x2
	hostAllocDeviceMap                                   = 0x2
	captureRelaxed                                       = 2
	locationDevice, accessReadWrite                      = 1, 3
)

// A status is a CUresult other than success.
type status int32

const (
	outOfMemory    status = 2
	stubLibrary    status = 34
	busy           status = 46
	noDevice       status = 100
	noCompiler     status = 221
	driverMismatch status = 803
)

var advice = map[status]string{
	outOfMemory:    "use a smaller batch or a half dtype, or free the GPU of other programs",
	stubLibrary:    "the toolkit's stub was loaded in place of the driver; take its folder off LD_LIBRARY_PATH",
	busy:           "another program has the GPU to itself",
	noDevice:       "check nvidia-smi and CUDA_VISIBLE_DEVICES",
	noCompiler:     "install the whole driver, with its PTX compiler",
	driverMismatch: "the driver has been updated; restart the machine",
}

func (s status) Error() string {
	var name, text *byte
	cu.errorName.Call(uintptr(s), uintptr(unsafe.Pointer(&name)))
	cu.errorString.Call(uintptr(s), uintptr(unsafe.Pointer(&text)))
	message := fmt.Sprintf("%s (%s, %d)", dl.String(text), dl.String(name), int32(s))
	if advice[s] != "" {
		message += "; " + advice[s]
	}
	return message
}

func (s status) Is(target error) bool { return s == outOfMemory && target == fault.ErrOutOfMemory }

func check(result int32) error {
	if result == 0 {
		return nil
	}
	return status(result)
}

// firstError is for calls of which a later one does no harm if an earlier one has failed.
func firstError(results ...int32) error { return check(cmp.Or(results...)) }

// driverVersion is 12040 for CUDA 12.4. Count sets it.
var driverVersion int32

// Count is the number of GPUs. The first call loads the driver.
var Count = sync.OnceValues(func() (int, error) {
	name := "libcuda.so.1"
	if runtime.GOOS == "windows" {
		name = "nvcuda.dll"
	}
	library, err := dl.Open(name)
	if errors.Is(err, dl.ErrUnavailable) {
		return 0, err
	} else if err != nil {
		return 0, fmt.Errorf("no NVIDIA driver was found; install release 525 or later, or use the CPU (%w)", err)
	}
	// The names without a version are those of the old 32-bit interface.
	if err := library.Bind(map[string]*dl.Func{
		"cuInit":                       &cu.init,
		"cuDriverGetVersion":           &cu.driverVersion,
		"cuGetErrorName":               &cu.errorName,
		"cuGetErrorString":             &cu.errorString,
		"cuDeviceGetCount":             &cu.deviceCount,
		"cuDeviceGet":                  &cu.device,
		"cuDeviceGetName":              &cu.deviceName,
		"cuDeviceGetAttribute":         &cu.deviceAttribute,
		"cuDevicePrimaryCtxRetain":     &cu.retainContext,
		"cuCtxSetCurrent":              &cu.setContext,
		"cuMemAlloc_v2":                &cu.alloc,
		"cuMemFree_v2":                 &cu.free,
		"cuMemHostAlloc":               &cu.hostAlloc,
		"cuMemHostGetDevicePointer_v2": &cu.hostDevicePointer,
		"cuMemcpyHtoDAsync_v2":         &cu.copyToDevice,
		"cuMemcpyDtoHAsync_v2":         &cu.copyToHost,
		"cuStreamCreate":               &cu.createStream,
		"cuStreamSynchronize":          &cu.waitForStream,
		"cuEventCreate":                &cu.createEvent,
		"cuEventRecord":                &cu.recordEvent,
		"cuEventElapsedTime":           &cu.elapsedTime,
		"cuEventDestroy_v2":            &cu.destroyEvent,
		"cuEventQuery":                 &cu.queryEvent,
		"cuEventSynchronize":           &cu.waitForEvent,
		"cuModuleLoadData":             &cu.loadModule,
		"cuModuleGetFunction":          &cu.function,
		"cuFuncSetAttribute":           &cu.setFunctionAttribute,
		"cuMemAllocAsync":              &cu.allocAsync,
		"cuMemFreeAsync":               &cu.freeAsync,
		"cuMemGetInfo_v2":              &cu.memoryInfo,
		"cuMemcpyDtoDAsync_v2":         &cu.copyWithin,
		"cuMemcpyPeerAsync":            &cu.copyBetween,
		"cuDeviceCanAccessPeer":        &cu.canAccessPeer,
		"cuDeviceGetDefaultMemPool":    &cu.defaultPool,
		"cuMemPoolSetAccess":           &cu.setPoolAccess,
		"cuStreamWaitEvent":            &cu.streamAwaitEvent,
		"cuStreamBeginCapture_v2":      &cu.beginCapture,
		"cuStreamEndCapture":           &cu.endCapture,
		"cuGraphInstantiateWithFlags":  &cu.instantiate,
		"cuGraphLaunch":                &cu.launchGraph,
		"cuGraphDestroy":               &cu.destroyGraph,
		"cuGraphExecDestroy":           &cu.destroyInstance,
		"cuLaunchKernel":               &cu.launch,
	}); err != nil {
		return 0, fmt.Errorf("the NVIDIA driver is too old; install release 525 or later (%w)", err)
	}
	var count int32
	err = check(cu.driverVersion.Call(uintptr(unsafe.Pointer(&driverVersion))))
	if err == nil && driverVersion < oldestDriver {
		return 0, fmt.Errorf("the NVIDIA driver is for CUDA %d.%d, and ferry needs 12.0; install release 525 or later",
			driverVersion/1000, driverVersion%1000/10)
	}
	err = check(cu.init.Call(0))
	if err == nil {
		err = check(cu.deviceCount.Call(uintptr(unsafe.Pointer(&count))))
	}
	if err != nil {
		return 0, fmt.Errorf("starting the NVIDIA driver: %w", err)
	}
	return int(count), nil
})
