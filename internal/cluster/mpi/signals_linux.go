//go:build amd64 || arm64

package mpi

import (
	"syscall"
	"unsafe"
)

// MPI libraries and their transports install signal handlers as they load and start: MPICH for SIGUSR1, UCX for
// SIGHUP, libfabric for SIGINT, SIGTERM, SIGSEGV and SIGBUS. Go installs its own once, before main, and never notices
// that one is gone. The newcomer either swallows the signal or calls Go's handler on the wrong stack, which is fatal.
// os/signal cannot put a handler back, so this file does it with the system call.

// An action is the kernel's struct sigaction: the handler, the flags, the restorer and the mask.
type action [4]uint64

const lastSignal = 64

// reserved reports whether a signal is the C library's, which installs handlers for its threads when it needs them.
func reserved(signal int) bool { return 32 <= signal && signal <= 34 }

// sigaction sets the action for a signal unless set is nil, and returns the one before.
// It fails only to set an action for SIGKILL or SIGSTOP, and theirs never change.
func sigaction(signal int, set *action) (old action) {
	const maskSize = 8
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
		uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
	return old
}

// saveHandlers returns a function that gives each signal the action that it has now.
func saveHandlers() (restore func()) {
	saved := map[int]action{}
	for signal := 1; signal <= lastSignal; signal++ {
		if !reserved(signal) {
			saved[signal] = sigaction(signal, nil)
		}
	}
	return func() {
		for signal, want := range saved {
			if sigaction(signal, nil) != want {
				sigaction(signal, &want)
			}
		}
	}
}
