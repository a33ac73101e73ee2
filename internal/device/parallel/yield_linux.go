package parallel

import "golang.org/x/sys/unix"

// yield lets another process have the core, if one is waiting for it.
func yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
