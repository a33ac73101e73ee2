package main

import (
	"math"

	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// A resNet is ResNet-18 (He et al. 2015). Its fields give it the names that torchvision's has.
type resNet struct {
	Conv1                          *nn.Conv2d
	BN1                            *nn.BatchNorm2d
	Layer1, Layer2, Layer3, Layer4 *nn.Sequential
	FC                             *nn.Linear
}

// fullWidth is the number of channels in the first stage of torchvision's.
const fullWidth = 64

func newResNet(rng *tensor.RNG, width, classes int) *resNet {
	stage := func(in, out, stride int) *nn.Sequential {
		return nn.NewSequential(newBlock(rng, in, out, stride), newBlock(rng, out, out, 1))
	}
	return &resNet{
		Conv1:  newConv(rng, 3, width, 7, 2),
		BN1:    nn.NewBatchNorm2d(width),
		Layer1: stage(width, width, 1),
		Layer2: stage(width, 2*width, 2),
		Layer3: stage(2*width, 4*width, 2),
		Layer4: stage(4*width, 8*width, 2),
		FC:     nn.NewLinear(rng, 8*width, classes),
	}
}

func newConv(rng *tensor.RNG, in, out, kernel, stride int) *nn.Conv2d {
	conv := nn.NewConv2d(rng, in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.NoBias())
	nn.InitKaimingNormal(rng, conv.Weight, math.Sqrt2, nn.FanOut)
	return conv
}

// Forward maps normalised images [batch, 3, H, W] to scores [batch, classes].
func (m *resNet) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = m.BN1.Forward(m.Conv1.Forward(x)).ReLU()
	x = nn.MaxPool2d{Size: 3, Stride: 2, Padding: 1}.Forward(x)
	x = m.Layer4.Forward(m.Layer3.Forward(m.Layer2.Forward(m.Layer1.Forward(x))))
	return m.FC.Forward(x.Mean(2, 3))
}

// A block adds two convolutions to its input.
type block struct {
	Conv1 *nn.Conv2d
	BN1   *nn.BatchNorm2d
	Conv2 *nn.Conv2d
	BN2   *nn.BatchNorm2d
	// Downsample brings the input to the shape of the sum, if it has another.
	Downsample *nn.Sequential `ferry:"optional"`
}

func newBlock(rng *tensor.RNG, in, out, stride int) *block {
	b := &block{
		Conv1: newConv(rng, in, out, 3, stride), BN1: nn.NewBatchNorm2d(out),
		Conv2: newConv(rng, out, out, 3, 1), BN2: nn.NewBatchNorm2d(out),
	}
	if stride != 1 {
		b.Downsample = nn.NewSequential(newConv(rng, in, out, 1, stride), nn.NewBatchNorm2d(out))
	}
	return b
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	y := b.BN2.Forward(b.Conv2.Forward(b.BN1.Forward(b.Conv1.Forward(x)).ReLU()))
	if b.Downsample != nil {
		x = b.Downsample.Forward(x)
	}
	return x.Add(y).ReLU()
}
