package kernel

// Float is a type that arithmetic happens in.
type Float interface{ float32 | float64 }

// TileRows is how many rows of a product stay in registers at once.
const TileRows = 6

// AheadPerStep is how many bytes a Tile can prefetch for each k of each TileRows rows.
const AheadPerStep = 32

// A Tile computes n columns of a matrix product:
//
//	c[cRows[i]+j] = start + Σₖ a[aRows[i]+aCols[k]] · b[k·ldb+j]
//
// The sum is one chain of fused multiply-adds in the order of k. It starts from c
// itself if resume is set, else from bias[j], or from zero if bias is empty.
// Tables of offsets let a be a matrix, its transpose or the patches of an image.
// Each row of b must be readable up to a whole number of vectors.
// ahead is memory that will be needed soon, and is brought into the cache meanwhile.
type Tile[T Float] func(c []T, cRows []int, a []T, aRows, aCols []int, b []T, ldb, n int, bias, ahead []T, resume bool)

// A Set is every routine for one element type on one instruction set. The twin of
// the same name defines what each computes.
type Set[T Float] struct {
	// Lanes is the number of elements in a vector.
	Lanes int
	// Tiles[v-1] handles a panel of more than v-1 and at most v vectors.
	Tiles []Tile[T]

	Abs, Sqrt, Exp, Log, Tanh, Sigmoid, GELU, Flush func(dst, x []T)

	Add, Sub, Mul, Div, Maximum, Minimum  func(dst, x, y []T)
	Gate, TanhGrad, SigmoidGrad, GELUGrad func(dst, x, y []T)

	MulAdd, Leaky func(dst, x, y, z []T)
	Between, Drop func(dst, x, y, z, w []T)

	ScaleShift func(dst, x []T, scale, shift T)
	AddScaled  func(dst, x, y []T, scale T)

	Sum, Max func(x []T) T
	Dot      func(x, y []T) T

	PoolMax    func(best, where, x []T, tap T, n, rows, bestStep, whereStep, xStep int)
	PoolRoute  func(dx, where, g []T, tap T, n, rows, dxStep, whereStep, gStep int)
	PoolAdd    func(dst, x []T, scale T, n, rows, dstStep, xStep int)
	Adam       func(p, g, m, v []T, c *[AdamTerms]T)
	AMSGrad    func(p, g, m, v, peak []T, c *[AdamTerms]T)
	Transpose  func(dst, src []T, rows, cols, dstStep, srcStep int)
	CopyMatrix func(dst, x []T, n, rows, dstStep, xStep int)

	MaxRows, MulRows         func(dst, x []T, n, rows, dstStep, xStep int)
	MulAddRows               func(dst, x, y []T, n, rows, dstStep, xStep, yStep int)
	ExpRows, SoftmaxGradRows func(x, y, z []T, scale T, n, rows, xStep, yStep, zStep int)

	WinogradInput                    func(a, b, c, d, w, x, y, z []T, n, rows, aStep, bStep, cStep, dStep, wStep, xStep, yStep, zStep int)
	WinogradOutput, WinogradGradient func(a, b, c, d, e, f []T, n, rows, aStep, bStep, cStep, dStep, eStep, fStep int)
	Correlate                        func(re, im, xRe, xIm, wRe, wIm []T)

	// Peak does rounds·PeakVectors multiply-adds of vectors and nothing else, so that a benchmark can measure the machine.
	Peak func(rounds int)
}

// A Path is the routines of one instruction set.
type Path struct {
	Name    string
	Float32 Set[float32]
	Float64 Set[float64]

	WidenFloat16, WidenBFloat16   func(dst []float32, src []uint16)
	NarrowFloat16, NarrowBFloat16 func(dst []uint16, src []float32)
	Uniform                       func(dst []float32, key, block uint64)
}

// Paths lists what this processor can run, the twins first and the fastest last.
var Paths = append([]*Path{twins()}, vectorPaths()...)

// Best is the path in use.
var Best = Paths[len(Paths)-1]

// For returns the fastest routines for T.
func For[T Float]() *Set[T] {
	if s, ok := any(&Best.Float32).(*Set[T]); ok {
		return s
	}
	return any(&Best.Float64).(*Set[T])
}

func twins() *Path {
	return &Path{
		Name: "go", Float32: twinSet[float32](), Float64: twinSet[float64](),
		WidenFloat16: widenFloat16, WidenBFloat16: widenBFloat16,
		NarrowFloat16: narrowFloat16, NarrowBFloat16: narrowBFloat16,
		Uniform: uniform,
	}
}

func twinSet[T Float]() Set[T] {
	return Set[T]{
		Lanes: twinLanes, Tiles: []Tile[T]{tile[T], tile[T], tile[T], tile[T]},
		Abs: abs[T], Sqrt: sqrt[T], Exp: exp[T], Log: log[T], Tanh: tanh[T], Sigmoid: sigmoid[T], GELU: gelu[T],
		Add: add[T], Sub: sub[T], Mul: mul[T], Div: div[T], Maximum: maximum[T], Minimum: minimum[T],
		Gate: gate[T], TanhGrad: tanhGrad[T], SigmoidGrad: sigmoidGrad[T], GELUGrad: geluGrad[T],
		MulAdd: mulAdd[T], Leaky: leaky[T], Between: between[T], Drop: drop[T],
		ScaleShift: scaleShift[T], AddScaled: addScaled[T],
		Sum: sum[T], Max: largest[T], Dot: dot[T],
		PoolMax: poolMax[T], PoolRoute: poolRoute[T], PoolAdd: poolAdd[T],
		Flush: flushAll[T], Adam: adam[T], AMSGrad: amsGrad[T],
		Transpose: transpose[T], CopyMatrix: copyMatrix[T], Peak: peak[T],
		MaxRows: maxRows[T], MulRows: mulRows[T], MulAddRows: mulAddRows[T], ExpRows: expRows[T], SoftmaxGradRows: softmaxGradRows[T],
		WinogradInput: winogradInput[T], WinogradOutput: winogradOutput[T], WinogradGradient: winogradGradient[T], Correlate: correlate[T],
	}
}
