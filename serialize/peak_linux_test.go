package serialize_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// peakVariable has a job for the process of its own in which a peak is measured.
const peakVariable = "FERRY_PEAK"

// BenchmarkFrozenPeak builds a model, freezes it, casts it, loads a bfloat16 file and makes a forward pass. It reports
// the most memory that the process had, as a multiple of the file, and fails from 1.5 on.
//
//	go test ./serialize -run '^$' -bench FrozenPeak -benchtime 1x
func BenchmarkFrozenPeak(b *testing.B) {
	if job := os.Getenv(peakVariable); job != "" {
		printPeak(b, job)
		return
	}
	for _, c := range []struct {
		name          string
		layers, width int
	}{
		{"200MB", 24, 2048},
		{"200MB-one-layer", 1, 10000},
		{"200MB-small-layers", 1520, 256},
		{"2GB", 60, 4096},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := testkit.Saved(b, frozenIn(b, newStack(1, c.layers, c.width), tensor.BFloat16))
			for _, order := range orders {
				job := fmt.Sprintf("%d %d %q %q", c.layers, c.width, order, path)
				ratio := measurePeak(b, job) / fileSize(b, path)
				b.ReportMetric(ratio, strings.ReplaceAll(order, " ", "-"))
				require.Less(b, ratio, 1.5, order)
			}
		})
	}
}

func measurePeak(b *testing.B, job string) (bytes float64) {
	child := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=FrozenPeak", "-test.benchtime=1x")
	child.Env = append(os.Environ(), peakVariable+"="+job)
	out, err := child.CombinedOutput()
	require.NoError(b, err, "%s", out)
	_, status, _ := strings.Cut(string(out), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(status, &kibibytes)
	require.NoError(b, err, "%s", out)
	return kibibytes * 1024
}

func printPeak(b *testing.B, job string) {
	var layers, width int
	var order, path string
	_, err := fmt.Sscanf(job, "%d %d %q %q", &layers, &width, &order, &path)
	require.NoError(b, err)
	model := newStack(2, layers, width)
	prepare(b, model, order, path, tensor.CPU)

	const rows = 16
	model.Forward(tensor.Ones(rows, width).As(tensor.CPU, tensor.BFloat16)).Sum().Item()
	fmt.Print(testkit.Read(b, "/proc/self/status"))
}
