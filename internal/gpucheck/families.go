package gpucheck

import (
	"math"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/fft"
	"github.com/ferry/ferry/internal/device/cuda"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/sched"
	"github.com/ferry/ferry/tensor"
)

var multiplying = []cuda.Feature{cuda.FusedBias, cuda.CuBLAS, cuda.TF32, cuda.TensorProducts}

// Families has every kernel. A family comes after those that it needs.
var Families = []Family{
	{"element-wise", []cuda.Feature{cuda.Chains}, elementWise},
	{"reductions", nil, reductions},
	{"indices", nil, indices},
	{"products", multiplying, products},
	{"fourier", nil, transforms},
	{"convolutions", multiplying, convolutions},
	{"pooling", nil, poolings},
	{"rows", nil, rows},
	{"attention", append([]cuda.Feature{cuda.FlashAttention}, multiplying...), attentions},
	{"recurrent", multiplying, recurrences},
	{"training", []cuda.Feature{cuda.Graphs}, training},
}

// These stand for all four where a case is long, and the others would reach no further kernel.
var (
	wideAndHalf = []tensor.DType{tensor.Float32, tensor.BFloat16}
	wide        = []tensor.DType{tensor.Float32, tensor.Float64}
)

func unary(name string, f func(x *tensor.Tensor) *tensor.Tensor, shape ...int) testCase {
	return testCase{name: name, inputs: shapes{shape}, f: func(x tensors) *tensor.Tensor { return f(x[0]) }}
}

// rngBeside is the same stream on any device.
func rngBeside(x *tensor.Tensor) *tensor.RNG {
	rng := tensor.NewRNG(2)
	fault.Must("To", ferry.To(rng, x.Device(), tensor.SameDType))
	return rng
}

var elementWise = []testCase{
	unary("functions", func(x *tensor.Tensor) *tensor.Tensor {
		y := x.MulScalar(8)
		return tensor.Stack(0, y.Exp(), y.Abs().Log(), y.Sin(), y.Tanh(), y.Erf(), y.GELU(), y.Abs().Lgamma()).Tanh()
	}, 301),
	{name: "a chain", inputs: shapes{{130, 127}, {127}, {130, 1}}, f: func(x tensors) *tensor.Tensor {
		y := x[0].Add(x[1]).Mul(x[2])
		return tensor.Where(y.Less(x[0]), y.Sigmoid(), y.Square()).Mul(y).Mean(1)
	}},
	unary("draws", func(x *tensor.Tensor) *tensor.Tensor {
		rng := rngBeside(x)
		return rng.Dropout(x, 0.3).Add(rng.Normal(x.Shape()...).As(tensor.SameDevice, x.DType()))
	}, 1001),
}

var reductions = []testCase{
	unary("a long sum", func(x *tensor.Tensor) *tensor.Tensor { return x.Mean() }, 20011),
	unary("short sums", func(x *tensor.Tensor) *tensor.Tensor { return x.Sum(1) }, 70, 11),
	unary("narrow columns", func(x *tensor.Tensor) *tensor.Tensor { return x.Mean(1) }, 2, 1201, 7),
	unary("wide columns", func(x *tensor.Tensor) *tensor.Tensor { return x.Sum(0) }, 131, 150),
	unary("products", func(x *tensor.Tensor) *tensor.Tensor { return x.MulScalar(0.1).AddScalar(1).Prod(1) }, 3, 300),
	unary("extremes", func(x *tensor.Tensor) *tensor.Tensor { return x.Max(1).Sub(x.Min(1)) }, 3, 300),
	unary("their places", func(x *tensor.Tensor) *tensor.Tensor { return x.ArgMax(1).Sub(x.ArgMin(1)) }, 3, 300, 2),
	unary("running sums", func(x *tensor.Tensor) *tensor.Tensor { return x.CumSum(1) }, 3, 600),
}

var indices = []testCase{
	unary("a table's rows", func(x *tensor.Tensor) *tensor.Tensor {
		return x.IndexSelect(0, rngBeside(x).Integers(9, 200))
	}, 9, 13),
	unary("an embedding", func(x *tensor.Tensor) *tensor.Tensor {
		return x.IndexSelect(0, rngBeside(x).Integers(9, 70))
	}, 9, 64),
	unary("sorting", func(x *tensor.Tensor) *tensor.Tensor {
		values, _ := x.TopK(1, 70)
		return values
	}, 2, 300),
}

func product(name string, left, right []int) testCase {
	multiply := func(x tensors) *tensor.Tensor { return x[0].MatMul(x[1]) }
	return testCase{name: name, inputs: shapes{left, right}, f: multiply}
}

var products = []testCase{
	{name: "a layer", inputs: shapes{{136, 72}, {80, 72}, {80}}, f: func(x tensors) *tensor.Tensor {
		return tensor.Linear(x[0], x[1], x[2])
	}},
	product("odd sizes", []int{2, 33, 45}, []int{45, 67}),
	product("a long sum", []int{9, 1100}, []int{1100, 16}),
	product("a long column", []int{33, 1030}, []int{1030, 1}),
	product("many tiles", []int{4000, 3}, []int{3, 390}).in(tensor.Float32),
}

