package checkpoint

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// A finiteWatch looks at the parameters as they are written over another file, while they are in the cache. A nil
// one sees nothing.
type finiteWatch struct {
	files  store.Store
	path   string
	params map[string]state.Param
	// broken names those that are not finite.
	broken []string
}

// watchFinite returns nil if there is no file to lose.
func watchFinite(files store.Store, path string, s *state.Snapshot) *finiteWatch {
	if !store.Exists(files, path) {
		return nil
	}
	return &finiteWatch{files: files, path: path, params: s.Params}
}

func (w *finiteWatch) see(e safetensors.Entry, piece []byte) {
	if w == nil {
		return
	}
	if _, isParam := w.params[e.Name]; isParam && !isFinite(e.DType, piece) {
		w.broken = append(w.broken, e.Name)
	}
}

// verdict is an error if the earlier file has any of the broken parameters whole.
func (w *finiteWatch) verdict() error {
	if w == nil || len(w.broken) == 0 {
		return nil
	}
	f, err := store.OpenReader(w.files, w.path)
	if err != nil {
		return nil //nolint:nilerr // what cannot be read is not known to be sound
	}
	defer f.Close()
	earlier, err := Read(f, f.Size)
	if err != nil {
		return nil //nolint:nilerr // likewise
	}
	for _, name := range slices.Compact(w.broken) {
		if a := earlier.Arrays[name]; a != nil && isSound(a) {
			return fmt.Errorf("the parameter %s is %w, and the file has it sound; save under another name to keep both",
				state.Printable(name), fault.ErrNotFinite)
		}
	}
	return nil
}

func isSound(a *state.Array) (sound bool) {
	t, err := a.Fetch()
	if err != nil {
		return false
	}
	defer t.Free()
	t.Read("Save", a.DType.Compute(), func(data []byte) { sound = isFinite(a.DType.Compute(), data) })
	return sound
}

func isFinite(dtype device.DType, data []byte) bool {
	switch dtype {
	case device.Float32:
		return allFinite[float32](data)
	case device.Float64:
		return allFinite[float64](data)
	case device.Float16, device.BFloat16:
		return halvesAreFinite(dtype, data)
	}
	return true
}

func allFinite[T kernel.Float](data []byte) bool {
	values := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(T(0))))
	notFinite := func(x T) bool { return !(math.Abs(float64(x)) <= math.MaxFloat64) }
	// A sum is not finite if any term is not, and seldom otherwise.
	return len(values) == 0 || !notFinite(kernel.For[T]().Sum(values)) || !slices.ContainsFunc(values, notFinite)
}
