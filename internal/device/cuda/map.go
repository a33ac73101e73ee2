package cuda

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/formula"
)

// A function is an element-wise function that the kernels have.
type function struct {
	number   int64 // its case in kernels/functions.cuh
	integers bool
}

// functionNumber finds the case that computes op.
func functionNumber(op *device.Map) (int64, error) {
	f, dtype := functions.Find(op.Func), op.Compute()
	switch {
	case dtype == device.Int64 && (f == nil || !f.integers):
		return 0, op.Func.NotGenerated(formula.Int64)
	case f == nil && dtype == device.Float64:
		return 0, op.Func.NotGenerated(formula.Float64)
	case f == nil:
		return 0, op.Func.NotGenerated(formula.Float32)
	}
	return f.number, nil
}

func init() { implement((*job).apply) }

func (j *job) apply(op *device.Map) {
	n := op.Out.Len()
	if n == 0 {
		return
	}
	number, err := functionNumber(op)
	j.err = cmp.Or(j.err, err)

	views := [...]*device.View{op.Out, op.In[0], op.In[1], op.In[2], op.In[3]}
	var loop device.Loop
	loop.Plan(&views)
	rows, quads := n/loop.Size[0], ceilDiv(loop.Size[0], quad)
	args := &mapArgs{fn: number, quads: divisorOf(quads), count: int64(rows * quads)}
	var axes [device.MaxRank]mapAxis
	for axis := range loop.Rank {
		axes[axis].size = divisorOf(loop.Size[axis])
		for i, stride := range loop.Stride[axis] {
			axes[axis].steps[i] = int64(stride)
		}
	}
	for i, v := range views {
		if v != nil {
			args.operands[i] = mapOperand{arrayOf(v), v.Value}
		}
	}
	size := gridFor(rows * quads)
	j.launch(kernel{"map", op.Compute()}, size, bytesOf(args), bytesOfList(axes[:loop.Rank]))
}
