package cuda

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Feature is something that makes the back end faster, and that it can do without.
type Feature uint8

// The features. TF32 is the only one that is off unless it is asked for.
const (
	TensorProducts Feature = iota
	FlashAttention
	FusedBias
	Chains
	Graphs
	CuBLAS
	TF32
)

// featureNames are the words of FERRY_GPU_AVOID. The other features have variables of their own.
var featureNames = []string{
	TensorProducts: "tensor-products", FlashAttention: "flash-attention", FusedBias: "fused-bias",
	Chains: "chains", Graphs: "graphs",
}

// Setting is what avoids f.
func (f Feature) Setting() string {
	switch f {
	case CuBLAS:
		return "FERRY_CUBLAS=off"
	case TF32:
		return "FERRY_TF32=0"
	default:
		return "FERRY_GPU_AVOID=" + featureNames[f]
	}
}

// features has a bit for each.
type features uint8

const inexactFeatures features = 1<<TensorProducts | 1<<FlashAttention | 1<<FusedBias | 1<<CuBLAS | 1<<TF32

func (set features) has(f Feature) bool { return set&(1<<f) != 0 }

func avoidedFeatures() (avoided features, err error) {
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }
	for _, word := range strings.FieldsFunc(os.Getenv("FERRY_GPU_AVOID"), isSeparator) {
		f := slices.Index(featureNames, strings.ToLower(word))
		if f < 0 {
			return 0, fmt.Errorf("FERRY_GPU_AVOID has %q, which is not one of %s", word, strings.Join(featureNames, ", "))
		}
		avoided |= 1 << f
	}
	wantsTF32, err := strconv.ParseBool(cmp.Or(os.Getenv("FERRY_TF32"), "0"))
	if err != nil {
		return 0, fmt.Errorf("FERRY_TF32 is %q, and must be 1 or 0", os.Getenv("FERRY_TF32"))
	}
	if !wantsTF32 {
		avoided |= 1 << TF32
	}
	return avoided, nil
}

// Uses reports whether b has a feature and does not avoid it.
func (b *Backend) Uses(f Feature) bool {
	switch {
	case b.avoided.has(f):
		return false
	case f == CuBLAS:
		return b.blas.handle != 0
	case f == FusedBias:
		return b.Uses(CuBLAS) && b.blas.light.handle != 0
	case f == TensorProducts || f == FlashAttention || f == TF32:
		return b.capability >= 80
	}
	return true
}
