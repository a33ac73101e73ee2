package memory

// A recipe is the list of the kernels that ran in a nested scope. Kernels are values, and are deterministic. So the
// storages that they filled can go back to the pool, and running the list again gives them the same bits.
//
// The tensors and the graph on those storages stay as they are, and no Go code of the user's runs a second time. A
// random draw is a kernel with its key and position in it, and comes out the same. A write to a running statistic is
// not in the scope, and is not repeated.
//
// A storage belongs to the recipe only while replaying is all that it takes to restore it. Otherwise it is retained:
// it stays in memory, and the kernels that wrote it are dropped from the list.

import (
	"slices"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/plan"
)

// A Recipe computes the storages of a nested scope again.
type Recipe struct {
	mu       sync.Mutex
	steps    []recipeStep
	storages []*Storage
	// inputs are what the steps read from outside. They are known once the recipe is finished.
	inputs   []recipeInput
	finished bool
	// users counts the passes that need the storages in memory just now.
	users int
}

type recipeInput struct {
	Stamp
	// preserved has the values that were read, if Assign has overwritten them since.
	preserved *Storage
}

type recipeStep struct {
	queue  *plan.Queue
	origin plan.Origin
	kernel device.Kernel
	reads  []Stamp
	writes []*Storage
}

// StartRecipe notes the kernels of a nested scope from now on.
func (s *Scope) StartRecipe() *Recipe {
	s.recipe = &Recipe{}
	return s.recipe
}

func (r *Recipe) isFinished() bool { return r != nil && r.finished }

func (r *Recipe) noteStorage(s *Storage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.recipe = r
	r.storages = append(r.storages, s)
}

func (r *Recipe) noteKernel(queue *plan.Queue, origin plan.Origin, kernel device.Kernel) {
	step := recipeStep{queue: queue, origin: origin, kernel: kernel}
	reads, writes := kernel.Operands()
	for _, v := range reads {
		if s := storageOf(v); s != nil {
			step.reads = append(step.reads, s.Stamp())
		}
	}
	for _, v := range writes {
		if s := storageOf(v); s != nil {
			step.writes = append(step.writes, s)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, step)
}

// Retain keeps t's elements in memory, whatever becomes of the other storages of its recipe.
func (t *Tensor) Retain() { t.storage.retain() }

func (s *Storage) retain() {
	switch r := s.recipe; {
	case r == nil:
	case r.finished:
		r.surrender(s)
	default:
		s.recipe = nil
	}
}

// surrender lets a storage that is in memory leave a finished recipe. The steps still write to it, so from now on they
// may run only while it is as they left it.
func (r *Recipe) surrender(s *Storage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.recipe = nil
	r.storages = slices.DeleteFunc(r.storages, func(other *Storage) bool { return other == s })
	r.inputs = append(r.inputs, recipeInput{Stamp: s.Stamp()})
}

// Finish evicts all that can be computed again.
func (r *Recipe) Finish() {
	for r.dropUnrepeatableSteps() {
	}
	computed := map[*Storage]bool{}
	for _, step := range r.steps {
		for _, s := range step.writes {
			computed[s] = true
		}
	}
	for _, s := range r.storages {
		if !computed[s] {
			s.recipe = nil
		}
	}
	r.storages = slices.DeleteFunc(r.storages, func(s *Storage) bool { return s.recipe != r })

	listed := map[*Storage]bool{}
	for _, step := range r.steps {
		for _, read := range step.reads {
			if !computed[read.storage] && !listed[read.storage] {
				listed[read.storage] = true
				r.inputs = append(r.inputs, recipeInput{Stamp: read})
				read.storage.addReader(r)
			}
		}
	}
	r.finished = true
	r.evictUnused()
}

// dropUnrepeatableSteps retains the results of the steps that write a retained storage, or read one that has changed
// or is gone. It reports whether there were any, since other steps may then be in the same case.
func (r *Recipe) dropUnrepeatableSteps() bool {
	isRetained := func(s *Storage) bool { return s.recipe != r }
	// Evicting one number saves nothing, and it may be an auxiliary loss that is about to be read.
	isWorthEvicting := func(s *Storage) bool { return s.count > 1 }
	isLost := func(read Stamp) bool {
		// A recipe that was finished earlier may need this one's storages, so this one must not need its.
		return read.Outdated() || read.storage.isGone() || read.storage.recipe.isFinished()
	}
	before := len(r.steps)
	r.steps = slices.DeleteFunc(r.steps, func(step recipeStep) bool {
		repeatable := !slices.ContainsFunc(step.writes, isRetained) && !slices.ContainsFunc(step.reads, isLost)
		if repeatable && slices.ContainsFunc(step.writes, isWorthEvicting) {
			return false
		}
		for _, s := range step.writes {
			if s.recipe == r {
				s.recipe = nil
			}
		}
		return true
	})
	return len(r.steps) < before
}

func (s *Storage) isGone() bool {
	return s.recipe == nil && !s.deferred.Load() && !s.IsLazy() && s.block == nil
}
