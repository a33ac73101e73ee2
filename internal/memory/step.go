package memory

// A device that holds work back must be told where a step ends, or a loop that reads nothing would never repeat a
// batch. A step is the life of the outermost scope that records graphs. The scopes that a trainer opens and releases
// within one are younger, and end nothing.

import (
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
)

var (
	// batchers is nil until one is open. The list that it points to is never changed.
	batchers atomic.Pointer[[]device.Batcher]
	// scopesOpened numbers the scopes, and stepScope is the number of the step's, or zero between steps.
	scopesOpened, stepScope atomic.Int64
)

// mostScopesInStep is how many younger scopes show that one has been left open for good.
const mostScopesInStep = 256

// addBatcher needs the lock of the devices.
func addBatcher(batcher device.Batcher) {
	var all []device.Batcher
	if old := batchers.Load(); old != nil {
		all = *old
	}
	batchers.Store(new(append(slices.Clip(all), batcher)))
}

// beginStep makes a new scope the step's, unless another is.
func (s *Scope) beginStep() {
	if s.noGrad || batchers.Load() == nil {
		return
	}
	s.number = scopesOpened.Add(1)
	if older := stepScope.Load(); older == 0 || s.number-older > mostScopesInStep {
		stepScope.Store(s.number)
	}
}

func (s *Scope) endStep() {
	if s.number == 0 || !stepScope.CompareAndSwap(s.number, 0) {
		return
	}
	for _, batcher := range *batchers.Load() {
		_ = batcher.Flush() // the device's next call fails in the same way
	}
}
