package cuda

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).scan) }

func (j *job) scan(spec *op.ScanKernel) {
	if spec.Out.Len() == 0 {
		return
	}
	shape := spec.In.Shape
	columns := spec.In.Len() / shape[spec.Axis]
	out := j.contiguousLike(spec.Out)
	launch(j, "scan", out.DType, gridFor(columns), &scanArgs{
		out:     arrayOf(out),
		in:      arrayOf(j.contiguous(spec.In)),
		factors: arrayOf(j.contiguous(spec.Factors)),
		columns: int64(columns),
		n:       int64(shape[spec.Axis]),
		inner:   int64(device.Count(shape[spec.Axis+1:])),
		product: boolToInt(spec.Product),
		reverse: boolToInt(spec.Reverse),
	})
	j.copy(spec.Out, out)
}
