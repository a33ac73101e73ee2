package main

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/gpucheck"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// TestMain lets the test binary be the child that devices --check starts.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "devices" {
		main()
	}
	m.Run()
}

func TestCheckSaysWhatAvoidsAFailureOnStandIn(t *testing.T) {
	for broken, want := range map[string]string{
		"nothing": `reductions +ok .*\ntraining +ok `,
		"graph":   `(?s)FAILED .* on the CPU\n +it passes with FERRY_GPU_AVOID=graphs,chains,`,
		"locate":  `reductions +FAILED their places in float32: .*\n +no setting avoids this.*\ntraining +ok `,
	} {
		t.Run(broken, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, _ tensor.Device) {
				// The other families take longer, and have their tests beside the kernels.
				gpucheck.Families = slices.DeleteFunc(gpucheck.Families, func(f gpucheck.Family) bool {
					return f.Name != "reductions" && f.Name != "training"
				})
				status := 1
				if broken == "nothing" {
					status = 0
				}
				assert.Regexp(t, want, expect(t, status, "devices", "--check"))
			}, "STANDIN_BROKEN="+broken, "FERRY_GPU_AVOID=chains")
		})
	}
}

func TestCheckNeedsAGPU(t *testing.T) {
	if tensor.Best() == tensor.CPU {
		assert.Contains(t, expect(t, 1, "devices", "--check"), "there is no GPU to check")
	}
}
