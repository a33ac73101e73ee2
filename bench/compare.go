package main

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"runtime/debug"

	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// compare times ferry in this process or, if there are peers, each engine in turn in a process of its own.
func (s session) compare(v variant) (result, error) {
	r := newResult(v.name)
	measure := s.timeEngines
	if len(s.peers()) == 0 {
		measure = s.timeAlone
	}
	if err := measure(&r, v); err != nil {
		return r, err
	}
	r.summarise()
	return r, nil
}

// timeAlone adds ferry's rounds to r.
func (s session) timeAlone(r *result, v variant) error {
	j, err := s.build(v)
	if err != nil {
		return err
	}
	defer j.close()
	if err := s.warmUp(io.Discard, j); err != nil {
		return err
	}
	for range s.rounds {
		ms, err := s.measure(j, s.period)
		if err != nil {
			return err
		}
		r.rounds["ferry"] = append(r.rounds["ferry"], ms)
	}
	return nil
}

// build gives an error for settings that a layer refuses.
func (s site) build(v variant) (j job, err error) {
	if refused := tensor.Try(func() { j, err = v.build(s, v) }); refused != nil {
		return j, refused
	}
	return j, err
}

// trials has one for each engine, ferry's first. It writes the file that the peers start from.
func (s session) trials(v variant) ([]trial, error) {
	j, err := s.build(v)
	if err != nil {
		return nil, err
	}
	defer j.close()
	start := filepath.Join(s.dir, "start.safetensors")
	of := func(engine string, env ...string) trial {
		return trial{engine: engine, variant: v, start: start, env: env}
	}
	trials := []trial{of("ferry")}
	for _, p := range s.peers() {
		trials = append(trials, of(p.engine, keepFreedMemory...))
	}
	if s.device == tensor.CPU && hasFloor(v, j) {
		trials = append(trials, of("floor"))
	}
	if s.device == tensor.CPU && graphs[v.name] != nil {
		trials = append(trials, of("gorgonia"))
	}
	return trials, serialize.Save(start, untied(j.start))
}

// timeEngines adds to r the rounds of every engine that can do the workload, once their losses have agreed. The
// children last for all the rounds, since a peer may take minutes to compile.
func (s session) timeEngines(r *result, v variant) error {
	trials, err := s.trials(v)
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	var engines []string
	var runners []runner
	for _, t := range trials {
		run, err := s.newRunner(t)
		if err != nil {
			return err
		}
		defer run.stop()
		warm := run[0].latest
		if warm.Absent != "" {
			r.Absent[t.engine] = warm.Absent
			continue
		}
		if warm.DeviceMiB > 0 {
			r.DeviceMiB[t.engine] = warm.DeviceMiB
		}
		engines, runners = append(engines, t.engine), append(runners, run)
		if err := s.checkLoss(v, t.engine, runners[0][0].latest.Loss, warm.Loss); err != nil {
			return err
		}
	}

	for range s.rounds {
		all, err := s.round(runners...)
		if err != nil {
			return err
		}
		for i, engine := range engines {
			r.rounds[engine] = append(r.rounds[engine], stepTime.median(all[i]))
			r.ratios[engine] = append(r.ratios[engine], stepTime.ratio(all[i], all[0]))
		}
	}
	return nil
}

func untied(tensors []*tensor.Tensor) (copies []*tensor.Tensor) {
	for _, t := range tensors {
		copies = append(copies, t.Detach().As(tensor.CPU, tensor.SameDType))
	}
	return copies
}

// checkLoss allows for halves, and for the TF32 that PyTorch convolves in on a GPU.
func (s session) checkLoss(v variant, engine string, ours, theirs float64) error {
	tolerance := 1e-3
	if s.device != tensor.CPU || v.dtype() == tensor.BFloat16 || v.dtype() == tensor.Float16 {
		tolerance = 2e-2
	}
	if engine == "floor" || math.Abs(theirs-ours) <= tolerance*math.Abs(ours) {
		return nil
	}
	return fmt.Errorf("the work differs: after three steps ferry's loss is %g, and %s's is %g", ours, engine, theirs)
}
