package cuda

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/ferry/ferry/internal/device"
)

// tables are constants that the host computes, such as the twiddles of a Fourier transform, and the GPU keeps.
type tables struct {
	sync.Mutex
	byKey map[tableKey]*device.View
	bytes int
}

type tableKey struct {
	name  string
	sizes [2]int
	dtype device.DType
}

// mostTableBytes bounds those that are kept, apart from the latest.
const mostTableBytes = 64 << 20

// table returns a list in float32 or float64, which lasts at least until release.
func (j *job) table(key tableKey, compute func() []float64) *device.View {
	j.tables.Lock()
	defer j.tables.Unlock()
	v := j.tables.byKey[key]
	if v == nil {
		v = j.newTable(key.dtype, compute())
		if j.err != nil {
			return v
		}
		if j.tables.byKey == nil || j.tables.bytes > mostTableBytes {
			j.tables.byKey, j.tables.bytes = map[tableKey]*device.View{}, 0
		}
		j.tables.byKey[key] = v
		j.tables.bytes += v.Memory.Size()
	}
	j.loans = append(j.loans, func() { runtime.KeepAlive(v.Buffer) })
	return v
}

// newTable goes back to the pool when no job can see it any longer.
func (j *job) newTable(dtype device.DType, values []float64) *device.View {
	v := j.temporary(dtype, len(values))
	if j.err != nil {
		return v
	}
	last := len(j.loans) - 1
	runtime.AddCleanup(v.Buffer, func(giveBack func()) { go giveBack() }, j.loans[last])
	j.loans = j.loans[:last]

	bytes := bytesOfList(values)
	if dtype == device.Float32 {
		narrow := make([]float32, len(values))
		for i, x := range values {
			narrow[i] = float32(x)
		}
		bytes = bytesOfList(narrow)
	}
	j.err = cmp.Or(j.err, j.Upload(v.Memory, 0, bytes))
	return v
}
