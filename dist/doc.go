// Package dist spreads training over the processes of an MPI job.
//
// The same binary runs alone, under mpirun and under srun. [Join] loads the MPI library only if a launcher may
// have started several ranks. Give the [World] to a trainer, or use its collectives in a loop of your own. Every rank
// builds the same run, and takes its share of each global batch. docs/distributed.md is the guide.
package dist
