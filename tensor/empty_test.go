package tensor_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// emptyProducts takes each product in which some axis is empty, with its operands in both layouts, forward and backward.
func emptyProducts(t *testing.T, device tensor.Device) {
	matrix := func(rows, columns int, transposed bool, dtype tensor.DType) (param, view *T) {
		if transposed {
			param = tensor.Param(tensor.Ones(columns, rows).As(device, dtype))
			return param, param.T()
		}
		param = tensor.Param(tensor.Ones(rows, columns).As(device, dtype))
		return param, param
	}
	shapes := [][3]int{{512, 0, 512}, {3, 0, 5}, {0, 512, 512}, {512, 512, 0}, {0, 0, 512}, {512, 0, 0}, {0, 512, 0}, {0, 0, 0}}
	for _, shape := range shapes {
		for _, dtype := range testkit.Floats {
			for layout := range 4 {
				rows, depth, columns := shape[0], shape[1], shape[2]
				a, left := matrix(rows, depth, layout&1 != 0, dtype)
				b, right := matrix(depth, columns, layout&2 != 0, dtype)
				product := left.MatMul(right)
				product.Sum().Backward()

				name := fmt.Sprint(shape, dtype, layout)
				assert.Equal(t, []int{rows, columns}, product.Shape(), name)
				for _, zeros := range []*T{product, a.Grad(), b.Grad()} {
					assert.Zero(t, zeros.Abs().Sum().Item(), name)
				}
			}
		}
	}
}

func TestAProductOverNothingIsZero(t *testing.T) { emptyProducts(t, tensor.CPU) }

func TestAnEmptyBatchGivesWideLayersZeroGradients(t *testing.T) {
	strided := tensor.ConvOptions{Stride: [2]int{2, 2}}
	for name, c := range map[string]struct {
		input, weight []int
		layer         func(x, weight *T) *T
	}{
		"Linear":     {[]int{0, 512}, []int{512, 512}, func(x, w *T) *T { return tensor.Linear(x, w, nil) }},
		"LayerNorm":  {[]int{0, 512}, []int{512}, func(x, w *T) *T { return tensor.LayerNorm(x, w, nil, 1e-5) }},
		"pointwise":  {[]int{0, 256, 8, 8}, []int{256, 256, 1, 1}, func(x, w *T) *T { return tensor.Conv2d(x, w, nil, tensor.ConvOptions{}) }},
		"Winograd":   {[]int{0, 32, 40, 40}, []int{32, 32, 3, 3}, func(x, w *T) *T { return tensor.Conv2d(x, w, nil, tensor.ConvOptions{}) }},
		"Fourier":    {[]int{0, 1, 64, 64}, []int{2, 1, 17, 17}, func(x, w *T) *T { return tensor.Conv2d(x, w, nil, tensor.ConvOptions{}) }},
		"strided":    {[]int{0, 160, 9, 9}, []int{160, 160, 3, 3}, func(x, w *T) *T { return tensor.Conv2d(x, w, nil, strided) }},
		"depthwise":  {[]int{0, 64, 9, 9}, []int{64, 1, 3, 3}, func(x, w *T) *T { return tensor.Conv2d(x, w, nil, tensor.ConvOptions{Groups: 64}) }},
		"transposed": {[]int{0, 160, 9, 9}, []int{160, 160, 3, 3}, func(x, w *T) *T { return tensor.ConvTranspose2d(x, w, nil, strided) }},
	} {
		t.Run(name, func(t *testing.T) {
			x, weight := tensor.Param(tensor.Ones(c.input...)), tensor.Param(tensor.Ones(c.weight...))
			c.layer(x, weight).Sum().Backward()
			assert.Equal(t, c.input, x.Grad().Shape())
			assert.Zero(t, weight.Grad().Abs().Sum().Item())
		})
	}
}
