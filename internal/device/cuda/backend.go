package cuda

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// A Backend is one GPU, on the fast path or in exact mode. The two share their memory and their queue.
type Backend struct {
	*gpu
	exact   bool
	avoided features
}

type gpu struct {
	index      int
	handle     int32
	name       string
	capability int // 86 for 8.6
	// hasPools is set if memory can be allocated and freed in the order of the stream.
	hasPools        bool
	context, stream uintptr
	lend            device.Lender

	// The lock guards the stream, and the fields down to failures. Nobody who holds it asks lend for memory,
	// since the pool calls Alloc and Free with its own lock held.
	sync.Mutex
	queue
	graphs  graphs
	modules modules
	blas    blas
	uploads uploads
	// spare is how many bytes may be allocated before the driver is asked again what is free.
	spare int
	// marker is an event for another stream to wait for.
	marker uintptr
	// peers are the GPUs that may read this one's memory.
	peers    map[*gpu]bool
	failures [TF32 + 1]error

	foreground, background downloads
	// Kernels write fault, and it is read under the foreground's lock.
	fault        *indexFault
	faultAddress uint64

	tables tables
	trials trials
}

// String names the GPU, and says what multiplies its matrices.
func (b *Backend) String() string {
	switch {
	case b.exact:
		return b.name + ", with the CPU's bits"
	case b.Uses(TF32):
		return b.name + ", " + b.blas.about + ", in TF32"
	}
	return b.name + ", " + b.blas.about
}

// Exact implements device.Approximate.
func (b *Backend) Exact() device.Backend {
	return &Backend{gpu: b.gpu, exact: true, avoided: b.avoided | inexactFeatures}
}

// current calls f on a thread that has g's context.
func (g *gpu) current(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check(cu.setContext.Call(g.context)); err != nil {
		return err
	}
	return f()
}

// locked is current with the lock held.
func (g *gpu) locked(f func() error) error {
	g.Lock()
	defer g.Unlock()
	return g.current(f)
}

// Enter calls use on a thread that has b's context, for another library to queue work on b's stream.
func (b *Backend) Enter(use func(context, stream uintptr) error) error {
	defer func() {
		b.Lock()
		b.visitors--
		b.Unlock()
	}()
	b.Lock()
	b.visitors++
	b.Unlock()
	if err := b.Flush(); err != nil {
		return err
	}
	return b.current(func() error { return use(b.context, b.stream) })
}

// Run implements device.Backend.
func (b *Backend) Run(spec device.Kernel) error {
	j := &job{Backend: b}
	defer j.release(0)
	return implementations.Run(j, spec)
}

// Supports implements device.Backend.
func (b *Backend) Supports(spec device.Kernel) bool {
	if spec, ok := spec.(*op.NormalizeKernel); ok {
		return spec.WeightGrad == nil
	}
	return implementations.Has(spec)
}

// lost is the error of a GPU on which queued work has failed. It does not wrap its cause, since a caller would retry
// after ErrOutOfMemory.
func (g *gpu) lost(cause error) error {
	return fmt.Errorf("cuda:%d has failed, and the program must be restarted (`ferry devices --check` may say why): %s",
		g.index, cause.Error())
}
