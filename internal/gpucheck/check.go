// Package gpucheck compares a GPU with the CPU, one family of kernels at a time. `ferry devices --check` prints what it
// finds, and the tests run it on the stand-in driver.
//
// Each case is computed with its gradients on the CPU, in exact mode, which must give the same bits, and on the fast
// path, which must come near. The shapes are small, and are chosen to reach each method and leave ragged edges.
package gpucheck

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/tensor"
)

// A Family is kernels that do one kind of work.
type Family struct {
	Name string
	// Features are those that are there for it, the narrowest first.
	Features []cuda.Feature
	cases    []testCase
}

// Suspects are the features that may be to blame if f fails. Any work may be part of a chain or of a graph.
func (f Family) Suspects() []cuda.Feature {
	suspects := slices.Clone(f.Features)
	for _, common := range []cuda.Feature{cuda.Chains, cuda.Graphs} {
		if !slices.Contains(suspects, common) {
			suspects = append(suspects, common)
		}
	}
	return suspects
}

type (
	tensors = []*tensor.Tensor
	shapes  = [][]int
)

// A testCase is a function of parameters of some shapes.
type testCase struct {
	name   string
	inputs shapes
	f      func(x tensors) *tensor.Tensor
	// dtypes is nil for all four floats.
	dtypes []tensor.DType
}

func (c testCase) in(dtypes ...tensor.DType) testCase {
	c.dtypes = dtypes
	return c
}

// tolerances are shares of the largest element of a result.
var tolerances = map[tensor.DType]float64{
	tensor.Float64: 1e-11, tensor.Float32: 5e-5, tensor.Float16: 6e-3, tensor.BFloat16: 4e-2,
}

// Check returns the first disagreement. A kernel that has failed its trial is one, although a simple one has taken its
// place.
func (f Family) Check(gpu tensor.Device) error {
	backend, err := memory.Device(gpu).Backend()
	if err != nil {
		return err
	}
	fast, isGPU := backend.(*cuda.Backend)
	if !isGPU {
		return fmt.Errorf("%w: %s is not a GPU", tensor.ErrNoDevice, gpu)
	}
	for _, c := range f.cases {
		dtypes := c.dtypes
		if dtypes == nil {
			dtypes = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}
		}
		for _, dtype := range dtypes {
			tolerance := tolerances[dtype]
			if dtype == tensor.Float32 && fast.Uses(cuda.TF32) {
				tolerance = tolerances[tensor.Float16]
			}
			if err := c.check(gpu, dtype, tolerance); err != nil {
				return fmt.Errorf("%s in %s: %w", c.name, dtype, err)
			}
		}
	}
	for _, feature := range f.Features {
		if err := fast.Failure(feature); err != nil {
			return err
		}
	}
	return nil
}

func (c testCase) check(gpu tensor.Device, dtype tensor.DType, tolerance float64) error {
	want, err := c.compute(tensor.CPU, dtype)
	if err != nil {
		return err
	}
	for _, device := range []tensor.Device{gpu.Exact(), gpu} {
		got, err := c.compute(device, dtype)
		if err != nil {
			return err
		}
		for i := range want {
			if at := firstDifference(want[i], got[i], device == gpu.Exact(), tolerance); at >= 0 {
				what := "the result"
				if i > 0 {
					what = fmt.Sprint("the gradient of input ", i-1)
				}
				return fmt.Errorf("%s has %v on %s, and %v on the CPU", what, got[i][at], device, want[i][at])
			}
		}
	}
	return nil
}

// compute returns the result, and then the gradients of the inputs that have one.
func (c testCase) compute(device tensor.Device, dtype tensor.DType) (values [][]float64, err error) {
	rng, scope := tensor.NewRNG(1), tensor.NewScope()
	defer scope.Release()
	noise := func(shape []int, dtype tensor.DType) *tensor.Tensor {
		return rng.Uniform(shape...).AddScalar(-0.5).As(device, dtype)
	}
	master := dtype
	if dtype == tensor.Float16 { // so that the gradients have each dtype that they can
		master = tensor.Float64
	}
	err = tensor.Try(func() {
		var params, attached tensors
		for i, shape := range c.inputs {
			params = append(params, tensor.Param(noise(shape, master)))
			fault.Must("To", params[i].To(device, dtype))
			attached = append(attached, scope.Attach(params[i]))
		}
		y := c.f(attached)
		values = append(values, tensor.Values[float64](y))
		if !(*memory.Tensor)(y).NeedsGrad() {
			return
		}
		y.Mul(noise(y.Shape(), y.DType())).Sum().Backward()
		for _, p := range params {
			values = append(values, tensor.Values[float64](p.Grad()))
		}
	})
	return values, err
}

// firstDifference is -1 if there is none. All NaNs count as one.
func firstDifference(want, got []float64, exactly bool, tolerance float64) int {
	largest := 0.0
	for _, x := range want {
		if math.Abs(x) <= math.MaxFloat64 {
			largest = max(largest, math.Abs(x))
		}
	}
	for i, x := range want {
		isSame := math.Float64bits(x) == math.Float64bits(got[i]) || math.IsNaN(x) && math.IsNaN(got[i])
		isNear := !exactly && math.Abs(x-got[i]) <= tolerance*largest
		if !isSame && !isNear {
			return i
		}
	}
	return -1
}
