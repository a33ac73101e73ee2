//go:build unix

package train

import (
	"os"
	"syscall"
)

// jobSignals stop an MPI job too. mpirun passes SIGUSR1 on and waits for the ranks, where after SIGTERM
// it kills them within a second in Open MPI 4, and a quarter of a second in Open MPI 5.
var jobSignals = []os.Signal{syscall.SIGUSR1}