func transform(name string, shape ...int) testCase {
	return testCase{name, shapes{shape, shape}, func(x tensors) *tensor.Tensor {
		z := fft.FFT(fft.Complex{Re: x[0], Im: x[1]}, 1)
		return tensor.Stack(0, z.Re, z.Im)
	}, wide}
}

var transforms = []testCase{
	transform("butterflies", 2, 480, 2), transform("small primes", 2, 2*7*11), transform("a large prime", 2, 67, 3),
	transform("a long line", 1, 1200, 2),
	unary("real lines", func(x *tensor.Tensor) *tensor.Tensor {
		z := fft.RFFT(x, 0, 1)
		return fft.IRFFT(fft.Complex{Re: z.Im, Im: z.Re}, x.Size(1), 0, 1)
	}, 14, 20, 3).in(wide...),
}

func convolution(name string, x, filter []int, opts tensor.ConvOptions) testCase {
	return testCase{name: name, inputs: shapes{x, filter, filter[:1]}, f: func(x tensors) *tensor.Tensor {
		return tensor.Conv2d(x[0], x[1], x[2], opts)
	}}
}

var padded = tensor.ConvOptions{Padding: [2]int{1, 1}}

var convolutions = []testCase{
	convolution("strides and groups", []int{2, 16, 11, 9}, []int{48, 8, 3, 2},
		tensor.ConvOptions{Stride: [2]int{2, 3}, Padding: [2]int{2, 1}, Dilation: [2]int{2, 1}, Groups: 2}),
	convolution("a picture", []int{2, 3, 25, 23}, []int{16, 3, 3, 3}, padded),
	convolution("Winograd's method", []int{1, 16, 33, 32}, []int{16, 16, 3, 3}, padded).in(wideAndHalf...),
	convolution("few pixels", []int{2, 136, 3, 2}, []int{64, 136, 2, 2}, padded).in(wideAndHalf...),
	convolution("depthwise", []int{3, 12, 21, 19}, []int{12, 1, 3, 3}, tensor.ConvOptions{Padding: [2]int{1, 0}, Groups: 12}),
	convolution("a large filter", []int{1, 2, 40, 45}, []int{1, 2, 15, 16}, tensor.ConvOptions{Padding: [2]int{3, 7}}).
		in(wideAndHalf...),
	{"volumes", shapes{{1, 8, 5, 15, 14}, {8, 8, 2, 3, 3}}, func(x tensors) *tensor.Tensor {
		return tensor.Conv3d(x[0], x[1], nil, tensor.Conv3dOptions{Padding: [3]int{1, 1, 1}})
	}, []tensor.DType{tensor.Float64, tensor.Float16}},
}

var poolings = []testCase{
	unary("windows", func(x *tensor.Tensor) *tensor.Tensor {
		opts := tensor.PoolOptions{Size: [2]int{3, 3}, Stride: [2]int{2, 1}, Padding: [2]int{1, 1}}
		return tensor.MaxPool2d(x, opts).Add(tensor.AvgPool2d(x, opts))
	}, 2, 3, 9, 8),
	unary("adaptive windows", func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.AdaptiveAvgPool2d(x, 4, 11).Add(tensor.AdaptiveMaxPool2d(x, 4, 11))
	}, 2, 3, 9, 8),
	{name: "resampled images", inputs: shapes{{2, 3, 6, 5}, {2, 2, 7, 4}}, f: resampled, dtypes: wide},
	{name: "resampled volumes", inputs: shapes{{2, 2, 4, 5, 3}, {2, 3, 3, 4, 2}}, f: resampled, dtypes: wide},
}

func resampled(x tensors) *tensor.Tensor {
	return tensor.Resample(x[0], x[1].MulScalar(8).AddScalar(2))
}

func crossEntropy(name string, smoothing float64, rows, classes int) testCase {
	return unary(name, func(x *tensor.Tensor) *tensor.Tensor {
		return nn.CrossEntropy(x.MulScalar(8), rngBeside(x).Integers(classes, rows), nn.LabelSmoothing(smoothing))
	}, rows, classes)
}

func softmaxes(x *tensor.Tensor) *tensor.Tensor {
	return x.MulScalar(8).Softmax(1).Add(x.LogSoftmax(1))
}

var rows = []testCase{
	unary("a short softmax", softmaxes, 9, 11), unary("a long softmax", softmaxes, 9, 150),
	crossEntropy("few classes", 0, 37, 10), crossEntropy("smoothed classes", 0.1, 37, 10),
	crossEntropy("many classes", 0.1, 3, 2100),
	{name: "norms", inputs: shapes{{70, 45}, {45}, {45}}, f: func(x tensors) *tensor.Tensor {
		return tensor.RMSNorm(tensor.LayerNorm(x[0], x[1], x[2], 1e-5), x[1], 1e-5)
	}},
	unary("rotary positions", func(x *tensor.Tensor) *tensor.Tensor {
		return nn.RotaryEmbedding{}.Forward(nn.RotaryEmbedding{Interleaved: true}.Forward(x))
	}, 2, 5, 6),
}

