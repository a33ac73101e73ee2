package nn

import (
	"cmp"
	"math"

	"github.com/ferry/ferry/internal/exactmath"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/random"
	"github.com/ferry/ferry/tensor"
)

// The Init functions overwrite a tensor in place, as those of torch.nn.init do. What they draw depends only on the
// stream and the shape, and not on the tensor's device or dtype. They write as Assign does, so a half parameter's
// master gets the values before they are rounded.

// A FanMode says which pass a Kaiming initialisation keeps the variance of.
type FanMode int

const (
	// FanIn is for the forward pass, and counts the inputs of one output.
	FanIn FanMode = iota
	// FanOut is for the backward pass, and counts the outputs of one input.
	FanOut
)

// CalculateGain returns the gain that PyTorch recommends for the layer before an activation, which is ReLU,
// LeakyReLU, Tanh, Sigmoid or Identity.
func CalculateGain(activation Module) float64 {
	switch a := activation.(type) {
	case ReLU:
		return math.Sqrt2
	case LeakyReLU:
		slope := cmp.Or(a.Slope, defaultSlope)
		return math.Sqrt(2 / (1 + float64(slope*slope)))
	case Tanh:
		return 5.0 / 3
	case Sigmoid, Identity:
		return 1
	}
	badArgument("CalculateGain", "no gain is known for %T; give the initialiser a number", activation)
	return 0
}

// InitUniform fills w with values from low to high.
func InitUniform(rng *tensor.RNG, w *tensor.Tensor, low, high float64) {
	const op = "InitUniform"
	checkInit(op, rng, w)
	if !(low <= high) || math.IsInf(high-low, 0) {
		badArgument(op, "the range from %g to %g is empty or not finite", low, high)
	}
	uniformBetween(low, high).fill(op, rng, w)
}

// InitNormal fills w from a normal distribution.
func InitNormal(rng *tensor.RNG, w *tensor.Tensor, mean, std float64) {
	const op = "InitNormal"
	checkInit(op, rng, w)
	checkNormal(op, mean, std)
	normalAround(mean, std).fill(op, rng, w)
}

// InitXavierUniform fills a weight [out, in, ...] uniformly, with a variance of gain²·2/(fan in + fan out).
func InitXavierUniform(rng *tensor.RNG, w *tensor.Tensor, gain float64) {
	const op = "InitXavierUniform"
	checkWeight(op, rng, w, gain)
	bound := math.Sqrt(3) * xavierStd(op, w, gain)
	uniformBetween(-bound, bound).fill(op, rng, w)
}

// InitXavierNormal is InitXavierUniform with a normal distribution.
func InitXavierNormal(rng *tensor.RNG, w *tensor.Tensor, gain float64) {
	const op = "InitXavierNormal"
	checkWeight(op, rng, w, gain)
	normalAround(0, xavierStd(op, w, gain)).fill(op, rng, w)
}

// InitKaimingUniform fills a weight [out, in, ...] uniformly, with a variance of gain²/fan. PyTorch's defaults are
// a gain of √2 and FanIn.
func InitKaimingUniform(rng *tensor.RNG, w *tensor.Tensor, gain float64, mode FanMode) {
	const op = "InitKaimingUniform"
	checkWeight(op, rng, w, gain)
	bound := gain * math.Sqrt(3/fan(op, w, mode))
	uniformBetween(-bound, bound).fill(op, rng, w)
}

// InitKaimingNormal is InitKaimingUniform with a normal distribution.
func InitKaimingNormal(rng *tensor.RNG, w *tensor.Tensor, gain float64, mode FanMode) {
	const op = "InitKaimingNormal"
	checkWeight(op, rng, w, gain)
	normalAround(0, gain/math.Sqrt(fan(op, w, mode))).fill(op, rng, w)
}

// InitTruncNormal fills w from the part of a normal distribution between low and high. As in PyTorch those are
// values, and not multiples of std. Either may be infinite.
func InitTruncNormal(rng *tensor.RNG, w *tensor.Tensor, mean, std, low, high float64) {
	const op = "InitTruncNormal"
	checkInit(op, rng, w)
	checkNormal(op, mean, std)
	if !(low < high) || std == 0 {
		badArgument(op, "it needs a positive std and low < high, and got %g, %g and %g", std, low, high)
	}
	const reach = 6 // beyond so many deviations, float64 has too few values of erf to invert
	if far := float64(reach * std); low > mean+far || high < mean-far {
		badArgument(op, "the range from %g to %g is more than %d times std from the mean, %g", low, high, reach, mean)
	}

	// A uniform draw between the bounds' values of erf goes back through its inverse.
	scale := std * math.Sqrt2
	from, to := exactmath.Erf((low-mean)/scale), exactmath.Erf((high-mean)/scale)
	const halfStep = 0x1p-25 // keeps a draw of zero off an infinite bound
	truncated := func(u *tensor.Tensor) *tensor.Tensor {
		draws := u.As(tensor.CPU, tensor.Float64).AddScalar(halfStep)
		values := inverseErf(draws.MulScalar(to - from).AddScalar(from)).MulScalar(scale).AddScalar(mean)
		return values.Clamp(low, high).As(tensor.CPU, tensor.Float32)
	}
	distribution{of: truncated, bound: max(math.Abs(low), math.Abs(high))}.fill(op, rng, w)
}

