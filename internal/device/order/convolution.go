package order

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// A Convolution is a pass over volumes. Images are volumes of one plane.
type Convolution op.ConvVolumeKernel

// AsVolumes gives a convolution of images a depth of one.
func AsVolumes(spec *op.ConvKernel) *op.ConvVolumeKernel {
	return &op.ConvVolumeKernel{
		Pass: spec.Pass, X: asVolume(spec.X), W: asVolume(spec.W), Bias: spec.Bias, Y: asVolume(spec.Y),
		Stride:   [3]int{1, spec.Stride[0], spec.Stride[1]},
		Padding:  [3]int{0, spec.Padding[0], spec.Padding[1]},
		Dilation: [3]int{1, spec.Dilation[0], spec.Dilation[1]},
		Groups:   spec.Groups,
	}
}

func asVolume(v *device.View) *device.View {
	n, s := v.Shape, v.Strides
	dims := []int{n[0], n[1], 1, n[2], n[3], s[0], s[1], n[2] * s[2], s[2], s[3]}
	return &device.View{Buffer: v.Buffer, Offset: v.Offset, Shape: dims[:5], Strides: dims[5:]}
}

func sidesOf(v *device.View) [3]int { return [3]int(v.Shape[2:]) }

// ConvolutionOf shortens a stride that leaves a single window, so that no offset overflows.
func ConvolutionOf(spec *op.ConvVolumeKernel) *Convolution {
	c := Convolution(*spec)
	for d, side := range sidesOf(c.X) {
		c.Stride[d] = min(c.Stride[d], side+2*c.Padding[d])
	}
	return &c
}

// Channels are those of one group.
func (c *Convolution) Channels() (out, in int) { return c.W.Shape[0] / c.Groups, c.W.Shape[1] }

// Ends returns what the pass reads and what it writes, of X and Y. The filter's gradient reads both.
func (c *Convolution) Ends() (source, target *device.View) {
	if c.Pass == device.InputGradient {
		return c.Y, c.X
	}
	return c.X, c.Y
}

// A Method is a way to compute a convolution. docs/architecture.md has the shapes that take each.
type Method uint8

const (
	// Patches is a product for each phase, whose sums go over the taps and then the channels, and are cut by Slices.
	Patches Method = iota
	// Spectral multiplies the Fourier transforms of overlapping squares.
	Spectral
	// Winograd is F(2×2, 3×3) in the planes.
	Winograd
	// Depthwise is one chain over the taps. The filter's gradient is cut into DepthwiseBands.
	Depthwise
	// Tapwise sums over chunks of TapwiseChunk channels, then the taps, and then the channels of a chunk. It skips the
	// padding. The filter's gradient is one chain over a tap's Links.
	Tapwise
)

// TapwiseChunk is the most channels in a chunk.
const TapwiseChunk = 128

// Method takes the first that suits c.
func (c *Convolution) Method() Method {
	corr, isCorrelation := c.Correlation()
	_, suitsFourier := corr.FourierSize()
	switch {
	case isCorrelation && suitsFourier && c.Pass != device.WeightGradient:
		return Spectral
	case isCorrelation && corr.suitsWinograd():
		return Winograd
	case c.suitsDepthwise():
		return Depthwise
	case c.suitsTapwise():
		return Tapwise
	}
	return Patches
}

func (c *Convolution) suitsDepthwise() bool {
	out, in := c.Channels()
	return in == 1 && out == 1 && c.Y.Len() > 0 && (c.Stride[2] == 1 || c.Groups >= 8)
}

func (c *Convolution) suitsTapwise() bool {
	const fewestChannels, mostVoxels = 64, 2048
	out, in := c.Channels()
	voxels := c.Y.Len() / c.Y.Shape[1]
	return c.Groups == 1 && product3(sidesOf(c.W)) > 1 && min(in, out) >= fewestChannels &&
		voxels > 0 && voxels <= mostVoxels
}

// Chains is how many chains of multiply-adds a result of Patches has in a phase. If there are several, each takes the
// channels with one remainder, they are added up by halving, and there are no slices.
func (c *Convolution) Chains(p Phase) int {
	const mostColumns, shortestSum, termsPerColumn = 4, 64, 32
	source, target := c.Ends()
	channels, cols := source.Shape[1], target.Shape[1]
	switch {
	case c.Groups > 1 || cols > mostColumns || product3(p.Taps)*channels < max(shortestSum, termsPerColumn*cols):
		return 1
	case channels%16 == 0:
		return 16
	case channels%8 == 0:
		return 8
	}
	return 1
}

// Links returns the voxels of Y that a tap links to one of X and not to padding: count of them along each axis, from
// inY on. The first is linked to inX. Taps are counted in row-major order.
func (c *Convolution) Links(tap int) (inX, inY, count [3]int) {
	sides := sidesOf(c.W)
	for d, at := range [3]int{tap / sides[2] / sides[1], tap / sides[2] % sides[1], tap % sides[2]} {
		// Position p of Y is linked to p·stride + shift of X.
		shift := at*c.Dilation[d] - c.Padding[d]
		inY[d] = ceilDiv(max(0, -shift), c.Stride[d])
		inX[d] = inY[d]*c.Stride[d] + shift
		end := min(c.Y.Shape[2+d], ceilDiv(max(0, c.X.Shape[2+d]-shift), c.Stride[d]))
		count[d] = max(0, end-inY[d])
	}
	return inX, inY, count
}
