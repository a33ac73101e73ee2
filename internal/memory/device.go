package memory

import (
	"cmp"
	"fmt"
	"strconv"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/hostmem"
	"github.com/ferry/ferry/internal/plan"
)

// A Device names a device, which need not exist. The zero value asks for no change.
type Device struct {
	kind  device.Kind
	index int
}

// CPU is the host.
var CPU = Device{kind: device.HostKind}

// DeviceOf names a device of the kind under which its back end registers.
func DeviceOf(kind device.Kind, index int) Device { return Device{kind, index} }

func (d Device) String() string {
	switch d {
	case Device{}:
		return "same"
	case CPU:
		return d.kind.Driver().Name
	}
	driver := d.kind.Driver()
	name := driver.Name + ":" + strconv.Itoa(d.index)
	if driver.Ordinary != 0 {
		name += ExactSuffix
	}
	return name
}

// ExactSuffix ends the name of a device in exact mode.
const ExactSuffix = "+exact"

// Exact is d in the mode that gives the host's bits, which is d itself unless it has another.
func (d Device) Exact() Device { return Device{cmp.Or(d.kind.Driver().Exact, d.kind), d.index} }

// Asynchronous reports whether reading a value on d makes the program wait for queued work.
func (d Device) Asynchronous() bool { return d.kind != device.HostKind && d.kind.Driver().Asynchronous }

// An openDevice is a back end, with the queue for its work and the pool of its memory.
type openDevice struct {
	name    Device
	backend device.Backend
	queue   *plan.Queue
	// pool is shared by a device and its exact mode.
	pool *pool
}

func (d *openDevice) connect(backend device.Backend) {
	d.backend, d.pool.backend = backend, backend
	d.queue = plan.NewQueue(backend)
	if batcher, ok := backend.(device.Batcher); ok {
		d.pool.repeatable = true
		addBatcher(batcher)
	}
}

// host is opened on first use, which is after its back end has registered.
var host = sync.OnceValue(func() *openDevice {
	opened, err := openDriver(CPU)
	if err != nil {
		panic(err)
	}
	hostmem.OnShortage(opened.pool.empty)
	return opened
})

func hostBackend() device.Host { return host().backend.(device.Host) }

// devices are the open ones other than the host.
var devices = struct {
	sync.Mutex
	open     map[Device]*openDevice
	attached int
}{open: map[Device]*openDevice{}}

// AttachDevice opens a back end that no driver finds, such as one for tests. After detach nothing more can be moved
// to it.
func AttachDevice(backend device.Backend) (name Device, detach func()) {
	devices.Lock()
	defer devices.Unlock()
	opened := &openDevice{name: Device{device.TestKind, devices.attached}, pool: &pool{}}
	opened.connect(backend)
	devices.open[opened.name] = opened
	devices.attached++
	return opened.name, func() {
		devices.Lock()
		defer devices.Unlock()
		delete(devices.open, opened.name)
	}
}

func open(d Device) (*openDevice, error) {
	if d == CPU {
		return host(), nil
	}
	devices.Lock()
	defer devices.Unlock()
	return openLocked(d)
}

func openLocked(d Device) (*openDevice, error) {
	if opened := devices.open[d]; opened != nil {
		return opened, nil
	}
	opened, err := openDriver(d)
	if err != nil {
		return nil, err
	}
	devices.open[d] = opened
	return opened, nil
}

func openDriver(d Device) (*openDevice, error) {
	driver := d.kind.Driver()
	if driver.Ordinary != 0 {
		ordinary, err := openLocked(Device{driver.Ordinary, d.index})
		if err != nil {
			return nil, err
		}
		backend := ordinary.backend.(device.Approximate).Exact()
		return &openDevice{name: d, backend: backend, queue: plan.NewQueue(backend), pool: ordinary.pool}, nil
	}
	if driver.Open == nil {
		return nil, fmt.Errorf("%w: %s", fault.ErrNoDevice, d)
	}
	opened := &openDevice{name: d, pool: &pool{}}
	backend, err := driver.Open(d.index, opened.pool.lend)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", fault.ErrNoDevice, d, err)
	}
	opened.connect(backend)
	return opened, nil
}

// Best is the first device other than the host that opens, or else CPU.
func Best() Device {
	for _, kind := range device.Kinds() {
		if kind == device.HostKind || kind.Driver().Count == nil {
			continue
		}
		count, _ := kind.Driver().Count()
		for index := range count {
			if _, err := open(Device{kind, index}); err == nil {
				return Device{kind, index}
			}
		}
	}
	return CPU
}

// Backend opens d.
func (d Device) Backend() (device.Backend, error) {
	opened, err := open(d)
	if err != nil {
		return nil, err
	}
	return opened.backend, nil
}

// Wait returns when d has done all that was queued.
func (d Device) Wait() error {
	opened, err := open(d)
	if err != nil {
		return err
	}
	return opened.queue.Wait()
}

// MostHeld is the most bytes that d's pool has held, or zero if d does not open.
func (d Device) MostHeld() int {
	opened, err := open(d)
	if err != nil {
		return 0
	}
	opened.pool.Lock()
	defer opened.pool.Unlock()
	return opened.pool.mostHeld
}
