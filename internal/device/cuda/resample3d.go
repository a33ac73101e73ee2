package cuda

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).resampleVolume) }

func (j *job) resampleVolume(spec *op.ResampleVolumeKernel) {
	shape := spec.X.Shape
	args := &resampleVolumeArgs{
		x:         arrayOf(j.contiguous(spec.X)),
		places:    arrayOf(j.contiguous(spec.Places)),
		y:         arrayOf(j.contiguous(spec.Y)),
		grad:      arrayOf(spec.Grad),
		sides:     [3]int64{int64(shape[1]), int64(shape[2]), int64(shape[3])},
		channels:  int64(shape[4]),
		perVolume: int64(device.Count(spec.Y.Shape[1:4])),
	}
	name, count := "resampleVolume", spec.Y.Len()
	switch spec.Pass {
	case device.InputGradient:
		j.fill(spec.Grad, 0)
		name, count = "resampleVolumeGradient", shape[0]*shape[1]*shape[4]
	case device.WeightGradient:
		name, count = "resampleVolumePlacesGradient", spec.Places.Len()/3
	}
	args.count = int64(count)
	launch(j, name, spec.X.DType, gridFor(count), args)
}
