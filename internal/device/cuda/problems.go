package cuda

import (
	"math"
	"strings"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// problems are the small operations of a trial. Their sizes leave ragged edges, and their inputs are the same each time.
type problems struct {
	*job
	dtype   device.DType
	draws   uint64
	results []*device.View
}

func (p *problems) pose(f Feature, k kernel) {
	isWide := strings.HasSuffix(k.name, "128")
	switch f {
	case FlashAttention:
		p.poseAttention(isWide)
	case Chains:
		p.poseChain()
	default:
		p.poseProducts(isWide)
		if f == TensorProducts {
			p.poseConvolution(isWide)
		}
	}
}

// input has numbers in [-1, 1).
func (p *problems) input(shape ...int) *device.View {
	uniform, v := p.temporary(device.Float32, shape...), p.temporary(p.dtype, shape...)
	p.draws++
	p.random(&op.RandomKernel{Out: uniform, Key: p.draws})
	p.apply(&device.Map{Func: device.MulAdd, Out: v, In: [4]*device.View{uniform, {Value: 2}, {Value: -1}}})
	return v
}

// output is NaN until it is written.
func (p *problems) output(shape ...int) *device.View {
	v := p.temporary(p.dtype, shape...)
	p.fill(v, math.NaN())
	p.results = append(p.results, v)
	return v
}

func (p *problems) poseProducts(isWide bool) {
	const rows, depth = 72, 136
	cols := 40
	if isWide {
		cols = 104
	}
	p.matMul(&op.MatMulKernel{
		Out: p.output(rows, cols), A: p.input(rows, depth), B: p.input(cols, depth).Transposed(), Bias: p.input(cols),
	})
	p.matMul(&op.MatMulKernel{Out: p.output(rows, cols), A: p.input(depth, rows).Transposed(), B: p.input(depth, cols)})
	p.matMul(&op.MatMulKernel{Out: p.output(rows, cols), A: p.input(rows, depth), B: p.input(depth, cols)})
	p.matMul(&op.MatMulKernel{Out: p.output(2, 37, cols-1), A: p.input(2, 37, 35), B: p.input(2, 35, cols-1)})
}

func (p *problems) poseConvolution(isWide bool) {
	out := 24
	if isWide {
		out = 72
	}
	p.conv(&op.ConvVolumeKernel{
		X: p.input(1, 8, 1, 6, 7), W: p.input(out, 8, 1, 3, 3), Y: p.output(1, out, 1, 6, 7),
		Stride: unitSteps, Padding: [3]int{0, 1, 1}, Dilation: unitSteps, Groups: 1,
	})
}

// poseAttention has a causal one, one with a mask and dropout, and one whose lanes share their draws.
func (p *problems) poseAttention(isWide bool) {
	depth := 24
	if isWide {
		depth = 72
	}
	for _, spec := range []op.AttentionKernel{
		{Q: p.input(1, 70, depth), K: p.input(1, 70, depth), Causal: true},
		{Q: p.input(1, 20, depth), K: p.input(1, 41, depth), Mask: p.input(1, 20, 41), Dropout: 0.25},
		{Q: p.input(1, 20, depth), K: p.input(1, 44, depth), Dropout: 0.25},
	} {
		spec.V, spec.Y, spec.Scale = p.input(spec.K.Shape...), p.output(spec.Q.Shape...), 0.5
		p.attention(&spec)
		spec.Pass, spec.Y = device.InputGradient, p.input(spec.Q.Shape...)
		spec.DQ, spec.DK, spec.DV = p.output(spec.Q.Shape...), p.output(spec.K.Shape...), p.output(spec.K.Shape...)
		p.attention(&spec)
	}
}

func (p *problems) poseChain() {
	const rows, cols = 150, 7
	x, bias := p.input(rows, cols), broadcast(p.input(1, cols), rows, cols)
	p.chain(&device.Chain{Len: rows * cols, Compute: p.dtype, Links: []device.Link{
		{Func: device.Add, DType: p.dtype, In: [4]device.Source{{View: x}, {View: bias}}},
		{Func: device.Mul, DType: p.dtype, In: [4]device.Source{{Link: 0}, {Link: 0}}, Out: p.output(rows * cols).Memory},
		{
			Func: device.MulAdd, DType: p.dtype, Out: p.output(rows * cols).Memory,
			In: [4]device.Source{{Link: 1}, {View: &device.View{Value: 3}}, {Link: 0}},
		},
	}})
}
