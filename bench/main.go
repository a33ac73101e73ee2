// Bench times ferry's workloads, alone or beside its peers. docs/performance.md describes them.
//
//	go run ./bench [-torch PYTHON [-compile] [-graph]] [-jax PYTHON] [-json | -benchstat] [-chart PNG] [-device D]
//		[WORKLOAD[/KEY=VALUE...] ... | sizes]
//	go run ./bench [-torch PYTHON] -costs [WORD ...]
//	go run ./bench -device cuda -kernels WORKLOAD ...
//	go run ./bench -memory trainer|loop|scope|shapes
//	go run ./bench -checkpoints
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"time"

	"github.com/ferry/ferry/tensor"
)

func main() {
	if err := bench(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A session is what the flags say about every measurement.
type session struct {
	site
	python, jaxPython         string
	compile, graph, stepsOnly bool
	rounds                    int
	period                    time.Duration
}

func bench(args []string, out io.Writer) (err error) {
	var s session
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print one line of JSON for each workload")
	asBenchstat := flags.Bool("benchstat", false, "print each round as a line for benchstat")
	chart := flags.String("chart", "", "draw the speed-ups in this PNG `file`")
	deviceName := flags.String("device", "cpu", "cpu, cuda or cuda:N; a GPU's name may end in +exact")
	flags.StringVar(&s.python, "torch", "", "also time PyTorch, with this `python`, and Gorgonia, alternating")
	flags.BoolVar(&s.compile, "compile", false, "with -torch, also time torch.compile")
	flags.BoolVar(&s.graph, "graph", false, "with -torch on a GPU, also time PyTorch's step as one CUDA graph")
	flags.StringVar(&s.jaxPython, "jax", "", "also time JAX, with this `python`")
	flags.IntVar(&s.rounds, "rounds", 0, "how often to time each (default: 3 with a peer or -costs, else 1)")
	flags.DurationVar(&s.period, "time", 2*time.Second, "how long each is timed for")
	costs := flags.Bool("costs", false,
		"report memory, start-up, and the effects of size, dtype, threads and processes")
	memory := flags.String("memory", "",
		"report resident memory over 10,000 steps in this `style`: trainer, loop, scope or shapes")
	saving := flags.Bool("checkpoints", false, "report how saves hold training up, and how they grow, up to 3 GB")
	kernels := flags.Bool("kernels", false, "report the time of each kernel on a GPU")
	profile := flags.String("cpuprofile", "", "write a CPU profile of ferry alone to this `file`")
	engine := flags.String("engine", "",
		"measure one workload in this process, as bench has its children do: ferry, gorgonia or floor")
	flags.BoolVar(&s.stepsOnly, "steps-only", false, "with -engine, compute no loss, which takes memory of its own")
	if err := flags.Parse(args); err != nil {
		return err
	}
	s.device, err = tensor.ParseDevice(*deviceName)
	if err != nil {
		return err
	}
	about, err := s.device.Describe()
	if err != nil {
		return err
	}
	chosen, err := choose(flags.Args(), s.device)
	if err != nil && !*costs {
		return err
	}
	if *chart != "" && s.python == "" {
		return errors.New("-chart needs -torch")
	}
	if s.compile && s.python == "" {
		return errors.New("-compile needs -torch")
	}
	if s.graph && s.python == "" {
		return errors.New("-graph needs -torch")
	}
	if s.rounds < 1 {
		s.rounds = 1
		if len(s.peers()) > 0 || *costs {
			s.rounds = 3
		}
	}
	s.dir, err = os.MkdirTemp("", "ferry-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	if err := s.unpackPeers(); err != nil {
		return err
	}
	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	switch {
	case *engine != "":
		return s.serve(os.Stdin, out, *engine, chosen[0])
	case *saving:
		return reportCheckpoints(out, s.dir)
	case *memory != "":
		return reportMemory(out, *memory)
	case *kernels:
		for _, v := range chosen {
			err = errors.Join(err, s.reportKernels(out, v))
		}
		return err
	case *costs:
		return s.reportCosts(out, flags.Args())
	}

	nameWidth := 21
	for _, v := range chosen {
		nameWidth = max(nameWidth, len(v.name))
	}
	write := func(r result, out io.Writer) error { return r.writeRow(out, nameWidth) }
	if *asJSON {
		write = result.writeJSON
	} else if *asBenchstat {
		write = result.writeBenchstat
	} else {
		fmt.Fprintf(out, "%s (%s), median milliseconds\n", s.device, about)
	}
	var results []result
	for _, w := range chosen {
		r, err := s.compare(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if err := write(r, out); err != nil {
			return err
		}
		results = append(results, r)
	}
	if *chart != "" {
		return drawChart(*chart, results)
	}
	return nil
}
