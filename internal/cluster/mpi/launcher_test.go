package mpi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// jobIn is findJob in an environment of NAME=VALUE words.
func jobIn(env string) *job {
	values := map[string]string{}
	for word := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return findJob(func(name string) string { return values[name] })
}

func TestTheInnermostLauncherIsFound(t *testing.T) {
	const prterun = "PRTE_LAUNCHED=1 PMIX_RANK=1"
	for env, want := range map[string]string{
		prterun + " OMPI_COMM_WORLD_SIZE=4":                         "mpirun has started 4 ranks",
		prterun + " PMI_SIZE=1 SLURM_STEP_NUM_TASKS=1":              "prterun has started this process as rank 1",
		"PMI_ID=0 SLURM_STEP_NUM_TASKS=1":                           "as rank 0 (PMI_ID=0)",
		"PMI_ID=0 MV2_COMM_WORLD_SIZE=4":                            "MVAPICH's launcher has started 4 ranks",
		"PMI_SIZE=4 PMI_RANK=1 SLURM_STEP_NUM_TASKS=2":              "4 ranks (PMI_SIZE=4)",
		"FLUX_JOB_SIZE=4 SLURM_STEP_NUM_TASKS=2":                    "Flux has started 4 ranks",
		"SLURM_STEP_NUM_TASKS=4 PMIX_RANK=1 WORLD_SIZE=4 RANK=1":    "srun has started 4 ranks",
		"PALS_RANKID=0 PMIX_RANK=0":                                 "PALS",
		"ALPS_APP_PE=3":                                             "aprun has started this process as rank 3",
		"PMIX_RANK=0":                                               "a PMIx launcher",
		"PMI_RANK=2 PMI_SIZE=":                                      "as rank 2 (PMI_RANK=2)",
		"TORCHELASTIC_RUN_ID=a WORLD_SIZE=8 SLURM_STEP_NUM_TASKS=1": "torchrun has started 8 ranks",
		"TORCHELASTIC_RUN_ID=a WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=2": "srun has started 2 ranks",
		"WORLD_SIZE=2 RANK=0":                                       "PyTorch has started 2 ranks",
	} {
		job := jobIn(env)
		require.NotNil(t, job, env)
		assert.Contains(t, job.String(), want, env)
	}
}

func TestASingleProcessIsNoJob(t *testing.T) {
	for _, env := range []string{
		"",
		"SLURM_NTASKS=8 SLURM_PROCID=0 WORLD_SIZE=8",
		"SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
		"SLURM_STEP_NUM_TASKS=1 ALPS_APP_PE=0",
		"OMPI_COMM_WORLD_SIZE=1 PRTE_LAUNCHED=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4",
		"PMI_SIZE=1 PMI_RANK=0",
		"TORCHELASTIC_RUN_ID=a WORLD_SIZE=1 RANK=0",
	} {
		assert.Nil(t, jobIn(env), env)
	}
}

func TestALibraryMustSeeTheLaunchersWorld(t *testing.T) {
	for _, c := range []struct {
		env       string
		size      int
		isOpenMPI bool
		problem   string
	}{
		{env: "PMI_SIZE=4", size: 4, isOpenMPI: true},
		{env: "PMI_SIZE=4", size: 1, problem: "sees 1 of the launcher's 4 ranks"},
		{env: "SLURM_STEP_NUM_TASKS=4", size: 1, isOpenMPI: true, problem: "or under srun give --mpi=pmix"},
		{env: "PMIX_RANK=3", size: 4},
		{env: "PMIX_RANK=0", size: 1, isOpenMPI: true},
		{env: "PMIX_RANK=0", size: 1, problem: "not the launcher's kind"},
		{env: "PMIX_RANK=1", size: 1, isOpenMPI: true, problem: "has no rank 1"},
		{env: "PMI_ID=0", size: 1},
		{env: "PMI_ID=0", size: 1, isOpenMPI: true, problem: "not the launcher's kind"},
	} {
		err := jobIn(c.env).verify(c.size, c.isOpenMPI)
		if c.problem == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.problem, c)
		}
	}
}
