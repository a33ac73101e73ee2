package core

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu"
	"github.com/ferry/ferry/internal/device/cuda"
)

type deviceKind uint8

const (
	sameKind deviceKind = iota
	cpuKind
	cudaKind
	testKind
)

// A Device names a device, which need not exist. The zero value asks for no change.
type Device struct {
	kind  deviceKind
	index int
}

// CPU is the host.
var CPU = Device{kind: cpuKind}

// CUDA names an NVIDIA GPU.
func CUDA(index int) Device { return Device{cudaKind, index} }

func (d Device) String() string {
	switch d.kind {
	case cpuKind:
		return "cpu"
	case cudaKind:
		return "cuda:" + strconv.Itoa(d.index)
	case testKind:
		return "test:" + strconv.Itoa(d.index)
	}
	return "same"
}

// Asynchronous reports whether reading a value on d makes the program wait for queued work.
func (d Device) Asynchronous() bool { return d.kind == cudaKind }

// A site is a device that is open.
type site struct {
	name    Device
	backend device.Backend
	pool    pool
}

func newSite(name Device, b device.Backend) *site {
	return &site{name: name, backend: b, pool: pool{backend: b}}
}

var host = newSite(CPU, &cpu.Backend{})

// sites are the open devices other than the host.
var sites = struct {
	sync.Mutex
	open      map[Device]*site
	testsMade int
}{open: map[Device]*site{}}

// NewTestDevice opens a device that computes like the CPU in at most limit bytes
// of its own. After detach nothing more can be moved to it.
func NewTestDevice(limit int64) (device Device, detach func()) {
	sites.Lock()
	defer sites.Unlock()
	device = Device{testKind, sites.testsMade}
	sites.testsMade++
	sites.open[device] = newSite(device, cpu.NewSeparate(limit))
	return device, func() {
		sites.Lock()
		defer sites.Unlock()
		delete(sites.open, device)
	}
}

func open(d Device) (*site, error) {
	if d.kind == cpuKind {
		return host, nil
	}
	sites.Lock()
	defer sites.Unlock()
	if s := sites.open[d]; s != nil {
		return s, nil
	}
	if d.kind != cudaKind {
		return nil, fmt.Errorf("%w: %s", ErrNoDevice, d)
	}
	s := &site{name: d}
	gpu, err := cuda.Open(d.index, s.pool.lend)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrNoDevice, d, err)
	}
	s.backend, s.pool.backend, sites.open[d] = gpu, gpu, s
	return s, nil
}

// Best is the first GPU that opens, or else CPU.
func Best() Device {
	gpus, _ := cuda.Count()
	for index := range gpus {
		if _, err := open(CUDA(index)); err == nil {
			return CUDA(index)
		}
	}
	return CPU
}

// Describe opens d, and says what it is.
func (d Device) Describe() (string, error) {
	s, err := open(d)
	if err != nil {
		return "", err
	}
	return s.backend.String(), nil
}

// Wait returns when d has done all that was queued.
func (d Device) Wait() error {
	s, err := open(d)
	if err != nil {
		return err
	}
	return s.backend.Wait()
}

// CheckPlacement reports whether tensors can be moved to device and cast to dtype.
func CheckPlacement(where Device, dtype device.DType) error {
	if dtype != device.SameDType && !dtype.IsFloat() {
		return fmt.Errorf("%w: To casts between float dtypes, and %s is not one (As makes a copy in any dtype)",
			ErrArgument, dtype)
	}
	if where == (Device{}) {
		return nil
	}
	_, err := open(where)
	return err
}
