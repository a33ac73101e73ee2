package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// TestMain lets the test binary be the child that bench starts.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-engine" {
		main()
		return
	}
	m.Run()
}

// smallModels have a twin in each peer. Those with batch norm need a few values in each channel.
var smallModels = []string{
	"mlp/width=8/batch=4",
	"cnn/width=4/batch=2/side=10/conv=strided",
	"cnn/width=4/batch=2/side=10/conv=depthwise",
	"gpt/width=8/batch=1",
	"resnet/width=8/batch=8/side=40", // with a width of 4, PyTorch 2.10 corrupts its heap on AVX2
	"mobile/width=4/batch=4/side=32",
	"lstm/width=16/batch=3/context=5/vocabulary=7",
	"llama/width=16/batch=3/context=12/vocabulary=7/blocks=2",
	"formula/width=9/batch=5",
	"pinn/width=8/batch=20",
	"unet3d/width=2/side=8",
	"decode/width=24/batch=2/context=3/vocabulary=20/blocks=2/heads=2/dtype=float32",
	"texture/side=64",
}

func buildOn(t *testing.T, device tensor.Device, name string) (variant, job) {
	t.Helper()
	v, err := parse(name)
	require.NoError(t, err)
	j, err := site{device: device, dir: t.TempDir()}.build(v)
	require.NoError(t, err, name)
	t.Cleanup(j.close)
	return v, j
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, bench(args, &out))
	return out.String()
}

func TestEveryWorkloadRuns(t *testing.T) {
	for _, name := range append(strings.Fields("tiny/dtype=float64 metamer/batch=2 adam gemm load"), smallModels...) {
		v, j := buildOn(t, tensor.CPU, name)
		before := j.loss()
		require.NoError(t, site{device: tensor.CPU}.warmUp(io.Discard, j), name)
		if v.trains {
			assert.NotEqual(t, before, j.loss(), name)
		}
	}
}

func TestDecodeGoesBackToItsPrompt(t *testing.T) {
	_, j := buildOn(t, tensor.CPU, "decode/width=8/context=3/vocabulary=20/blocks=1/heads=2")
	first := j.loss()
	assert.NotEqual(t, first, j.loss())
	for range replyLength - 2 {
		require.NoError(t, j.run())
	}
	assert.Equal(t, first, j.loss())
}

func TestSizesCoverEachModel(t *testing.T) {
	chosen, err := choose([]string{"sizes"}, tensor.CPU)
	require.NoError(t, err)
	counts := map[string]int{}
	for _, v := range chosen {
		counts[v.base]++
	}
	for _, model := range strings.Fields("resnet mobile lstm llama formula pinn unet3d decode texture") {
		assert.Equal(t, 2, counts[model], model)
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"mpl":             `"mpl" is not one of tiny, mlp`,
		"mlp/side=3":      `"side" is not one of the settings [width=512 `,
		"mlp/width=0":     "a setting is a positive number",
		"mlp/width=1":     "NewLinear",
		"llama/width=100": "a width of 100 does not divide into 4 heads of an even size",
		"unet3d/side=30":  "a multiple of 4",
		"texture/side=70": "a multiple of 16",
		"-compile tiny":   "-compile needs -torch",
		"-memory none":    "trainer, loop, scope or shapes",
		"-costs peak":     "need -torch",
	} {
		assert.ErrorContains(t, bench(strings.Fields(args), io.Discard), want, args)
	}
}

func TestJSON(t *testing.T) {
	out := output(t, "-json", "-time", "0", "tiny")
	assert.Regexp(t, `^\{"workload":"tiny","ms":[\d.]+\}\n$`, out)
	var r result
	require.NoError(t, json.Unmarshal([]byte(out), &r))
	assert.Positive(t, r.MS)
}

func TestCostsCoverEachTrainingWorkload(t *testing.T) {
	batches := map[string]int{}
	memories := 0
	for _, c := range (session{python: "python"}).costs() {
		if strings.Contains(c.title, "ten times the batch") {
			batches[c.under.variant.name] = c.over.variant.number("batch")
		}
		if strings.Contains(c.title, "peak memory") {
			memories++
			assert.Empty(t, c.under.env, "the allocator's settings are for timing alone")
		}
	}
	assert.Equal(t, map[string]int{
		"tiny": 320, "mlp": 1280, "cnn": 640, "gpt": 160, "metamer": 10, "resnet": 160, "mobile": 160, "lstm": 320,
		"llama": 40, "formula": 5120, "pinn": 10240, "unet3d": 10, "texture": 10,
	}, batches)
	assert.Equal(t, len(batches), memories)
	assert.Regexp(t, `^tiny: ten times the batch .* ms\ntiny: ten times the batch .* MiB\n$`,
		output(t, "-costs", "-time", "0", "-rounds", "1", "tiny: ten"))
}

func TestBenchmarksRunOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		output(t, "-device", gpu.String(), "-time", "0", "tiny", "formula/width=4/batch=2")
		assert.Positive(t, testkit.Counter(t, "launches"))
		assert.Regexp(t, `^tiny +\d+ launches +[1-9][\d.]+ µs\n(.*\n)*  adam_float32 +1 launches`, output(t, "-device", "cuda+exact", "-kernels", "tiny"))
	})
}

func TestASteadyStepIsOneGraphOnStandIn(t *testing.T) {
	for _, name := range []string{"mlp/width=32/batch=32", "gpt/width=32/batch=1"} {
		t.Run(name, func(t *testing.T) {
			testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
				_, j := buildOn(t, gpu, name)
				for range 8 {
					for _, counter := range []string{"graphLaunches", "calls"} {
						testkit.Counter(t, counter, 0)
					}
					require.NoError(t, errors.Join(j.run(), gpu.Wait()))
				}
				assert.Equal(t, int64(1), testkit.Counter(t, "graphLaunches"))
				assert.LessOrEqual(t, testkit.Counter(t, "calls"), int64(1+5))
			}, testkit.WithCuBLAS)
		})
	}
}
