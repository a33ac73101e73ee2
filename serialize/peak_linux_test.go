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
		device        string
	}{
		{"200MB", 24, 2048, "cpu"},
		{"200MB-one-layer", 1, 10000, "cpu"},
		{"200MB-small-layers", 1520, 256, "cpu"},
		{"2GB", 60, 4096, "cpu"},
		{"200MB-stand-in", 24, 2048, "cuda"}, // whose memory is the process's too
	} {
		b.Run(c.name, func(b *testing.B) {
			path := testkit.Saved(b, frozenIn(b, newStack(1, c.layers, c.width), tensor.BFloat16))
			env, tried := os.Environ(), orders
			if c.device != "cpu" {
				// A load that comes before the move leaves the file on the host, as well as on the device.
				env, tried = testkit.StandInEnv(b), []string{"freeze cast load", "cast freeze load", "cast load freeze"}
			}
			for _, order := range tried {
				job := fmt.Sprintf("%d %d %q %q %q", c.layers, c.width, c.device, order, path)
				ratio := measurePeak(b, env, job) / fileSize(b, path)
				b.ReportMetric(ratio, strings.ReplaceAll(order, " ", "-"))
				require.Less(b, ratio, 1.5, order)
			}
		})
	}
}

func measurePeak(b *testing.B, env []string, job string) (bytes float64) {
	child := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=FrozenPeak", "-test.benchtime=1x")
	child.Env = append(env, peakVariable+"="+job)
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
	var where, order, path string
	_, err := fmt.Sscanf(job, "%d %d %q %q %q", &layers, &width, &where, &order, &path)
	require.NoError(b, err)
	device, err := tensor.ParseDevice(where)
	require.NoError(b, err)
	model := newStack(2, layers, width)
	prepare(b, model, order, path, device)

	const rows = 16
	model.Forward(tensor.Ones(rows, width).As(device, tensor.BFloat16)).Sum().Item()
	fmt.Print(testkit.Read(b, "/proc/self/status"))
}
