package cuda

// Each step of a recurrent layer is a product and a launch for its cells. The operation has made Gates, Memory, States
// and the gradients of those row-major, and all but States wide.

import (
	"cmp"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).recurrent) }

// A recurrence is what both passes of a layer have.
type recurrence struct {
	*job
	*op.RecurrentKernel
	args                 recurrentArgs
	dtype                device.DType
	batch, steps, hidden int
	// weight is [gates·hidden, hidden].
	weight matrices
}

func (j *job) recurrent(spec *op.RecurrentKernel) {
	shape := spec.Memory.Shape
	r := &recurrence{
		job: j, RecurrentKernel: spec, dtype: spec.Gates.DType,
		batch: shape[0], steps: shape[1], hidden: shape[2],
	}
	r.weight = lastTwo(j.converted(spec.Weight, r.dtype))
	r.args = recurrentArgs{
		lengths: arrayOf(j.contiguous(spec.Lengths)), outputs: arrayOf(spec.States),
		start: [2]array{arrayOf(j.contiguous(spec.Start[0])), arrayOf(j.contiguous(spec.Start[1]))},
		gates: addressOf(spec.Gates), memory: addressOf(spec.Memory), hidden: divisorOf(r.hidden),
		count: int64(r.batch * r.hidden), gateCount: int64(spec.Gates.Shape[2] / r.hidden),
		steps: int64(r.steps), direction: 1,
	}
	if spec.Reverse {
		r.args.direction = -1
	}
	if spec.Pass == device.Forward {
		r.forward()
	} else {
		r.backward()
	}
}

// timeOf is the position in the sequences of a step, which counts in the order of the forward pass.
func (r *recurrence) timeOf(step int) int {
	if r.Reverse {
		return r.steps - 1 - step
	}
	return step
}

// atStep views one step of [batch, time, width] as a matrix.
func (r *recurrence) atStep(v *device.View, step int) *device.View {
	one := narrowed(v, 1, r.timeOf(step), 1)
	return restrided(one, []int{r.batch, v.Shape[2]}, []int{v.Strides[0], v.Strides[2]})
}

// endOf views a part of the last state, in States or their gradient.
func (r *recurrence) endOf(states *device.View, part int) *device.View {
	return narrowed(states, 0, r.batch*(r.steps+part), r.batch)
}

func (r *recurrence) cells(name string, step int) {
	r.args.time = int64(r.timeOf(step))
	launch(r.job, name, r.dtype, gridFor(r.batch*r.hidden), &r.args)
}

func (r *recurrence) forward() {
	width := r.Gates.Shape[2]
	output, projected := r.temporary(r.dtype, r.batch, r.hidden), r.temporary(r.dtype, r.batch, width)
	r.args.state[0], r.args.projected = addressOf(output), addressOf(projected)
	project := &product{
		out: lastTwo(projected), a: lastTwo(output), b: r.weight.transposed(),
		start: byColumn(r.converted(r.Bias, r.dtype), 1, width),
	}
	r.copy(output, r.Start[0])
	for step := range r.steps {
		r.multiply(project)
		r.cells("recurrentCell", step)
	}
	r.copy(r.endOf(r.States, 0), output)
	if r.Cell == op.LSTMCell {
		r.copy(r.endOf(r.States, 1), r.atStep(r.Memory, r.steps-1))
	}
}

func (r *recurrence) backward() {
	dStates, dHidden := r.contiguous(r.DStates), cmp.Or(r.DHidden, r.DGates)
	var dState []*device.View
	for part := range dStates.Shape[0]/r.batch - r.steps {
		dState = append(dState, r.temporary(r.dtype, r.batch, r.hidden))
		r.copy(dState[part], r.endOf(dStates, part))
		r.args.state[part] = addressOf(dState[part])
	}
	passedBack := r.temporary(r.dtype, r.batch, r.hidden)
	r.args.dOutputs, r.args.projected, r.args.previous = arrayOf(dStates), addressOf(passedBack), addressOf(r.Previous)
	r.args.dGates, r.args.dHidden = addressOf(r.DGates), addressOf(dHidden)

	r.cells("recurrentCellGradient", r.steps-1)
	for step := r.steps - 1; step > 0 || step == 0 && r.DStart[0] != nil; step-- {
		p := &product{out: lastTwo(passedBack), a: lastTwo(r.atStep(dHidden, step)), b: r.weight}
		if r.Cell == op.GRUCell { // whose output also reaches the next step directly
			p.start = lastTwo(dState[0])
		}
		r.multiply(p)
		r.cells("recurrentCellGradient", step-1)
	}
	if r.DStart[0] != nil {
		for part, gradient := range dState {
			r.copy(r.DStart[part], gradient)
		}
	}
}
