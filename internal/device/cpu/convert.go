package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
)

// load fills dst with the elements of v at offset, offset+step, and so on.
func load[T number](dst []T, v *device.View, offset, step int) {
	if step == 0 && len(dst) > 1 {
		load(dst[:1], v, offset, 1)
		fill(dst, dst[0])
		return
	}
	switch v.DType {
	case device.Float32:
		convert(dst, 1, elements[float32](v)[offset:], step, len(dst))
	case device.Float64:
		convert(dst, 1, elements[float64](v)[offset:], step, len(dst))
	case device.Int64:
		convert(dst, 1, elements[int64](v)[offset:], step, len(dst))
	case device.Uint8, device.Bool:
		if dtypeOf[T]() == device.Float32 && step == 1 {
			kernel.Best.WidenBytes(recast[float32](dst), elements[uint8](v)[offset:][:len(dst)])
			return
		}
		convert(dst, 1, elements[uint8](v)[offset:], step, len(dst))
	default:
		widen := widener(v.DType)
		src := elements[uint16](v)[offset:]
		if dtypeOf[T]() == device.Float32 && step == 1 {
			widen(recast[float32](dst), src[:len(dst)])
			return
		}
		narrow, wide := borrow[uint16](len(dst)), borrow[float32](len(dst))
		convert(narrow, 1, src, step, len(dst))
		widen(wide, narrow)
		convert(dst, 1, wide, 1, len(dst))
		giveBack(narrow)
		giveBack(wide)
	}
}

func widener(half device.DType) func([]float32, []uint16) {
	if half == device.BFloat16 {
		return kernel.Best.WidenBFloat16
	}
	return kernel.Best.WidenFloat16
}

func narrower(half device.DType) func([]uint16, []float32) {
	if half == device.BFloat16 {
		return kernel.Best.NarrowBFloat16
	}
	return kernel.Best.NarrowFloat16
}

// store is the inverse of load.
func store[T number](v *device.View, offset, step int, src []T) {
	switch v.DType {
	case device.Float32:
		convert(elements[float32](v)[offset:], step, src, 1, len(src))
	case device.Float64:
		convert(elements[float64](v)[offset:], step, src, 1, len(src))
	case device.Int64:
		dst := elements[int64](v)[offset:]
		if dtypeOf[T]() == device.Int64 {
			convert(dst, step, src, 1, len(src))
			return
		}
		for i, x := range src {
			dst[i*step] = truncated(x)
		}
	case device.Uint8:
		dst := elements[uint8](v)[offset:]
		for i, x := range src {
			dst[i*step] = uint8(truncated(x))
		}
	case device.Bool:
		dst := elements[uint8](v)[offset:]
		for i, x := range src {
			dst[i*step] = boolTo[uint8](x != 0)
		}
	default:
		round := narrower(v.DType)
		dst := elements[uint16](v)[offset:]
		if dtypeOf[T]() == device.Float32 && step == 1 {
			round(dst[:len(src)], recast[float32](src))
			return
		}
		narrow, wide := borrow[uint16](len(src)), borrow[float32](len(src))
		convert(wide, 1, src, 1, len(src))
		round(narrow, wide)
		convert(dst, step, narrow, 1, len(src))
		giveBack(narrow)
		giveBack(wide)
	}
}

// truncated gives the least int64 for NaN and for a float out of range, where processors would differ.
func truncated[T number](x T) int64 {
	if dtypeOf[T]() == device.Int64 || math.Abs(float64(x)) < 1<<63 {
		return int64(x)
	}
	return math.MinInt64
}

func convert[D, S element](dst []D, dstStep int, src []S, srcStep, n int) {
	if dstStep != 1 || srcStep != 1 {
		for i := range n {
			dst[i*dstStep] = D(src[i*srcStep])
		}
		return
	}
	if _, same := any(D(0)).(S); same {
		copy(dst[:n], recast[D](src[:n]))
		return
	}
	dst = dst[:n]
	for i, x := range src[:n] {
		dst[i] = D(x)
	}
}

func boolTo[T element](b bool) T {
	var x uint8
	if b {
		x = 1
	}
	return T(x)
}
