package cpu

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A sweep applies one tap to count neighbouring outputs along an axis, from out on.
// It reads the inputs from in on, a stride apart. Each window has size taps.
type sweep struct{ out, count, in, tap, size int }

// sweeps lists the work along axis d (0 or 1) for the outputs in want, by tap.
func sweeps(dst []sweep, op *device.Pool, d int, want span) []sweep {
	in, out := op.X.Shape[2+d], op.Y.Shape[2+d]
	if op.Size[d] == 0 {
		for o := want.first; o < want.end; o++ {
			first, end := o*in/out, ceilDiv((o+1)*in, out)
			for i := first; i < end; i++ {
				dst = append(dst, sweep{o, 1, i, i - first, end - first})
			}
		}
		return dst
	}
	for tap := range op.Size[d] {
		shift := tap - op.Padding[d]
		first := max(want.first, ceilDiv(max(0, -shift), op.Stride[d]))
		if end := min(want.end, ceilDiv(max(0, in-shift), op.Stride[d])); first < end {
			dst = append(dst, sweep{first, end - first, first*op.Stride[d] + shift, tap, op.Size[d]})
		}
	}
	return dst
}

func pool[T kernel.Float](op *device.Pool) {
	k, forward := kernel.For[T](), op.Pass == device.Forward
	x, y := imageOf(open[T](op.X.ChannelsLast(), !forward), op.X), imageOf(open[T](op.Y.ChannelsLast(), forward), op.Y)
	defer x.close()
	defer y.close()
	where := open[T](op.Where.ChannelsLast(), forward)
	defer where.close()

	c, height := x.channels, op.Y.Shape[2]
	across, xStep := sweeps(nil, op, 1, span{0, op.Y.Shape[3]}), op.Stride[1]*c
	widest := 0
	for _, h := range across {
		widest = max(widest, h.size)
	}
	parallel.Range(op.X.Shape[0], grain/max(x.imageStep, 1), func(from, to int) {
		var down []sweep
		for n := from; n < to; n++ {
			source, cleared := x.data[n*x.imageStep:][:x.imageStep], 0
			for row := range height {
				at := n*y.imageStep + row*y.rowStep
				result := y.data[at:][:y.rowStep]
				down = sweeps(down[:0], op, 0, span{row, row + 1})
				switch {
				case !forward:
					reached := (down[len(down)-1].in + 1) * x.rowStep
					clear(source[cleared:reached])
					cleared = reached
				case op.Where == nil:
					clear(result)
				default:
					fill(result, T(math.Inf(-1)))
					clear(where.data[at:][:y.rowStep])
				}
				for _, v := range down {
					for _, h := range across {
						in, out := source[v.in*x.rowStep+h.in*c:], result[h.out*c:]
						tap, share := T(v.tap*widest+h.tap), 1/T(v.size*h.size)
						switch {
						case op.Where == nil && forward:
							k.PoolAdd(out, in, share, c, h.count, c, xStep)
						case op.Where == nil:
							k.PoolAdd(in, out, share, c, h.count, xStep, c)
						case forward:
							k.PoolMax(out, where.data[at+h.out*c:], in, tap, c, h.count, c, c, xStep)
						default:
							k.PoolRoute(in, where.data[at+h.out*c:], out, tap, c, h.count, xStep, c, c)
						}
					}
				}
			}
			if !forward {
				clear(source[cleared:])
			}
		}
	})
}
