//go:build unix

package train

import (
	"os"
	"syscall"
)

// jobSignals stop an MPI job too. mpirun passes SIGUSR1 on, where after SIGTERM it leaves the ranks about a second.
var jobSignals = []os.Signal{syscall.SIGUSR1}
