package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
)

// A result is one line of -json.
type result struct {
	Workload   string  `json:"workload"`
	MS         float64 `json:"ms"`
	TorchMS    float64 `json:"torch_ms,omitempty"`
	CompileMS  float64 `json:"compile_ms,omitempty"`
	GraphMS    float64 `json:"graph_ms,omitempty"`
	JAXMS      float64 `json:"jax_ms,omitempty"`
	GorgoniaMS float64 `json:"gorgonia_ms,omitempty"`
	// SpeedUps has eager PyTorch's time over ferry's for each round, in rising order.
	SpeedUps []float64 `json:"speed_ups,omitempty"`
	// Fastest is the peer with the least median speed-up, and OverFastest is SpeedUps for that one.
	Fastest     string    `json:"fastest_peer,omitempty"`
	OverFastest []float64 `json:"speed_ups_over_fastest,omitempty"`
	// Share is the time of the workload's floor over ferry's.
	Share float64 `json:"share_of_peak,omitempty"`
	// DeviceMiB is the most memory of a GPU that each engine's pool has held.
	DeviceMiB map[string]float64 `json:"device_mib,omitempty"`
	// Absent has the reason of each peer that was asked for and cannot do the workload.
	Absent map[string]string `json:"absent,omitempty"`

	// rounds has each engine's time in each round, and ratios that time over ferry's.
	rounds, ratios map[string][]float64
}

func newResult(workload string) result {
	return result{
		Workload:  workload,
		DeviceMiB: map[string]float64{},
		Absent:    map[string]string{},
		rounds:    map[string][]float64{},
		ratios:    map[string][]float64{},
	}
}

var peerEngines = []string{"pytorch", "compile", "graph", "jax"}

// summarise fills in the exported fields from the rounds.
func (r *result) summarise() {
	r.MS = median(r.rounds["ferry"])
	r.TorchMS = median(r.rounds["pytorch"])
	r.CompileMS = median(r.rounds["compile"])
	r.GraphMS = median(r.rounds["graph"])
	r.JAXMS = median(r.rounds["jax"])
	r.GorgoniaMS = median(r.rounds["gorgonia"])
	r.Share = median(r.ratios["floor"])
	r.SpeedUps = slices.Sorted(slices.Values(r.ratios["pytorch"]))
	for _, engine := range peerEngines {
		ratios := r.ratios[engine]
		if ratios != nil && (r.Fastest == "" || median(ratios) < median(r.OverFastest)) {
			r.Fastest, r.OverFastest = engine, slices.Sorted(slices.Values(ratios))
		}
	}
}

// hasOtherPeers reports whether any but eager PyTorch was asked for.
func (r result) hasOtherPeers() bool {
	return max(r.CompileMS, r.GraphMS, r.JAXMS) > 0 || len(r.Absent) > 0
}

func (r result) writeJSON(out io.Writer) error {
	r.MS = math.Round(r.MS*1e4) / 1e4
	return json.NewEncoder(out).Encode(r)
}

func spread(speedUps []float64) string {
	return fmt.Sprintf("%5.2f× (%.2f to %.2f)", median(speedUps), slices.Min(speedUps), slices.Max(speedUps))
}

func (r result) writeRow(out io.Writer, nameWidth int) error {
	line := fmt.Sprintf("%-*s %9.3f", nameWidth, r.Workload, r.MS)
	if len(r.SpeedUps) > 0 {
		line += fmt.Sprintf("   PyTorch %9.3f   %s", r.TorchMS, spread(r.SpeedUps))
	}
	for _, engine := range peerEngines[1:] {
		if r.Absent[engine] != "" {
			line += fmt.Sprintf("   %s %9s", peerTitles[engine], "absent")
		} else if r.rounds[engine] != nil {
			line += fmt.Sprintf("   %s %9.3f", peerTitles[engine], median(r.rounds[engine]))
		}
	}
	if r.hasOtherPeers() && r.Fastest != "" {
		line += fmt.Sprintf("   fastest %-13s %s", peerTitles[r.Fastest], spread(r.OverFastest))
	}
	if r.DeviceMiB["pytorch"] > 0 {
		line += fmt.Sprintf("   %.0f MiB, PyTorch %.0f", r.DeviceMiB["ferry"], r.DeviceMiB["pytorch"])
	}
	if r.Share > 0 {
		line += fmt.Sprintf("   %3.0f%% of peak", 100*r.Share)
	}
	if r.GorgoniaMS > 0 {
		line += fmt.Sprintf("   Gorgonia %8.3f", r.GorgoniaMS)
	}
	_, err := fmt.Fprint(out, line, "\n", r.absences())
	return err
}

// absences has a line for each, which benchstat passes over.
func (r result) absences() (lines string) {
	for _, engine := range peerEngines {
		if reason := r.Absent[engine]; reason != "" {
			lines += fmt.Sprintf("  %s is absent from %s: %s\n", peerTitles[engine], r.Workload, reason)
		}
	}
	return lines
}

// writeBenchstat follows https://go.dev/design/14313-benchmark-format. Each round has a line for each engine's time,
// and one with the ratios.
func (r result) writeBenchstat(out io.Writer) error {
	var text strings.Builder
	begin := func(benchmark, engine string) {
		fmt.Fprintf(&text, "Benchmark%s/name=%s/engine=%s-%d 1", benchmark, r.Workload, engine, runtime.GOMAXPROCS(0))
	}
	for _, engine := range []string{"pytorch", "ferry", "compile", "graph", "jax", "gorgonia"} {
		for _, ms := range r.rounds[engine] {
			begin("Workload", engine)
			fmt.Fprintf(&text, " %.0f ns/op\n", ms*1e6)
		}
	}
	units := [][2]string{{"pytorch", "x-pytorch"}, {r.Fastest, "x-fastest"}, {"floor", "share-of-peak"}}
	for round := range r.OverFastest {
		begin("Ratios", "ferry")
		for _, unit := range units {
			if ratios := r.ratios[unit[0]]; ratios != nil {
				fmt.Fprintf(&text, " %.4g %s", ratios[round], unit[1])
			}
		}
		text.WriteString("\n")
	}
	_, err := fmt.Fprint(out, text.String(), r.absences())
	return err
}
