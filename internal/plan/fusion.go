package plan

import (
	"math"
	"os"
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
)

// shortestDeferred is the fewest elements that fusion pays for. Shorter results stay in the nearest cache anyway.
var shortestDeferred atomic.Int64

func init() {
	shortestDeferred.Store(16 << 10)
	if value := os.Getenv("FERRY_EAGER"); value != "" && value != "0" {
		shortestDeferred.Store(math.MaxInt64)
	}
}

// DeferFrom is for tests. It sets the fewest elements of a result that may wait, until restore is called.
func DeferFrom(elements int) (restore func()) {
	before := shortestDeferred.Swap(int64(elements))
	return func() { shortestDeferred.Store(before) }
}

// CostInChain is about how many additions m takes as long as, or zero if it must run by itself and at once.
// Observers want to see each kernel, so nothing waits while there is one.
func (q *Queue) CostInChain(m *device.Map) int {
	if q.fuser == nil || int64(m.Out.Len()) < shortestDeferred.Load() || Observed() {
		return 0
	}
	compute := m.Compute()
	if !compute.IsFloat() || m.Out.DType != device.Bool && m.Out.DType.Compute() != compute {
		return 0
	}
	return q.fuser.Cost(m.Func, compute)
}

// Duplicate copies the first bytes of a block, unseen by observers, for a write to one that a waiting kernel reads.
func (q *Queue) Duplicate(dst, src device.Memory, bytes int) error {
	if host, ok := q.backend.(device.Host); ok {
		copy(host.Bytes(dst), host.Bytes(src)[:bytes])
		return nil
	}
	words := func(m device.Memory) *device.View {
		dtype := device.Uint8
		if bytes%device.Int64.Size() == 0 {
			dtype = device.Int64
		}
		buffer := &device.Buffer{Memory: m, DType: dtype}
		return &device.View{Buffer: buffer, Shape: []int{bytes / dtype.Size()}, Strides: []int{1}}
	}
	return q.run(&device.Map{Func: device.Copy, Out: words(dst), In: [4]*device.View{words(src)}})
}

// Fuse runs a chain of kernels that have waited. Observers do not see it, since those were submitted before they came.
func (q *Queue) Fuse(chain *device.Chain) error { return q.run(chain) }
