package mpi

import (
	"fmt"
	"slices"
	"strconv"
)

// A launcher shows itself only by the variables that it sets. Some give the number of ranks. Others give just this
// process's rank, and then even a job of one needs the library, since rank 0 cannot tell that it is alone.
//
// A library that does not speak the launcher's protocol seldom fails. It makes each rank a world of one, and they
// would all train the same run into the same folder. So what the library sees is checked against the variables.

// The names of the library with Open MPI's ABI, and with MPICH's.
var (
	openMPI      = []string{"libmpi.so.40"}
	mpich        = []string{"libmpi.so.12", "libmpich.so.12"}
	openMPIFirst = slices.Concat(openMPI, mpich)
	mpichFirst   = slices.Concat(mpich, openMPI)
)

// A launcher is a kind of program that starts ranks.
type launcher struct {
	name string
	// Either size or rank names a variable with that number. If marker names another, it must be set too.
	size, rank, marker string
	// libraries are tried in order, and the first is of the launcher's own family. Without any, no MPI can join.
	libraries []string
	// remedy is for a library that does not see the ranks, besides naming another.
	remedy string
}

const srunRemedy = "under srun give --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH"

// launchers has inner ones first: the ranks of an mpirun in a Slurm job inherit the variables of its daemons' step.
var launchers = []launcher{
	{name: "torchrun", size: "WORLD_SIZE", marker: "TORCHELASTIC_RUN_ID"},
	{name: "Open MPI's mpirun", size: "OMPI_COMM_WORLD_SIZE", libraries: openMPI},
	{name: "prterun", rank: "PMIX_RANK", marker: "PRTE_LAUNCHED", libraries: openMPIFirst},
	{name: "MVAPICH's launcher", size: "MV2_COMM_WORLD_SIZE", libraries: mpich},
	{name: "a PMI launcher", rank: "PMI_ID", libraries: mpichFirst},
	{name: "a PMI launcher", size: "PMI_SIZE", libraries: mpichFirst, remedy: srunRemedy},
	{name: "Flux", size: "FLUX_JOB_SIZE", libraries: openMPIFirst},
	// A batch script has SLURM_NTASKS and SLURM_PROCID too, and is one process.
	{name: "srun", size: "SLURM_STEP_NUM_TASKS", libraries: openMPIFirst, remedy: srunRemedy},
	{name: "Cray's PALS", rank: "PALS_RANKID", libraries: mpichFirst},
	{name: "Cray's aprun", rank: "ALPS_APP_PE", libraries: mpichFirst},
	{name: "a PMIx launcher", rank: "PMIX_RANK", libraries: openMPIFirst},
	{name: "a PMI launcher", rank: "PMI_RANK", libraries: mpichFirst},
	{name: "a launcher for PyTorch", size: "WORLD_SIZE", marker: "RANK"},
}

// A job is what a launcher says of the processes that it has started.
type job struct {
	launcher
	// variable is the launcher's size or rank, and value the number in it.
	variable string
	value    int
}

// findJob returns nil if this process is known to be alone.
func findJob(getenv func(string) string) *job {
	for _, l := range launchers {
		variable := l.size
		if variable == "" {
			variable = l.rank
		}
		value, err := strconv.Atoi(getenv(variable))
		if err != nil || l.marker != "" && getenv(l.marker) == "" {
			continue
		}
		switch {
		case l.size == "" || value > 1:
			return &job{l, variable, value}
		case l.libraries != nil:
			return nil
		}
		// A launcher that knows nothing of MPI may run a single process for one that does.
	}
	return nil
}

func (j *job) String() string {
	if j.size != "" {
		return fmt.Sprintf("%s has started %d ranks (%s=%d)", j.name, j.value, j.variable, j.value)
	}
	return fmt.Sprintf("%s has started this process as rank %d (%s=%d)", j.name, j.value, j.variable, j.value)
}

// verify returns an error unless a library's world of the given size is the launcher's.
func (j *job) verify(size int, isOpenMPI bool) error {
	ownFamily := isOpenMPI == slices.Contains(openMPI, j.libraries[0])
	var problem string
	switch {
	case j.size != "" && size != j.value:
		problem = fmt.Sprintf("it sees %d of the launcher's %d ranks", size, j.value)
	case j.rank != "" && size <= j.value:
		problem = fmt.Sprintf("it sees a world of %d, which has no rank %d", size, j.value)
	case size == 1 && !ownFamily:
		problem = "it sees no other rank, and is not the launcher's kind of MPI"
	default:
		return nil
	}
	remedy := "name the launcher's own library in FERRY_MPI"
	if j.remedy != "" {
		remedy += ", or " + j.remedy
	}
	return fmt.Errorf("%s; %s", problem, remedy)
}