// attention takes a query and a key of [batch, time, heads, depth], as a layer has them.
func attention(name string, query, key []int, options func(query *tensor.Tensor) tensor.AttentionOptions) testCase {
	return testCase{name: name, inputs: shapes{query, key, key}, f: func(x tensors) *tensor.Tensor {
		q := x[0].MulScalar(8).Transpose(1, 2)
		return tensor.Attention(q, x[1].Transpose(1, 2), x[2].Transpose(1, 2), options(q))
	}}
}

// seen hides a third of the keys, and all of them from the second query.
func seen(query *tensor.Tensor, keys int) *tensor.Tensor {
	draws := rngBeside(query).Integers(3, query.Size(2), keys)
	second := tensor.Arange(query.Size(2)).AddScalar(-1).Unsqueeze(1).As(query.Device(), tensor.SameDType)
	return draws.Mul(second).As(tensor.SameDevice, tensor.Bool)
}

var attentions = []testCase{
	attention("causal", []int{1, 135, 2, 16}, []int{1, 135, 1, 16}, func(*tensor.Tensor) tensor.AttentionOptions {
		return tensor.AttentionOptions{Causal: true, GroupedQuery: true}
	}).in(wideAndHalf...),
	attention("a mask and dropout", []int{1, 19, 2, 8}, []int{1, 70, 2, 8}, func(q *tensor.Tensor) tensor.AttentionOptions {
		return tensor.AttentionOptions{Mask: seen(q, 70), Dropout: 0.2, RNG: rngBeside(q)}
	}),
	attention("wide heads", []int{1, 21, 1, 80}, []int{1, 37, 1, 80}, func(q *tensor.Tensor) tensor.AttentionOptions {
		added := rngBeside(q).Normal(21, 37).As(tensor.SameDevice, q.DType())
		return tensor.AttentionOptions{CausalLowerRight: true, Mask: tensor.Where(seen(q, 37), added, q.NewFull(math.Inf(-1)))}
	}),
	attention("decoding", []int{1, 3, 1, 12}, []int{1, 530, 1, 12}, func(q *tensor.Tensor) tensor.AttentionOptions {
		return tensor.AttentionOptions{CausalLowerRight: true, Mask: seen(q, 530)}
	}),
}

func lengthsBeside(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Of([]int{5, 2, 4}).As(x.Device(), tensor.SameDType)
}

var recurrences = []testCase{
	unary("an LSTM", func(x *tensor.Tensor) *tensor.Tensor {
		layer := nn.NewLSTM(rngBeside(x), 6, 9, nn.Bidirectional())
		fault.Must("To", layer.To(x.Device(), x.DType()))
		y, _, memory := layer.RunPadded(x, lengthsBeside(x), nil, nil)
		return y.Add(memory.Sum())
	}, 3, 5, 6),
	unary("a GRU", func(x *tensor.Tensor) *tensor.Tensor {
		layer := nn.NewGRU(rngBeside(x), 6, 9, nn.Bidirectional())
		fault.Must("To", layer.To(x.Device(), x.DType()))
		y, last := layer.RunPadded(x, lengthsBeside(x), nil)
		return y.Add(last.Sum())
	}, 3, 5, 6),
}

// steps are enough for the later ones to be a graph, with another batch and another rate each time.
func steps(name string, optimizer func(model any) optim.Optimizer) testCase {
	return unary(name, func(x *tensor.Tensor) *tensor.Tensor {
		rng := rngBeside(x)
		model := nn.NewSequential(nn.NewLinear(rng, 6, 9), nn.Tanh{}, nn.NewDropout(rng, 0.1), nn.NewLinear(rng, 9, 3))
		opt := optimizer(model)
		schedule := sched.New(opt, sched.Exponential{Gamma: 0.7})
		fault.Must("To", opt.To(x.Device(), x.DType()))
		for step := range x.Size(0) {
			scope := tensor.NewScope()
			batch := scope.Attach(x.Detach().Select(0, step).Keep())
			model.Forward(batch).Square().Mean().Backward()
			optim.ClipNorm(model, 0.01)
			fault.Must("Step", opt.Step())
			schedule.Step()
			scope.Release()
			fault.Must("Wait", x.Device().Wait())
		}
		return ferry.Params(model)[0].Detach()
	}, 7, 5, 6).in(wideAndHalf...)
}

var training = []testCase{
	steps("Adam", func(model any) optim.Optimizer { return optim.NewAdamW(model, 0.1, optim.Eps(0.01), optim.AMSGrad()) }),
	steps("SGD", func(model any) optim.Optimizer {
		return optim.NewSGD(model, 0.1, optim.Momentum(0.9), optim.Nesterov(), optim.WeightDecay(0.1))
	}),
}
