package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/tensor"
)

// median is zero for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// A measurement is a child's answer, be it this program or a peer.
type measurement struct {
	MS float64 `json:"ms"`
	// Loss is that after the warm-up's three iterations.
	Loss    float64 `json:"loss"`
	PeakMiB float64 `json:"peak_mib"`
	// DeviceMiB is the most memory of a GPU that its pool has held.
	DeviceMiB float64 `json:"device_mib,omitempty"`
	// Absent is why a peer cannot do the workload.
	Absent string `json:"absent,omitempty"`
	// firstMS is the time from the start of the process to the end of its first iteration.
	firstMS float64
}

// measure is the median of the iterations within a period, or of one, in milliseconds.
func (s site) measure(j job, period time.Duration) (float64, error) {
	var times []float64
	for end := time.Now().Add(period); len(times) == 0 || s.everywhere(time.Now().Before(end)); {
		if j.prepare != nil {
			j.prepare()
		}
		if err := s.device.Wait(); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := errors.Join(j.run(), s.device.Wait()); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start).Seconds()*1e3)
	}
	return median(times), nil
}

// everywhere reports whether something holds on all the ranks.
func (s site) everywhere(holds bool) bool {
	if s.world.Size() == 1 {
		return holds
	}
	doubts := tensor.Of([]bool{!holds}).As(tensor.CPU, tensor.Int64)
	if err := s.world.Sum(doubts); err != nil {
		panic(err) // another rank has ended
	}
	return doubts.Item() == 0
}

// warmUp makes three iterations, and writes a line after each.
func (s site) warmUp(out io.Writer, j job) error {
	for range warmUps {
		if _, err := s.measure(j, 0); err != nil {
			return err
		}
		fmt.Fprintln(out, "stepped")
	}
	return nil
}

const warmUps = 3

// asked waits for a line, which only rank 0 gets. The ranks sleep meanwhile, since in MPI they would spin.
func (s site) asked(lines *bufio.Scanner) bool {
	if s.world.Size() == 1 {
		return lines.Scan()
	}
	more := make(chan bool, 1)
	go func() { more <- s.world.Rank() > 0 || lines.Scan() }()
	for !s.everywhere(len(more) > 0) {
		time.Sleep(20 * time.Millisecond)
	}
	return s.everywhere(<-more)
}

// serve is the whole life of a child. After its warm-up it measures once for each line that comes in.
func (s session) serve(in io.Reader, out io.Writer, engine string, v variant) (err error) {
	s.world, err = dist.Join()
	if err != nil {
		return err
	}
	if s.world.Rank() > 0 {
		out = io.Discard
	}
	defer s.world.Close()
	builders := map[string]func(site, variant) (job, error){"ferry": v.build, "gorgonia": inGorgonia, "floor": floor}
	build := builders[engine]
	if build == nil {
		return fmt.Errorf("-engine is %q, and must be ferry, gorgonia or floor", engine)
	}
	j, err := build(s.site, v)
	if err != nil {
		return err
	}
	defer j.close()
	if err := s.warmUp(out, j); err != nil {
		return err
	}
	var m measurement
	if s.device != tensor.CPU {
		m.DeviceMiB = float64(memory.Device(s.device).MostHeld()) / (1 << 20)
	}
	if j.loss != nil && !s.stepsOnly {
		m.Loss = j.loss()
	}
	lines := bufio.NewScanner(in)
	for {
		m.PeakMiB, _ = statusMiB("VmHWM") // only Linux has it
		if err := json.NewEncoder(out).Encode(m); err != nil {
			return err
		}
		if !s.asked(lines) {
			return nil
		}
		m.MS, err = s.measure(j, s.period)
		if err != nil {
			return err
		}
	}
}
