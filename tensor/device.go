package tensor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/memory"

	_ "github.com/ferry/ferry/internal/device/cpu" // registers itself
	"github.com/ferry/ferry/internal/device/cuda"
)

// A Device is where a tensor's elements are. It is comparable, and its zero value
// is SameDevice.
type Device memory.Device

var (
	// CPU is the host.
	CPU = Device(memory.CPU)
	// SameDevice asks To and As to leave the device as it is.
	SameDevice Device
)

// CUDA names an NVIDIA GPU. Moving to one that cannot be used gives [ErrNoDevice].
func CUDA(index int) Device { return Device(memory.DeviceOf(cuda.Kind, index)) }

// Best returns the first usable GPU, or else CPU. CUDA(0).Describe then says why.
func Best() Device { return Device(memory.Best()) }

// Exact returns d in the mode in which every operation gives the CPU's bits, so that a run which moves between the two
// ends as one that never moved. A GPU then does without tensor cores and cuBLAS. It counts as another device, to which
// tensors get by To. The CPU is its own exact mode.
func (d Device) Exact() Device { return Device(memory.Device(d).Exact()) }

// Describe says what d is, such as a GPU's model, or else why it cannot be used and what to do.
func (d Device) Describe() (string, error) {
	backend, err := memory.Device(d).Backend()
	if err != nil {
		return "", err
	}
	return backend.String(), nil
}

// Wait returns when d has finished its work. Only timing needs it: a GPU runs behind the
// program, and whatever reads a result waits by itself. Like those, it reports an index
// that an earlier operation found to be out of range. It does not compute the element-wise results of a scope
// that nothing has read.
func (d Device) Wait() error { return memory.Device(d).Wait() }

// ParseDevice reads "cpu", "cuda", "cuda:1" or "auto", which is [Best]. Any of them may end in "+exact", for
// [Device.Exact].
func ParseDevice(s string) (Device, error) {
	name := strings.ToLower(strings.TrimSpace(s))
	if ordinary, ok := strings.CutSuffix(name, memory.ExactSuffix); ok && !strings.Contains(ordinary, "+") {
		if d, err := ParseDevice(ordinary); err == nil {
			return d.Exact(), nil
		}
	}
	switch name {
	case "cpu":
		return CPU, nil
	case "auto":
		return Best(), nil
	case "cuda":
		return CUDA(0), nil
	}
	if digits, ok := strings.CutPrefix(name, "cuda:"); ok {
		if index, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return CUDA(int(index)), nil
		}
	}
	return SameDevice, fmt.Errorf("%w: %q is not cpu, cuda, cuda:N or auto, with +exact or without", ErrNoDevice, s)
}

func (d Device) String() string { return memory.Device(d).String() }
