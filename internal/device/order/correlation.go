package order

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/exactmath"
)

// A Correlation is the forward pass of a convolution without stride or dilation, or its input's
// gradient, which is the same thing with the filter flipped and its channels swapped.
type Correlation struct {
	From, To, Bias *device.View
	// Filter is [groups, out, in, depth, height, width].
	Filter  *device.View
	Flipped bool
	Padding [3]int
}

// Correlation reports whether c is one.
func (c *Convolution) Correlation() (corr Correlation, ok bool) {
	out, in := c.Channels()
	sides, s := sidesOf(c.W), c.W.Strides
	corr = Correlation{Bias: c.Bias, Padding: c.Padding}
	corr.From, corr.To = c.Ends()
	corr.Filter = &device.View{
		Buffer:  c.W.Buffer,
		Offset:  c.W.Offset,
		Shape:   []int{c.Groups, out, in, sides[0], sides[1], sides[2]},
		Strides: []int{out * s[0], s[0], s[1], s[2], s[3], s[4]},
	}
	if c.Pass == device.InputGradient {
		corr.Filter = corr.Filter.Permute(0, 2, 1, 3, 4, 5)
		corr.Flipped = true
		for d, side := range sides {
			corr.Padding[d] = side - 1 - c.Padding[d]
		}
	}
	unitSteps := c.Stride == [3]int{1, 1, 1} && c.Dilation == [3]int{1, 1, 1}
	return corr, unitSteps && min(corr.Padding[0], corr.Padding[1], corr.Padding[2]) >= 0 && c.Y.Len() > 0
}

// Sizes are the filter's, with the channels of one group.
func (c Correlation) Sizes() (groups, out, in, h, w int) {
	s := c.Filter.Shape
	return s[0], s[1], s[2], s[4], s[5]
}

// Depth is the filter's.
func (c Correlation) Depth() int { return c.Filter.Shape[3] }

// suitsWinograd leaves out the shapes whose transforms would cost more than they save.
func (c Correlation) suitsWinograd() bool {
	const fewestChannels, shortestSide, fewestPixels = 16, 4, 1024
	groups, out, in, h, w := c.Sizes()
	return groups == 1 && h == 3 && w == 3 &&
		min(in, out)*min(c.Depth(), 2) >= fewestChannels &&
		min(c.To.Shape[3], c.To.Shape[4]) >= shortestSide &&
		c.To.Len()/out >= fewestPixels
}

// fourierSizes are whole vectors, and have butterflies for all their factors.
var fourierSizes = []int{32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384}

// FourierSize chooses the transform that should be fastest, if one beats the direct way. The costs are cycles on a
// nominal processor, since the choice must depend on shape alone. A transform spreads rounding error and NaN over
// its square, so filters under 15×15 never use one.
func (c Correlation) FourierSize() (best int, ok bool) {
	const fewestTaps, largestSpectra = 15 * 15, 16 << 20
	groups, out, in, h, w := c.Sizes()
	isImage := c.Depth() == 1 && c.From.Shape[2] == 1 && c.To.Shape[2] == 1
	if h*w < fewestTaps || !isImage {
		return best, false
	}
	least := float64(c.To.Len()/out*h*w*in*ceilDiv(out, 16)) * 0.6
	if in*out == 1 { // depthwise
		least /= 4
	}
	for _, n := range fourierSizes {
		if n <= max(h, w) || groups*in*out*2*n*n > largestSpectra {
			continue
		}
		squares := ceilDiv(c.To.Shape[3], n-h+1) * ceilDiv(c.To.Shape[4], n-w+1)
		pairs := c.To.Shape[0] * ceilDiv(squares, 2)
		transforms := float64(pairs*(in+out) + in*out)
		products := float64(pairs * in * out)
		stages := exactmath.Log(float64(n)) / math.Ln2
		cost := float64(groups*n*n) * (float64(transforms*(stages+2)) + products) / 2
		if cost < least {
			best, least = n, cost
			ok = true
		}
	}
	return best, ok
}

// WinogradSlices is into how many parts the bands are cut for the filter's gradient. A band is one row of the 2×2 tiles
// of one plane of To, and they are counted through the depth first. A slice is one chain over its tiles.
func (c Correlation) WinogradSlices() int {
	const fewestSlices, mostSlices, tilesPerSlice, mostSums = 4, 64, 1024, 256 << 10
	_, out, in, _, _ := c.Sizes()
	bands := c.To.Shape[0] * ceilDiv(c.To.Shape[3], 2) * c.To.Shape[2]
	tiles := bands * ceilDiv(c.To.Shape[4], 2)
	wanted := min(mostSlices, tiles/tilesPerSlice, mostSums/(c.Depth()*in*out))
	return min(bands, max(fewestSlices, wanted))
}

// WinogradFilterTransform is the 16×9 matrix that takes a filter to its terms.
func WinogradFilterTransform[T float32 | float64](flipped bool) []T {
	oneAxis := [4][3]T{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}
	both := make([]T, 16*9)
	for i := range both {
		term, tap := i/9, i%9
		if flipped {
			tap = 8 - tap
		}
		both[i] = oneAxis[term/4][tap/3] * oneAxis[term%4][tap%3]
	}
	return both
}
