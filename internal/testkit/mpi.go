package testkit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Launcher returns the command that runs a program as several ranks on this host, over loopback.
type Launcher func(ranks int, program ...string) *exec.Cmd

// openMPIEnv keeps the ranks to shared memory, and lets more of them run than there are cores.
var openMPIEnv = []string{"OMPI_MCA_btl=self,vader", "OMPI_MCA_pml=ob1", "OMPI_MCA_mpi_yield_when_idle=1"}

// OpenMPI needs its mpirun on the PATH.
func OpenMPI(tb testing.TB) Launcher {
	tb.Helper()
	out, _ := exec.Command("mpirun", "--version").Output()
	if !strings.Contains(string(out), "Open MPI") {
		Lack(tb, "Open MPI's mpirun")
	}
	const command = "mpirun --oversubscribe --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo"
	return launcher(tb, strings.Fields(command), openMPIEnv...)
}

// Prterun needs the prefix of Open MPI 5 in FERRY_OPENMPI5.
func Prterun(tb testing.TB) Launcher {
	tb.Helper()
	prefix := os.Getenv("FERRY_OPENMPI5")
	if prefix == "" {
		Lack(tb, "the prefix of Open MPI 5, in FERRY_OPENMPI5")
	}
	words := []string{prefix + "/bin/prterun", "--allow-run-as-root", "--map-by", ":oversubscribe", "--bind-to", "none"}
	return launcher(tb, words, append([]string{"FERRY_MPI=" + prefix + "/lib/libmpi.so.40"}, openMPIEnv...)...)
}

// MPICH needs the prefix of its installation in FERRY_MPICH.
func MPICH(tb testing.TB) Launcher {
	tb.Helper()
	return hydra(tb)
}

// MPICHOnPort is MPICH with a launcher that does not tell the ranks how many they are.
func MPICHOnPort(tb testing.TB) Launcher {
	tb.Helper()
	return hydra(tb, "-pmi-port")
}

func hydra(tb testing.TB, flags ...string) Launcher {
	tb.Helper()
	prefix := os.Getenv("FERRY_MPICH")
	if prefix == "" {
		Lack(tb, "the prefix of MPICH, in FERRY_MPICH")
	}
	words := []string{prefix + "/bin/mpiexec", "-launcher", "fork", "-iface", "lo", "-hosts", "127.0.0.1"}
	return launcher(tb, append(words, flags...),
		"FERRY_MPI="+prefix+"/lib/libmpi.so.12", "UCX_TLS=self,sm", "FI_PROVIDER=shm")
}

func launcher(tb testing.TB, words []string, env ...string) Launcher {
	return func(ranks int, program ...string) *exec.Cmd {
		ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
		tb.Cleanup(cancel)
		args := slices.Concat(words[1:], []string{"-n", fmt.Sprint(ranks)}, program)
		cmd := exec.CommandContext(ctx, words[0], args...)
		cmd.Env, cmd.WaitDelay = slices.Concat(os.Environ(), env, []string{"GOMAXPROCS=1"}), 5*time.Second
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it ends its ranks
		return cmd
	}
}
