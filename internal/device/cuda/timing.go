package cuda

import (
	"cmp"
	"time"
	"unsafe"
)

// A KernelTime is what the launches of one kernel took on the GPU.
type KernelTime struct {
	Launches int
	Time     time.Duration
}

// A stopwatch has an event before each command, and one after it.
type stopwatch struct {
	functions []uintptr
	events    [][2]uintptr
}

// Time calls f, and returns the times of the kernels that the process ran meanwhile. They are fused as ever, but are
// launched one by one.
func (g *gpu) Time(f func() error) (map[string]KernelTime, error) {
	watch := &stopwatch{}
	setWatch := func(w *stopwatch) error {
		return g.locked(func() error {
			defer func() { g.stopwatch = w }()
			return g.flush()
		})
	}
	if err := cmp.Or(setWatch(watch), f(), setWatch(nil), g.Wait()); err != nil {
		return nil, err
	}

	times := map[string]KernelTime{}
	return times, g.locked(func() error {
		names := map[uintptr]string{0: "cuBLAS"}
		for k, function := range g.modules.functions {
			names[function] = k.String()
		}
		for i, pair := range watch.events {
			var ms float32
			if err := firstError(
				cu.elapsedTime.Call(uintptr(unsafe.Pointer(&ms)), pair[0], pair[1]),
				cu.destroyEvent.Call(pair[0]), cu.destroyEvent.Call(pair[1]),
			); err != nil {
				return err
			}
			name := names[watch.functions[i]]
			times[name] = KernelTime{times[name].Launches + 1, times[name].Time + time.Duration(ms*1e6)}
		}
		return nil
	})
}

// around times one launch.
func (w *stopwatch) around(function, stream uintptr, launch func() error) error {
	var pair [2]uintptr
	mark := func(event *uintptr) error {
		return firstError(cu.createEvent.Call(uintptr(unsafe.Pointer(event)), 0), cu.recordEvent.Call(*event, stream))
	}
	if err := cmp.Or(mark(&pair[0]), launch(), mark(&pair[1])); err != nil {
		return err
	}
	w.functions, w.events = append(w.functions, function), append(w.events, pair)
	return nil
}
