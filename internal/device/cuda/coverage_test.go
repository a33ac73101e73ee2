package cuda

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu"
)

// The conformance table shows that the kernels are right. This shows that none is left out.
func TestEveryKernelHasBothBackEnds(t *testing.T) {
	isOptional := func(t reflect.Type) bool { return t == reflect.TypeFor[*device.Chain]() }
	assert.NotEmpty(t, cpu.Kernels())
	assert.ElementsMatch(t, cpu.Kernels(), slices.DeleteFunc(slices.Collect(maps.Keys(implementations)), isOptional))
}
