package dist_test

import (
	"bufio"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
)

// Open MPI's launchers kill the ranks soon after SIGTERM. The guide has a script that sends SIGUSR1 in its place.
func TestTheGuidesScriptLeavesRanksTimeAfterSIGTERM(t *testing.T) {
	block := regexp.MustCompile("(?s)trap 'kill -USR1.*?\n```").FindString(testkit.Read(t, "../docs/distributed.md"))
	const example = "mpirun -n 2 ./fashion"
	require.Contains(t, block, example)
	script := strings.NewReplacer(example, `"$@"`, "```", "").Replace(block)
	bash, err := exec.LookPath("bash")
	if err != nil {
		testkit.Lack(t, "bash")
	}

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
	require.Error(t, cmd.Wait(), "the script must pass on the ranks' status")
	return out.String()
}
