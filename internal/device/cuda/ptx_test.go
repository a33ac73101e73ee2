package cuda_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/gpucheck"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

var floatType = regexp.MustCompile(`\.(b?f16|tf32|f32|f64)`)

// isExact reports whether an instruction on floats gives the same bits as on any other processor, whatever the driver's
// compiler does. Whatever is not known to is refused.
func isExact(instruction string) bool {
	words := strings.Split(instruction, ".")
	if slices.ContainsFunc(words, func(w string) bool { return w == "approx" || w == "ftz" || w == "full" || w == "sat" }) {
		return false
	}
	switch words[0] {
	case "ld", "st", "mov", "selp", "setp", "abs", "neg", "min", "max":
		return true
	case "cvt":
		return !slices.ContainsFunc(words, func(w string) bool { return w == "rz" || w == "rm" || w == "rp" || w == "rna" })
	case "add", "sub", "mul", "fma", "div", "rcp", "sqrt":
		// Without a rounding mode a product and a sum may be fused.
		return words[1] == "rn"
	}
	return false
}

func inexactInstructions(t *testing.T, module string) (found []string, all int) {
	text, err := cuda.PTX.ReadFile("ptx/" + module + ".ptx")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(strings.TrimLeft(line, "\t {"))
		if len(words) > 0 && words[0][0] == '@' {
			words = words[1:]
		}
		if len(words) == 0 || strings.ContainsAny(words[0][:1], ".(/") || !floatType.MatchString(words[0]) {
			continue
		}
		all++
		if !isExact(words[0]) && !slices.Contains(found, words[0]) {
			found = append(found, words[0])
		}
	}
	return found, all
}

func isForTensorCores(module string) bool { return strings.HasPrefix(module, "tensor_") }

func TestOnlyTheKernelsForTensorCoresHaveInexactInstructions(t *testing.T) {
	entries, err := cuda.PTX.ReadDir("ptx")
	require.NoError(t, err)
	examined := 0
	for _, entry := range entries {
		module := strings.TrimSuffix(entry.Name(), ".ptx")
		found, all := inexactInstructions(t, module)
		examined += all
		if !isForTensorCores(module) {
			assert.Empty(t, found, module)
		}
	}
	assert.Greater(t, examined, 10_000)
	found, _ := inexactInstructions(t, "tensor_attention_float16")
	assert.Subset(t, found, []string{"ex2.approx.ftz.f32", "mul.f32", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"})
}

func checkFamilies(t *testing.T, gpu tensor.Device) {
	for _, family := range gpucheck.Families {
		t.Run(family.Name, func(t *testing.T) { assert.NoError(t, family.Check(gpu)) })
	}
}

func TestFamiliesOnGPU(t *testing.T) { testkit.OnGPU(t, checkFamilies) }

func TestFamiliesReachEveryKernelOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		checkFamilies(t, gpu)
		// A kernel's forms for other dtypes have the same source. TF32 has a test of its own.
		runs := map[string]int64{}
		for entry, module := range cuda.Modules {
			name, dtype, _ := strings.Cut(entry, "_")
			if isForTensorCores(module) && dtype != "float32" {
				name = entry
			}
			runs[name] += testkit.Counter(t, entry)
		}
		for name, count := range runs {
			assert.Equal(t, name != "tensorProduct64" && name != "tensorProduct128", count > 0, name)
		}
		assert.Positive(t, testkit.Counter(t, "graphLaunches"))
	})
}

func TestFamiliesOnStandInWithCuBLASAndTF32(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		for _, family := range gpucheck.Families {
			if slices.Contains(family.Features, cuda.TF32) {
				assert.NoError(t, family.Check(gpu), family.Name)
			}
		}
		for _, counter := range []string{"products", "productsWithBias", "tensorProduct64_float32", "tensorProduct128_float32"} {
			assert.Positive(t, testkit.Counter(t, counter), counter)
		}
	}, testkit.WithCuBLAS, "FERRY_TF32=1")
}

func TestExactModeUsesNeitherTensorCoresNorCuBLASOnStandIn(t *testing.T) {
	testkit.OnStandIn(t, func(t *testing.T, gpu tensor.Device) {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			x := tensor.Param(tensor.Ones(2, 16, 64, 64).As(gpu.Exact(), dtype))
			y := tensor.Conv2d(x, x.Slice(2, 0, 2).Slice(3, 0, 2), nil, tensor.ConvOptions{}).Sum()
			z := tensor.Attention(x.Select(0, 0), x.Select(0, 1), x.Select(0, 0).MatMul(x.Select(0, 1)), tensor.AttentionOptions{})
			y.Add(z.Sum()).Backward()
		}
		require.NoError(t, gpu.Wait())
		assert.Positive(t, testkit.Counter(t, "product_float32"))
		assert.Zero(t, testkit.Counter(t, "products")+testkit.Counter(t, "productsWithBias"))
		for entry, module := range cuda.Modules {
			assert.False(t, isForTensorCores(module) && testkit.Counter(t, entry) > 0, entry)
		}
	}, testkit.WithCuBLAS, "FERRY_TF32=1")
}
