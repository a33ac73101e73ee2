package dist_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/testkit"
)

// onRank reports whether this process was started by passOnTwoRanks.
func onRank() bool { return os.Getenv("FERRY_TEST_RANK") != "" }

// passOnTwoRanks has each of two ranks run the named test.
func passOnTwoRanks(t *testing.T, launch testkit.Launcher, test string, env ...string) {
	cmd := launch(2, os.Args[0], "-test.run=^"+test+"$")
	cmd.Env = append(cmd.Env, "FERRY_TEST_RANK=1")
	cmd.Env = append(cmd.Env, env...)
	out := succeed(t, cmd)
	assert.Equal(t, 2, strings.Count(out, "PASS"), out)
}

func TestARankMayOutliveTheOthersAfterClose(t *testing.T) {
	if !onRank() {
		passOnTwoRanks(t, testkit.MPICH(t), t.Name())
		return
	}
	world, err := dist.Join()
	require.NoError(t, err)
	require.NoError(t, world.Close())
	if world.Rank() == 0 {
		time.Sleep(500 * time.Millisecond) // long enough for the launcher to see rank 1 end
	}
}

// introduce returns a command whose ranks each say which they are, and of how many.
func introduce(t *testing.T, launch testkit.Launcher, ranks int, env ...string) *exec.Cmd {
	cmd := command(launch, ranks, t.TempDir(), 0, "introduce")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// noLauncher starts one process, whatever the number of ranks.
func noLauncher(_ int, program ...string) *exec.Cmd {
	cmd := exec.Command(program[0], program[1:]...)
	cmd.Env = os.Environ()
	return cmd
}

func TestLaunchersThatGiveNoSizeAreJoined(t *testing.T) {
	for name, c := range map[string]struct {
		launcher func(testing.TB) testkit.Launcher
		ranks    int
	}{
		"prterun":                 {testkit.Prterun, 2},
		"prterun with one rank":   {testkit.Prterun, 1},
		"-pmi-port":               {testkit.MPICHOnPort, 2},
		"-pmi-port with one rank": {testkit.MPICHOnPort, 1},
	} {
		t.Run(name, func(t *testing.T) {
			// As in a Slurm job, where the launcher's daemon is a step of one task.
			out := succeed(t, introduce(t, c.launcher(t), c.ranks, "SLURM_STEP_NUM_TASKS=1"))
			for rank := range c.ranks {
				assert.Contains(t, out, fmt.Sprintf("rank %d of %d\n", rank, c.ranks))
			}
		})
	}
}

func TestPrterunIsJoinedByTheSystemsOpenMPI(t *testing.T) {
	testkit.OpenMPI(t)
	out := succeed(t, introduce(t, testkit.Prterun(t), 2, "FERRY_MPI="))
	assert.Contains(t, out, "rank 0 of 2\n")
	assert.Contains(t, out, "rank 1 of 2\n")
}

func TestALibraryThatSeesNoOtherRankIsAnError(t *testing.T) {
	testkit.OpenMPI(t)
	for name, c := range map[string]struct {
		launcher func(testing.TB) testkit.Launcher
		want     []string
	}{
		"Hydra":     {testkit.MPICH, []string{"PMI_SIZE=2", "sees 1 of the launcher's 2 ranks"}},
		"-pmi-port": {testkit.MPICHOnPort, []string{"PMI_ID=0", "not the launcher's kind", "has no rank 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := introduce(t, c.launcher(t), 2, "FERRY_MPI=libmpi.so.40",
				"OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_btl=self", "OMPI_MCA_pml=ob1")
			out, err := cmd.CombinedOutput()
			require.Error(t, err, "%s", out)
			assert.NotContains(t, string(out), "rank 0 of 1")
			for _, want := range c.want {
				assert.Contains(t, string(out), want)
			}
		})
	}
}

func TestALauncherThatCannotBeJoinedIsExplained(t *testing.T) {
	const noLibrary = ", and no MPI library loads; name one in FERRY_MPI"
	for env, want := range map[string]string{
		"PMI_SIZE=2":          "2 ranks (PMI_SIZE=2)" + noLibrary,
		"PMI_ID=0":            "rank 0 (PMI_ID=0)" + noLibrary,
		"PMIX_RANK=0":         "rank 0 (PMIX_RANK=0)" + noLibrary,
		"WORLD_SIZE=2 RANK=0": "and MPI cannot join them; use mpirun or srun, or unset WORLD_SIZE",
	} {
		out, err := introduce(t, noLauncher, 1, strings.Fields(env+" FERRY_MPI=absent.so")...).CombinedOutput()
		require.Error(t, err, env)
		assert.Contains(t, string(out), want)
	}
}

func TestAProcessThatIsAloneNeedsNoLibrary(t *testing.T) {
	for _, env := range []string{
		"",
		"SLURM_NTASKS=8 SLURM_PROCID=0",
		"SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
		"OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 PRTE_LAUNCHED=1",
	} {
		out := succeed(t, introduce(t, noLauncher, 1, strings.Fields(env+" FERRY_MPI=absent.so")...))
		assert.Equal(t, "rank 0 of 1\n", out, env)
	}
}
