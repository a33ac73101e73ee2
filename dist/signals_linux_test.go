//go:build amd64 || arm64

package dist_test

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/testkit"
)

func TestMPILeavesTheSignalHandlers(t *testing.T) {
	if onRank() {
		checkHandlersOnRank(t)
		return
	}
	test := t.Name()
	for name, c := range map[string]struct {
		launcher func(testing.TB) testkit.Launcher
		env      []string
	}{
		"MPICH with UCX":       {testkit.MPICH, []string{"MPIR_CVAR_CH4_NETMOD=ucx"}},
		"MPICH with libfabric": {testkit.MPICH, []string{"MPIR_CVAR_CH4_NETMOD=ofi"}},
		"Open MPI":             {testkit.OpenMPI, nil},
	} {
		t.Run(name, func(t *testing.T) { passOnTwoRanks(t, c.launcher(t), test, c.env...) })
	}
}

func checkHandlersOnRank(t *testing.T) {
	before := signalActions(t)
	world, err := dist.Join()
	require.NoError(t, err)
	require.Equal(t, 2, world.Size())
	require.NoError(t, world.Barrier())
	assert.Equal(t, before, signalActions(t), "after Join")

	// A signal to this very thread arrives on a goroutine's stack, where a foreign handler is always fatal.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, sent := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		heard := make(chan os.Signal, 1)
		signal.Notify(heard, sent)
		require.NoError(t, syscall.Tgkill(os.Getpid(), syscall.Gettid(), sent))
		select {
		case <-heard:
		case <-time.After(10 * time.Second):
			t.Errorf("the signal %q was lost", sent)
		}
		signal.Stop(heard)
	}

	before = signalActions(t)
	require.NoError(t, world.Close())
	assert.Equal(t, before, signalActions(t), "after Close")
}

// signalActions returns the kernel's record of the handler of each standard signal.
func signalActions(t *testing.T) map[syscall.Signal][4]uint64 {
	actions := map[syscall.Signal][4]uint64{}
	for number := syscall.SIGHUP; number <= syscall.SIGSYS; number++ {
		var action [4]uint64
		_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
			uintptr(number), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
		require.Zero(t, errno)
		actions[number] = action
	}
	return actions
}
