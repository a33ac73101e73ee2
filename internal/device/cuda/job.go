package cuda

import (
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

// An operation becomes a few commands in one queue. Kernels convert dtypes as they load and store, but most want
// row-major operands. So an input goes through contiguous, and an output through contiguousLike and then copy, all of
// which do nothing for an operand that is row-major already.
//
// Temporaries come from the device's pool, and go back as soon as the commands are queued. That is safe because
// whoever gets them next is later in the same queue.

// A job is one operation being queued. After an error its methods queue nothing, so
// callers need not check. It changes nothing in place before it has all its memory.
type job struct {
	*Backend
	err   error
	loans []func()
	// onTrial is set within a trial, which takes the kernels that it is about on trust.
	onTrial bool
}

// A grid is the size of a launch. sharedBytes are those that the kernel gets from sharedAt.
type grid struct{ blocks, threads, sharedBytes int }

// gridFor gives each of n items a thread.
func gridFor(n int) grid {
	return grid{blocks: ceilDiv(n, threads), threads: min(threads, roundUp(n, warpLanes))}
}

// wholeBlocks is for a kernel whose threads work together.
func wholeBlocks(n int) grid { return grid{blocks: n, threads: threads} }

// launch queues the kernel that computes in a dtype.
func launch[A any](j *job, name string, dtype device.DType, size grid, args *A) {
	j.launch(kernel{name, dtype.Compute()}, size, bytesOf(args), nil)
}

// launch copies the arguments, and the list that follows them.
func (j *job) launch(k kernel, size grid, args, list []byte) {
	if j.err == nil && size.blocks > 0 {
		j.err = j.queueLaunch(k, size, args, list, j.onTrial)
	}
}

func bytesOf[A any](args *A) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(args)), unsafe.Sizeof(*args))
}

func bytesOfList[A any](list []A) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), uintptr(len(list))*unsafe.Sizeof(list[0]))
}

// temporary returns a row-major array, which lasts until release.
func (j *job) temporary(dtype device.DType, shape ...int) *device.View {
	v := rowMajor(&device.Buffer{Memory: &block{}, DType: dtype}, 0, shape)
	if j.err != nil {
		return v
	}
	memory, giveBack, err := j.lend(v.Len() * dtype.Size())
	if err != nil {
		j.err = err
		return v
	}
	v.Memory = memory
	j.loans = append(j.loans, giveBack)
	return v
}

// release gives back the temporaries from the given one on.
func (j *job) release(first int) {
	for _, giveBack := range j.loans[first:] {
		giveBack()
	}
	j.loans = j.loans[:first]
}

// contiguousLike returns v if it is absent or row-major, and else a temporary like it.
func (j *job) contiguousLike(v *device.View) *device.View {
	if v == nil || v.Contiguous() {
		return v
	}
	return j.temporary(v.DType, v.Shape...)
}

// contiguous is contiguousLike with v's elements in it.
func (j *job) contiguous(v *device.View) *device.View {
	out := j.contiguousLike(v)
	j.copy(out, v)
	return out
}

// converted is v in a dtype, by a copy if it must be.
func (j *job) converted(v *device.View, dtype device.DType) *device.View {
	out := j.convertedLike(v, dtype)
	j.copy(out, v)
	return out
}

// convertedLike returns v if it is absent, or row-major and of the dtype, and else a temporary that is.
func (j *job) convertedLike(v *device.View, dtype device.DType) *device.View {
	if v == nil || v.DType == dtype && v.Contiguous() {
		return v
	}
	return j.temporary(dtype, v.Shape...)
}

func (j *job) fill(v *device.View, value float64) { j.copy(v, &device.View{Value: value}) }

// copy does nothing if the two are one.
func (j *job) copy(dst, src *device.View) {
	if dst != src {
		j.apply(&device.Map{Func: device.Copy, Out: dst, In: [4]*device.View{src}})
	}
}
