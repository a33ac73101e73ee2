package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/memory"
)

// reportKernels prints the time that the GPU spends in each kernel in one iteration, the longest first.
func (s site) reportKernels(out io.Writer, v variant) error {
	backend, err := memory.Device(s.device).Backend()
	gpu, isGPU := backend.(*cuda.Backend)
	if !isGPU {
		return cmp.Or(err, errors.New("-kernels needs a GPU; on the CPU use -cpuprofile"))
	}
	j, err := s.build(v)
	if err != nil {
		return err
	}
	defer j.close()
	if err := s.warmUp(io.Discard, j); err != nil {
		return err
	}
	times, err := gpu.Time(j.run)
	if err != nil {
		return err
	}

	var all cuda.KernelTime
	for _, own := range times {
		all = cuda.KernelTime{Launches: all.Launches + own.Launches, Time: all.Time + own.Time}
	}
	row := func(name string, t cuda.KernelTime) {
		fmt.Fprintf(out, "%-40s %6d launches %10.1f µs\n", name, t.Launches, float64(t.Time)/float64(time.Microsecond))
	}
	row(v.name, all)
	longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(times[b].Time, times[a].Time), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(times), longestFirst) {
		row("  "+name, times[name])
	}
	return nil
}
