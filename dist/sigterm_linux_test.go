package dist_test

import (
	"bufio"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
)

// scriptInGuide returns the block of docs/distributed.md that starts with the given text.
func scriptInGuide(t *testing.T, start string) string {
	_, rest, found := strings.Cut(testkit.Read(t, "../docs/distributed.md"), "```sh\n"+start)
	require.True(t, found, "the guide has no script that starts with %s", start)
	rest, _, _ = strings.Cut(rest, "```")
	return start + rest
}

func findBash(t *testing.T) string {
	bash, err := exec.LookPath("bash")
	if err != nil {
		testkit.Lack(t, "bash")
	}
	return bash
}

// The guide's warning, and its script, are needed only for as long as this holds.
func TestOpenMPIKillsSlowRanksAfterSIGTERM(t *testing.T) {
	for name, launcher := range map[string]func(testing.TB) testkit.Launcher{
		"Open MPI":   testkit.OpenMPI,
		"Open MPI 5": testkit.Prterun,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := terminateOnceTraining(t, command(launcher(t), 2, t.TempDir(), 1e9, "slow to stop"))
			require.Contains(t, out, "rank 0 of 2 is process")
			assert.NotContains(t, out, ": interrupted")
		})
	}
}

// The guide has a script that sends SIGUSR1 in place of SIGTERM.
func TestTheGuidesScriptLeavesRanksTimeAfterSIGTERM(t *testing.T) {
	const example = "mpirun -n 2 ./fashion"
	script := scriptInGuide(t, "trap 'kill -USR1")
	require.Contains(t, script, example)
	script = strings.Replace(script, example, `"$@"`, 1)
	bash := findBash(t)

	for name, launcher := range map[string]func(testing.TB) testkit.Launcher{
		"Open MPI":   testkit.OpenMPI,
		"Open MPI 5": testkit.Prterun,
		"MPICH":      testkit.MPICH,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			cmd := command(launcher(t), 2, dir, 1e9, "slow to stop")
			cmd.Path = bash
			cmd.Args = slices.Concat([]string{"bash", "-c", script, "bash"}, cmd.Args)

			out := terminateOnceTraining(t, cmd)
			assert.Equal(t, 2, strings.Count(out, ": interrupted"), out)
			assert.FileExists(t, newest(t, dir, "slow to stop"))
		})
	}
}

// terminateOnceTraining sends SIGTERM to the command's own process when rank 0 has made some steps, and returns all
// that it prints.
func terminateOnceTraining(t *testing.T, cmd *exec.Cmd) string {
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var out strings.Builder
	lines := bufio.NewScanner(pipe)
	for lines.Scan() {
		out.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), "rank 0 of 2 is process") {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	require.Error(t, cmd.Wait(), "an interrupted job must not report success")
	return out.String()
}
