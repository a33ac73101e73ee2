// Package move changes many tensors at once, or none of them: it moves and casts them, restores them from a file, and
// clones them.
//
// Every change is made in two phases. The first allocates and fills new storage, may fail, and touches nothing that is
// live. The second only exchanges pointers, so each tensor keeps its identity.
package move

import (
	"math"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
)

// A staging holds new storage until all of it is ready. Nothing live has changed
// until commit.
type staging struct {
	op      string
	fresh   []*memory.Storage
	changes []func()
}

func (s *staging) later(change func()) { s.changes = append(s.changes, change) }

func (s *staging) commit() {
	for _, change := range s.changes {
		change()
	}
}

func (s *staging) abandon() {
	for _, fresh := range s.fresh {
		fresh.Free()
	}
}

// allocate stages an uninitialised tensor on the device of at.
func (s *staging) allocate(at memory.Call, dtype device.DType, shape []int) *memory.Tensor {
	t := at.New(dtype, shape...)
	s.fresh = append(s.fresh, t.Storage())
	return t
}

// convert stages a row-major copy of t on the device of at.
func (s *staging) convert(t *memory.Tensor, at memory.Call, dtype device.DType) *memory.Storage {
	checkRange(s.op, t, dtype)
	out := s.allocate(at, dtype, t.Shape())
	at.Write(out, t)
	return out.Storage()
}

func (s *staging) beside(storage *memory.Storage) memory.Call { return memory.Beside(s.op, storage) }
func (s *staging) onHost() memory.Call                        { return memory.At(s.op, memory.CPU) }

// roundsToInfinity is the least magnitude that overflows each dtype.
var roundsToInfinity = map[device.DType]float64{
	device.Float16:  65520,
	device.BFloat16: 0x1.ffp127,
	device.Float32:  0x1.ffffffp127,
	device.Float64:  math.Inf(1),
}

// checkRange panics if a finite value of t would become infinite in dtype.
func checkRange(op string, t *memory.Tensor, dtype device.DType) {
	limit := roundsToInfinity[dtype]
	if !dtype.IsFloat() || limit >= roundsToInfinity[t.DType()] || t.Len() == 0 {
		return
	}
	t.Ensure(op)
	c := memory.Beside(op, t.Storage())
	largest := c.New(device.Float64)
	defer largest.Free()
	c.Run(&device.Reduce{Func: device.MaxFinite, Out: largest.View(), In: t.View(), To: t.Rank()})
	largest.Read(op, device.Float64, func(bytes []byte) {
		if x := *(*float64)(unsafe.Pointer(&bytes[0])); x >= limit {
			fault.Fail(op, fault.ErrOverflow, "%g does not fit in %s", x, dtype)
		}
	})
}
