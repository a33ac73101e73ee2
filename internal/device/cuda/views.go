package cuda

import (
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// reshaped views the start of a row-major v in another shape.
func reshaped(v *device.View, shape ...int) *device.View {
	return rowMajor(v.Buffer, v.Offset, shape)
}

func rowMajor(buffer *device.Buffer, offset int, shape []int) *device.View {
	strides := device.RowMajor(make([]int, len(shape)), shape)
	return &device.View{Buffer: buffer, Offset: offset, Shape: shape, Strides: strides}
}

// restrided views v's buffer, from the same element on, with another shape and strides.
func restrided(v *device.View, shape, strides []int) *device.View {
	return &device.View{Buffer: v.Buffer, Offset: v.Offset, Shape: shape, Strides: strides}
}

// narrowed views at most n positions of an axis of v, from first on.
func narrowed(v *device.View, axis, first, n int) *device.View {
	shape := slices.Clone(v.Shape)
	shape[axis] = min(n, shape[axis]-first)
	return &device.View{Buffer: v.Buffer, Offset: v.Offset + first*v.Strides[axis], Shape: shape, Strides: v.Strides}
}

// broadcast views v in a shape of its rank.
func broadcast(v *device.View, shape ...int) *device.View {
	strides := slices.Clone(v.Strides)
	for axis, size := range v.Shape {
		if size == 1 {
			strides[axis] = 0
		}
	}
	return restrided(v, shape, strides)
}

// scratchElements bounds the temporaries of a convolution or an attention, as far as its smallest piece allows.
var scratchElements = 64 << 20

func arrayOf(v *device.View) array {
	if v == nil || v.Buffer == nil {
		return array{}
	}
	return array{v.Memory.(*block).address + uint64(v.Offset*v.DType.Size()), int64(v.DType)}
}

func addressOf(v *device.View) uint64 { return arrayOf(v).address }

func imageOf(v *device.View) (m image) {
	if v != nil {
		m.data = arrayOf(v)
		for i := range m.size {
			m.size[i], m.steps[i] = int64(v.Shape[i]), int64(v.Strides[i])
		}
		m.channels, m.height, m.width = divisorOf(v.Shape[1]), divisorOf(v.Shape[2]), divisorOf(v.Shape[3])
	}
	return m
}

func volumeOf(v *device.View) volume {
	out := volume{data: arrayOf(v), channels: divisorOf(v.Shape[1]), sides: triple([3]int(v.Shape[2:]))}
	for i, stride := range v.Strides {
		out.steps[i] = int64(stride)
	}
	return out
}

// divisorOf is exact for dividends below 2⁶³, as in Granlund and Montgomery, "Division by invariant integers using
// multiplication" (1994). It takes zero for one, since nothing is then divided.
func divisorOf(n int) divisor {
	d := uint64(max(n, 1))
	shift := uint64(bits.Len64(d - 1))
	quotient, _ := bits.Div64(1<<shift-d, 0, d)
	return divisor{value: int64(d), multiplier: quotient + 1, shift: shift}
}

func triple(p [3]int) [3]int64 { return [3]int64{int64(p[0]), int64(p[1]), int64(p[2])} }

func pair(p [2]int) [2]int64 { return [2]int64{int64(p[0]), int64(p[1])} }

func boolToInt(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// powerOfTwo is the least that is not below n.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }
