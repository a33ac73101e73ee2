// Package device is the contract between tensors and the devices that compute them.
package device

import "errors"

// A Backend is one device: its memory and an ordered queue of work.
//
// Calls take effect in the order in which they were made, but only Download and Wait
// wait for them. So memory may be reused or freed as soon as its last operation has
// been queued, and a fault in an operation may be reported by a later wait. All
// methods are safe for concurrent use.
type Backend interface {
	// Alloc returns uninitialised memory, or an error that wraps ErrOutOfMemory.
	Alloc(bytes int) (Memory, error)
	Free(Memory)
	// Upload does not keep src after it returns. Offsets are in bytes.
	Upload(dst Memory, offset int, src []byte) error
	Download(dst []byte, src Memory, offset int) error
	// Run queues an operation whose shapes and dtypes the caller has checked.
	Run(Op) error
	Wait() error
	// String says what the device is.
	String() string
}

// A Lender lends a back end some of its own memory, for the length of an operation.
type Lender func(bytes int) (memory Memory, giveBack func(), err error)

// Memory is a block that only the back end that made it can read.
type Memory interface{ Size() int }

// The faults that a back end reports.
var (
	ErrOutOfMemory = errors.New("out of memory")
	ErrIndex       = errors.New("index out of range")
)
