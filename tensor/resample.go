package tensor

import "github.com/ferry/ferry/internal/device"

// Resample reads x [batch, channels, H, W] at places [batch, 2, H′, W′], which hold a row and then a
// column, in pixels. Between pixels it interpolates bilinearly, and outside x is zero. For a half x,
// places may be float32, which can tell finer steps apart.
func Resample(x, places *Tensor) *Tensor {
	c := beginFloat("Resample", 1, x)
	if c.Call = c.Join(places.core()); places.Device() != x.Device() || places.DType() != x.DType() && places.DType() != x.DType().compute() {
		c.Mismatch(x.core(), places.core())
	}
	if c.images(x); places.Rank() != 4 || places.Size(0) != x.Size(0) || places.Size(1) != 2 {
		c.Fail(ErrShape, "the places are %v, and must be [%d, 2, height, width]", places.shape(), x.Size(0))
	}
	out := c.image(x.DType(), x.Size(0), x.Size(1), places.Size(2), places.Size(3))
	op := device.Resample{X: x.view(), Places: places.view(), Y: out.view()}
	c.Run(&op)
	return c.record(out, func(g *Tensor, input int) (grad *Tensor) {
		b, back := c.back(g), op
		if input == 0 {
			back.Pass, grad = device.InputGradient, b.image(x.DType().compute(), x.shape()...)
		} else {
			back.Pass, grad = device.WeightGradient, b.image(places.DType(), places.shape()...)
		}
		back.Y, back.Grad = g.view(), grad.view()
		b.Run(&back)
		return grad.cast(pick(input, x, places).wideDType())
	}, x, places)
}
