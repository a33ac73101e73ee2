// Package device is the contract between tensors and the devices that compute them.
//
// A back end has memory, and runs kernels on strided views of it. It registers itself here, so that no package
// between this one and the back ends names any of them.
package device

// A Backend is one device: its memory and an ordered queue of work.
//
// Calls take effect in the order in which they were made, but only Download and Wait
// wait for them. So memory may be reused or freed as soon as its last kernel has
// been queued, and a fault in a kernel may be reported by a later wait. All
// methods are safe for concurrent use.
type Backend interface {
	// Alloc returns uninitialised memory, or an error that wraps fault.ErrOutOfMemory.
	Alloc(bytes int) (Memory, error)
	Free(Memory)
	// Upload does not keep src after it returns. Offsets are in bytes.
	Upload(dst Memory, offset int, src []byte) error
	Download(dst []byte, src Memory, offset int) error
	// Run queues a kernel whose shapes and dtypes the caller has checked. It does not change the kernel's value, which
	// may be run again. For a kernel that the back end lacks, the error wraps errors.ErrUnsupported.
	Run(Kernel) error
	// Supports reports whether Run takes a kernel of this type with these attributes and inputs. Its outputs may be
	// missing. An operation that has a formula in simpler ones asks first, and uses that if the answer is no.
	Supports(Kernel) bool
	Wait() error
	// String says what the device is.
	String() string
}

// A Host is the back end whose memory Go code can read.
type Host interface {
	Backend
	Bytes(Memory) []byte
	// Wrap is the inverse of Bytes, for memory that the back end is never asked to free.
	Wrap([]byte) Memory
	// Disown takes the place of Free. It returns the same contents in memory that lasts as long as Go code refers to it.
	Disown(Memory) (Memory, error)
}

// A Lender lends a back end some of its own memory, for the length of a kernel.
type Lender func(bytes int) (memory Memory, giveBack func(), err error)

// Memory is a block that only the back end that made it can read.
type Memory interface{ Size() int }

// An Extent is some bytes of a block.
type Extent struct {
	Memory        Memory
	Offset, Bytes int
}

// An Approximate back end rounds in its own way, and has a second form that gives the host's bits. The two share
// their memory.
type Approximate interface{ Exact() Backend }

// A Batcher holds work back until a download, a wait or a Flush, so as to hand it on at once. It is fastest if each
// batch has the same kernels on the same memory.
type Batcher interface{ Flush() error }

// A Peer copies from the memory of some other back ends without the host.
type Peer interface {
	Reaches(other Backend) bool
	// CopyFrom fills the start of dst. It follows the work of both back ends, and their later work follows it.
	CopyFrom(dst Memory, other Backend, src Extent) error
}

// A Snapshotter downloads beside its other work.
type Snapshotter interface {
	// DownloadLater notes what the parts hold at this point of the work. finish, which any goroutine may call, puts
	// that in dst one part after the other. It is nil if the device has no room for this.
	DownloadLater(dst []byte, parts []Extent) (finish func() error, err error)
}
