// Package mpi is the little of MPI that ferry needs, loaded at run time: moving bytes among all the ranks.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"github.com/ferry/ferry/internal/dl"
)

// A Library is an initialised MPI. Its methods must be called one at a time, and alike on all ranks.
type Library struct {
	Rank, Size int

	allgather, alltoall, broadcast dl.Func
	world, bytes, inPlace          uintptr
	// Closing finish has the thread that initialised MPI finalize it, as the standard demands.
	finish   chan struct{}
	finished chan error
}

// The names of the library with Open MPI's ABI, and with MPICH's.
var (
	openMPI = []string{"libmpi.so.40"}
	mpich   = []string{"libmpi.so.12", "libmpich.so.12"}
)

// launcher returns the number of ranks that the environment announces, and the libraries that may go with it.
func launcher() (ranks int, names []string) {
	for _, l := range []struct {
		variable string
		names    []string
	}{{"OMPI_COMM_WORLD_SIZE", openMPI}, {"PMI_SIZE", slices.Concat(mpich, openMPI)}, {"SLURM_STEP_NUM_TASKS", slices.Concat(openMPI, mpich)}} {
		if ranks, err := strconv.Atoi(os.Getenv(l.variable)); err == nil {
			return ranks, l.names
		}
	}
	return 1, nil
}

// Start returns nil unless a launcher has started several ranks.
func Start() (*Library, error) {
	ranks, names := launcher()
	if ranks <= 1 {
		return nil, nil //nolint:nilnil // a world of one needs no library
	} else if path := os.Getenv("FERRY_MPI"); path != "" {
		names = []string{path}
	}
	restore := saveHandlers()
	defer restore()
	// These would take over the signals by which Go reports a nil pointer.
	_, _ = os.Setenv("OMPI_MCA_opal_signal", ""), os.Setenv("UCX_ERROR_SIGNALS", "")
	var errs []error
	for _, name := range names {
		library, err := dl.Open(name)
		if errs = append(errs, err); err != nil {
			continue
		}
		l := &Library{finish: make(chan struct{}), finished: make(chan error)}
		go l.live(library)
		if err = <-l.finished; err == nil && l.Size != ranks {
			err = fmt.Errorf("it sees %d of the launcher's %d ranks; name the launcher's own library in FERRY_MPI, or give srun --mpi=pmix or --mpi=pmi2", l.Size, ranks)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return l, nil
	}
	return nil, fmt.Errorf("a launcher has started %d ranks, and no MPI library loads; name one in FERRY_MPI: %w", ranks, errors.Join(errs...))
}

func (l *Library) live(library dl.Library) {
	runtime.LockOSThread()
	var start, rank, size, finalize dl.Func
	err := library.Bind(map[string]*dl.Func{
		"MPI_Init_thread": &start, "MPI_Comm_rank": &rank, "MPI_Comm_size": &size, "MPI_Finalize": &finalize,
		"MPI_Allgather": &l.allgather, "MPI_Alltoall": &l.alltoall, "MPI_Bcast": &l.broadcast,
	})
	// Open MPI's handles are the addresses of its objects, and MPICH's are the constants of its mpi.h.
	l.world, l.bytes, l.inPlace = 0x44000000, 0x4c00010d, ^uintptr(0)
	if world, missing := library.Symbol("ompi_mpi_comm_world"); missing == nil && err == nil {
		l.world, l.inPlace = world, 1
		l.bytes, err = library.Symbol("ompi_mpi_byte")
	}
	const serialized = 2 // MPI_THREAD_SERIALIZED, in both
	var provided, own, all int32
	if err == nil {
		err = check("MPI_Init_thread", start.Call(0, 0, serialized, uintptr(unsafe.Pointer(&provided))))
	}
	if err == nil && provided < serialized {
		err = errors.New("it was built without support for threads")
	} else if err == nil {
		err = errors.Join(check("MPI_Comm_rank", rank.Call(l.world, uintptr(unsafe.Pointer(&own)))), check("MPI_Comm_size", size.Call(l.world, uintptr(unsafe.Pointer(&all)))))
	}
	l.Rank, l.Size = int(own), int(all)
	l.finished <- err
	<-l.finish
	err = check("MPI_Finalize", finalize.Call())
	if err == nil && l.inPlace != 1 {
		// MPICH tells its launcher that all is well in an atexit handler, and a Go program ends without running
		// those. Hydra would take the first rank to end for a crash, and kill the others. Unloading runs it.
		err = library.Close()
	}
	l.finished <- err
	select {} // the library's threads may still refer to this one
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
	return check("MPI_Allgather", l.allgather.Call(uintptr(unsafe.Pointer(unsafe.SliceData(own))), uintptr(len(own)), l.bytes,
		uintptr(unsafe.Pointer(unsafe.SliceData(all))), uintptr(len(own)), l.bytes, l.world))
}

// Complete is Allgather for a rank whose own part of all is in place.
func (l *Library) Complete(all []byte) error {
	return check("MPI_Allgather", l.allgather.Call(l.inPlace, 0, l.bytes, uintptr(unsafe.Pointer(unsafe.SliceData(all))), uintptr(len(all)/l.Size), l.bytes, l.world))
}

// Alltoall sends part i of out to rank i, and receives part i of in from it.
func (l *Library) Alltoall(in, out []byte) error {
	part := uintptr(len(out) / l.Size)
	return check("MPI_Alltoall", l.alltoall.Call(uintptr(unsafe.Pointer(unsafe.SliceData(out))), part, l.bytes,
		uintptr(unsafe.Pointer(unsafe.SliceData(in))), part, l.bytes, l.world))
}

// Broadcast copies one rank's data to the others.
func (l *Library) Broadcast(data []byte, from int) error {
	for piece := range slices.Chunk(data, 1<<30) { // a count is 32 bits
		if err := check("MPI_Bcast", l.broadcast.Call(uintptr(unsafe.Pointer(&piece[0])), uintptr(len(piece)), l.bytes, uintptr(from), l.world)); err != nil {
			return err
		}
	}
	return nil
}