// inverseErf starts from Winitzki's approximation, which is within 0.2%, and refines it by Halley's method.
func inverseErf(y *tensor.Tensor) *tensor.Tensor {
	const a, belowOne, refinements = 0.147, 1 - 0x1p-53, 2
	y = y.Clamp(-belowOne, belowOne)
	logarithm := y.Square().Neg().Log1p()
	t := logarithm.MulScalar(0.5).AddScalar(2 / (math.Pi * a))
	x := t.Square().Sub(logarithm.DivScalar(a)).Sqrt().Sub(t).Sqrt().Mul(y.Sign())
	for range refinements {
		newtonStep := x.Erf().Sub(y).Mul(x.Square().Exp()).MulScalar(math.SqrtPi / 2)
		x = x.Sub(newtonStep.Div(x.Mul(newtonStep).AddScalar(1)))
	}
	return x
}

// InitOrthogonal fills a weight with gain times a random matrix whose rows are orthonormal, or whose columns are if
// they are fewer. The axes after the first count as one.
func InitOrthogonal(rng *tensor.RNG, w *tensor.Tensor, gain float64) {
	const op = "InitOrthogonal"
	checkWeight(op, rng, w, gain)
	if w.Len() == 0 {
		return
	}
	matrix := rng.Normal(w.Shape()...).As(tensor.CPU, tensor.Float64).Flatten(1)
	if matrix.Size(0) < matrix.Size(1) {
		matrix = orthonormalRows(matrix)
	} else {
		matrix = orthonormalRows(matrix.T()).T()
	}
	(*memory.Tensor)(w).Assign(op, (*memory.Tensor)(matrix.MulScalar(gain).Reshape(w.Shape()...)))
}

// orthonormalRows is Gram-Schmidt by halves, so that the work is in matrix products. The result is the factor Q of a
// QR decomposition whose R has a positive diagonal, which for normal draws is uniform over all such matrices.
func orthonormalRows(a *tensor.Tensor) *tensor.Tensor {
	rows := a.Size(0)
	if rows == 1 {
		return a.Div(a.Norm())
	}
	done := orthonormalRows(a.Slice(0, 0, rows/2))
	rest := a.Slice(0, rows/2, rows)
	for range 2 { // the second round removes what rounding left of the first
		rest = rest.Sub(rest.MatMul(done.T()).MatMul(done))
	}
	return tensor.Concat(0, done, orthonormalRows(rest))
}

func xavierStd(op string, w *tensor.Tensor, gain float64) float64 {
	return gain * math.Sqrt(2/(fan(op, w, FanIn)+fan(op, w, FanOut)))
}

// fan is at least one, so that an empty weight divides nothing by zero.
func fan(op string, w *tensor.Tensor, mode FanMode) float64 {
	if mode != FanIn && mode != FanOut {
		badArgument(op, "there is no fan mode %d", mode)
	}
	if w.Len() == 0 {
		return 1
	}
	if mode == FanIn {
		return float64(w.Len() / w.Size(0))
	}
	return float64(w.Len() / w.Size(1))
}

func checkInit(op string, rng *tensor.RNG, w *tensor.Tensor) {
	(*random.Stream)(rng).Check(op)
	needFloats(op, "the tensor", w)
}

func checkWeight(op string, rng *tensor.RNG, w *tensor.Tensor, gain float64) {
	checkInit(op, rng, w)
	if w.Rank() < 2 {
		fault.Fail(op, fault.ErrShape, "the weight is %v, and must be [out, in, ...]", w.Shape())
	}
	if !(gain >= 0) || math.IsInf(gain, 0) {
		badArgument(op, "the gain is %g, and must be finite and not negative", gain)
	}
}

func checkNormal(op string, mean, std float64) {
	if !(std >= 0) || math.IsNaN(mean+std) || math.IsInf(mean+std, 0) {
		badArgument(op, "the mean is %g and std is %g, and they must be finite, with std not negative", mean, std)
	}
}
