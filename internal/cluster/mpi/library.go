// Package mpi is the little of MPI that ferry needs, loaded at run time: moving bytes among all the ranks.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/dl"
)

// A Library is an initialised MPI. Its methods must be called one at a time, and alike on all ranks.
type Library struct {
	Rank, Size int

	loaded    dl.Library
	isOpenMPI bool

	initThread, commRank, commSize, finalize dl.Func
	allgather, alltoall, broadcast           dl.Func
	// These are MPI_COMM_WORLD, MPI_BYTE and MPI_IN_PLACE.
	world, bytes, inPlace uintptr

	// Closing finish has the thread that initialised MPI finalize it, as the standard demands.
	finish   chan struct{}
	finished chan error
}

// Start returns nil unless a launcher has started several ranks. It is an error if they cannot be joined.
func Start() (*Library, error) {
	job := findJob(os.Getenv)
	if job == nil {
		return nil, nil //nolint:nilnil // a world of one needs no library
	}
	if job.libraries == nil {
		return nil, fmt.Errorf("%s, and MPI cannot join them; use mpirun or srun, or unset %s to run each alone",
			job, job.variable)
	}
	restore := saveHandlers()
	defer restore()
	configure(job)

	loaded, name, err := openFirst(job.libraries)
	if err != nil {
		return nil, fmt.Errorf("%s, and no MPI library loads; name one in FERRY_MPI: %w", job, err)
	}
	l := &Library{loaded: loaded, finish: make(chan struct{}), finished: make(chan error)}
	go l.runMainThread()
	err = <-l.finished
	if err == nil {
		err = job.verify(l.Size, l.isOpenMPI)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, and %s cannot join: %w", job, name, err)
	}
	if l.Size == 1 {
		// Nobody closes a world of one, and the launcher expects that of a rank that has started MPI.
		return nil, l.Finalize()
	}
	return l, nil
}

// configure sets the variables that the libraries read as they start.
func configure(job *job) {
	// These would take over the signals by which Go reports a nil pointer, for as long as MPI takes to start.
	_ = os.Setenv("OMPI_MCA_opal_signal", "")
	_ = os.Setenv("UCX_ERROR_SIGNALS", "")
	// Open MPI 4 takes a process for a singleton unless one of its schizo components knows the launcher.
	// With only this one it asks PMIx. Open MPI 5 always does.
	if job.rank == "PMIX_RANK" && os.Getenv("OMPI_MCA_schizo") == "" {
		_ = os.Setenv("OMPI_MCA_schizo", "ompi")
	}
}

// openFirst loads the library that FERRY_MPI names, or else the first of names that it can.
func openFirst(names []string) (loaded dl.Library, name string, err error) {
	if path := os.Getenv("FERRY_MPI"); path != "" {
		names = []string{path}
	}
	var errs []error
	for _, name := range names {
		loaded, err := dl.Open(name)
		if err == nil {
			return loaded, name, nil
		}
		errs = append(errs, err)
	}
	return 0, "", errors.Join(errs...)
}

// runMainThread initialises and finalizes MPI on a thread of its own.
func (l *Library) runMainThread() {
	runtime.LockOSThread()
	l.finished <- l.initialize()
	<-l.finish
	l.finished <- l.shutDown()
	select {} // the library's threads may still refer to this one
}

// bind looks up the functions and the handles.
func (l *Library) bind() error {
	err := l.loaded.Bind(map[string]*dl.Func{
		"MPI_Init_thread": &l.initThread, "MPI_Finalize": &l.finalize,
		"MPI_Comm_rank": &l.commRank, "MPI_Comm_size": &l.commSize,
		"MPI_Allgather": &l.allgather, "MPI_Alltoall": &l.alltoall, "MPI_Bcast": &l.broadcast,
	})
	if err != nil {
		return err
	}
	// Open MPI's handles are the addresses of its objects, and MPICH's are the constants of its mpi.h.
	world, missing := l.loaded.Symbol("ompi_mpi_comm_world")
	l.isOpenMPI = missing == nil
	if l.isOpenMPI {
		l.world, l.inPlace = world, 1
		l.bytes, err = l.loaded.Symbol("ompi_mpi_byte")
		return err
	}
	l.world, l.bytes, l.inPlace = 0x44000000, 0x4c00010d, ^uintptr(0)
	return nil
}

func (l *Library) initialize() error {
	if err := l.bind(); err != nil {
		return err
	}
	const serialized = 2 // MPI_THREAD_SERIALIZED, in both
	var provided, rank, size int32
	err := check("MPI_Init_thread", l.initThread.Call(0, 0, serialized, uintptr(unsafe.Pointer(&provided))))
	if err != nil {
		return err
	}
	if provided < serialized {
		return errors.New("it was built without support for threads")
	}
	err = errors.Join(
		check("MPI_Comm_rank", l.commRank.Call(l.world, uintptr(unsafe.Pointer(&rank)))),
		check("MPI_Comm_size", l.commSize.Call(l.world, uintptr(unsafe.Pointer(&size)))),
	)
	l.Rank, l.Size = int(rank), int(size)
	return err
}

func (l *Library) shutDown() error {
	err := check("MPI_Finalize", l.finalize.Call())
	if err != nil || l.isOpenMPI {
		return err
	}
	// MPICH tells its launcher that all is well in an atexit handler, and a Go program ends without running
	// those. Hydra would take the first rank to end for a crash, and kill the others. Unloading runs it.
	return l.loaded.Close()
}

func check(name string, code int32) error {
	if code != 0 {
		return fmt.Errorf("%s failed with code %d", name, code)
	}
	return nil
}

// Finalize ends the use of MPI for good.
func (l *Library) Finalize() error {
	restore := saveHandlers()
	defer restore()
	close(l.finish)
	return <-l.finished
}

// Allgather fills all with each rank's own bytes, in the order of the ranks.
func (l *Library) Allgather(all, own []byte) error {
	part := uintptr(len(own))
	return check("MPI_Allgather", l.allgather.Call(
		uintptr(unsafe.Pointer(unsafe.SliceData(own))), part, l.bytes,
		uintptr(unsafe.Pointer(unsafe.SliceData(all))), part, l.bytes, l.world))
}

// Complete is Allgather for a rank whose own part of all is in place.
func (l *Library) Complete(all []byte) error {
	part := uintptr(len(all) / l.Size)
	return check("MPI_Allgather", l.allgather.Call(
		l.inPlace, 0, l.bytes,
		uintptr(unsafe.Pointer(unsafe.SliceData(all))), part, l.bytes, l.world))
}

// Alltoall sends part i of out to rank i, and receives part i of in from it.
func (l *Library) Alltoall(in, out []byte) error {
	part := uintptr(len(out) / l.Size)
	return check("MPI_Alltoall", l.alltoall.Call(
		uintptr(unsafe.Pointer(unsafe.SliceData(out))), part, l.bytes,
		uintptr(unsafe.Pointer(unsafe.SliceData(in))), part, l.bytes, l.world))
}

// Broadcast copies one rank's data to the others.
func (l *Library) Broadcast(data []byte, from int) error {
	for piece := range slices.Chunk(data, 1<<30) { // a count is 32 bits
		code := l.broadcast.Call(
			uintptr(unsafe.Pointer(&piece[0])), uintptr(len(piece)), l.bytes, uintptr(from), l.world)
		if code != 0 {
			return check("MPI_Bcast", code)
		}
	}
	return nil
}
