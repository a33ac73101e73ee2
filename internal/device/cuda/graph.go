package cuda

// The commands in the queue are a plan. One that keeps coming back is captured as a CUDA graph, which is from then on
// one call of the driver. Its name is all that a graph fixes: the kernels, their sizes, where their arguments lie, and
// everything about the calls of cuBLAS. The program's own code runs at every step as ever, so nothing can go stale.

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"log/slog"
	"unsafe"
)

const (
	shortestGraph = 4
	// A capture costs about as much as launching its commands several times.
	sightingsBeforeCapture = 3
	mostGraphs             = 128
	mostSightings          = 4096
)

type graphs struct {
	off    bool
	byName map[string]*graph
	// sightings counts the plans that have no graph, by their hashes.
	sightings map[uint64]int
	name      []byte
	launches  int
}

type graph struct {
	instance uintptr
	// used is the number of its last launch.
	used int
}

var planSeed = maphash.MakeSeed()

// graphOfQueue is zero unless the plan has come often enough.
func (g *gpu) graphOfQueue() (instance uintptr) {
	all := &g.graphs
	if all.off || len(g.commands) < shortestGraph || g.visitors > 0 || g.stopwatch != nil {
		return 0
	}
	all.name = append(all.name[:0], bytesOf(&g.arena.address)...)
	all.name = append(append(all.name, bytesOfList(g.commands)...), bytesOfList(g.products)...)
	found := all.byName[string(all.name)]
	if found == nil {
		if !all.isWorthCapturing() {
			return 0
		}
		instance, err := g.capture()
		if err != nil {
			all.off, g.failures[Graphs] = true, fmt.Errorf("capturing a graph: %w", err)
			slog.Warn("ferry: CUDA graphs are not used, which changes no result but slows small steps",
				"device", g.index, "cause", err)
			return 0
		}
		found = all.add(instance)
	}
	all.launches++
	found.used = all.launches
	return found.instance
}

func (all *graphs) isWorthCapturing() bool {
	if all.sightings == nil || len(all.sightings) >= mostSightings {
		all.sightings = map[uint64]int{}
	}
	hash := maphash.Bytes(planSeed, all.name)
	all.sightings[hash]++
	if all.sightings[hash] < sightingsBeforeCapture {
		return false
	}
	delete(all.sightings, hash)
	return true
}

// add takes the place of the graph that has been idle longest, if there are too many.
func (all *graphs) add(instance uintptr) *graph {
	if all.byName == nil {
		all.byName = map[string]*graph{}
	}
	if len(all.byName) >= mostGraphs {
		oldest := ""
		for name, other := range all.byName {
			if oldest == "" || other.used < all.byName[oldest].used {
				oldest = name
			}
		}
		cu.destroyInstance.Call(all.byName[oldest].instance) // the driver waits for its launches
		delete(all.byName, oldest)
	}
	added := &graph{instance: instance}
	all.byName[string(all.name)] = added
	return added
}

// capture runs nothing. It is in the relaxed mode, since other threads and cuBLAS may allocate meanwhile.
func (g *gpu) capture() (instance uintptr, err error) {
	if err := check(cu.beginCapture.Call(g.stream, captureRelaxed)); err != nil {
		return 0, err
	}
	var captured uintptr
	err = cmp.Or(g.launchEach(), check(cu.endCapture.Call(g.stream, uintptr(unsafe.Pointer(&captured)))))
	if captured != 0 {
		defer cu.destroyGraph.Call(captured)
	}
	if err == nil {
		err = check(cu.instantiate.Call(uintptr(unsafe.Pointer(&instance)), captured, 0))
	}
	return instance, err
}
