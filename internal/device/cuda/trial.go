package cuda

// The kernels of a feature are on trial. When a process first needs one, it computes a few small problems with that and
// with the simple kernels, and goes on without it, with a warning, if they disagree. That waits for the GPU once.
// problems.go has the problems.

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
)

type trials struct {
	sync.Mutex
	passed map[kernel]bool
}

// Failure says why the GPU has gone without some of a feature, or is nil.
func (g *gpu) Failure(f Feature) error {
	g.Lock()
	defer g.Unlock()
	return g.failures[f]
}

// trusts reports whether a kernel of a feature is to be used.
func (j *job) trusts(f Feature, k kernel) bool {
	if !j.Uses(f) || j.onTrial {
		return j.Uses(f)
	}
	j.trials.Lock()
	defer j.trials.Unlock()
	passed, isKnown := j.trials.passed[k]
	if isKnown || j.err != nil {
		return passed
	}

	err := j.try(f, k)
	switch {
	case errors.Is(err, fault.ErrOutOfMemory): // which says nothing of the kernel
		j.err = err
		return false
	case err != nil && j.Flush() != nil:
		j.err = fmt.Errorf("trying the kernel %s, which %s avoids: %w", k, f.Setting(), err)
		return false
	case err != nil:
		j.Lock()
		j.failures[f] = fmt.Errorf("the kernel %s has failed its trial: %w", k, err)
		j.Unlock()
		slog.Warn(fmt.Sprintf("ferry: the kernel %s is not used on cuda:%d, since %v; a simple one takes its place, "+
			"which is slower and may round in another way (%s skips this trial)", k, j.index, err, f.Setting()))
	}
	if j.trials.passed == nil {
		j.trials.passed = map[kernel]bool{}
	}
	j.trials.passed[k] = err == nil
	return err == nil
}

// try computes the problems of a kernel with its feature, and with none.
func (b *Backend) try(f Feature, k kernel) error {
	const all = ^features(0)
	allowed := features(1)<<f | 1<<TF32&^b.avoided
	if f == FusedBias {
		allowed |= 1 << CuBLAS
	}
	tried, err := solve(&Backend{gpu: b.gpu, avoided: all &^ allowed}, f, k)
	if err != nil {
		return err
	}
	simple, err := solve(&Backend{gpu: b.gpu, avoided: all, exact: true}, f, k)
	if err != nil {
		return err
	}
	tolerance := tolerances[k.dtype]
	switch {
	case f == Chains:
		tolerance = 0
	case k.dtype == device.Float32 && b.Uses(TF32):
		tolerance = tolerances[device.Float16]
	}
	for i := range simple {
		if err := compare(simple[i], tried[i], tolerance); err != nil {
			return fmt.Errorf("it gives %w", err)
		}
	}
	return nil
}

// tolerances are shares of the largest element of a result.
var tolerances = map[device.DType]float64{
	device.Float64: 1e-12, device.Float32: 1e-5, device.Float16: 4e-3, device.BFloat16: 2e-2,
}

func compare(want, got []float64, tolerance float64) error {
	largest := 0.0
	for _, x := range want {
		largest = max(largest, math.Abs(x))
	}
	for i := range want {
		if isNear := math.Abs(want[i]-got[i]) <= tolerance*largest; !isNear {
			return fmt.Errorf("%g where the simple kernel gives %g", got[i], want[i])
		}
	}
	return nil
}

// solve returns the results of a kernel's problems. It leaves a bad index of the program's for the program to find.
func solve(b *Backend, f Feature, k kernel) (results [][]float64, err error) {
	p := &problems{job: &job{Backend: b, onTrial: true}, dtype: k.dtype}
	defer p.release(0)
	p.pose(f, k)
	for _, v := range p.results {
		wide, values := p.converted(v, device.Float64), make([]float64, v.Len())
		if p.err != nil {
			return nil, p.err
		}
		b.foreground.Lock()
		p.err = b.download(&b.foreground, bytesOfList(values), addressOf(wide), b.behindQueue)
		b.foreground.Unlock()
		results = append(results, values)
	}
	return results, p.err
}
