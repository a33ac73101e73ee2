package cuda

import (
	"math"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/op"
)

func init() { implement((*job).matMul) }

func (j *job) matMul(spec *op.MatMulKernel) {
	if spec.Out.Len() == 0 {
		return
	}
	out := j.walkableLike(spec.Out)
	p := &product{out: lastTwo(out), a: lastTwo(j.walkable(spec.A)), b: lastTwo(j.walkable(spec.B))}
	batch, rows, cols, depth := p.sizes()
	p.start = byColumn(spec.Bias, 1, cols)
	if order.IsLongColumn(rows, cols) {
		rows, cols = cols, rows
	}
	p.slices = order.Slices(batch, rows, cols, depth)
	j.multiply(p)
	j.copy(spec.Out, out)
}

// A product is out = start + a·b. start may be absent or out itself, and has steps of zero where it repeats.
type product struct {
	out, a, b, start matrices
	// In exact mode the sums are cut into slices, or have several chains, as in package order. Zero means one.
	slices, chains int
	// clearsSign turns a result of -0 into 0, in exact mode.
	clearsSign bool
}

func (p *product) sizes() (batch, rows, cols, depth int) {
	return lengthOf(p.a.members), lengthOf(p.a.rows), lengthOf(p.b.cols), lengthOf(p.a.cols)
}

// A tiling is a kernel for products, and the part of the result that one of its blocks computes.
type tiling struct {
	kernel
	// height is zero for the kernel that gives each result threads of its own.
	height, width int
	// run is how many elements of a factor it would like to read at once.
	run, sharedBytes int
}

// mostNarrowColumns is where a tile would be mostly idle.
const mostNarrowColumns = 4

// tilingOf goes by shape alone, but for what the GPU has.
func (j *job) tilingOf(p *product) tiling {
	const leastTensorWork, enoughLargeTiles = 1 << 15, 128
	batch, rows, cols, depth := p.sizes()
	dtype := p.a.DType
	if cols <= mostNarrowColumns || rows*cols*depth <= 4*threads {
		return tiling{kernel: kernel{"narrowProduct", dtype.Compute()}, run: quad}
	}
	suitsTensorCores := p.b.DType == dtype && (dtype.IsHalf() || dtype == device.Float32 && j.Uses(TF32))
	if t := tensorTiling(dtype, cols); suitsTensorCores && rows*cols*depth >= leastTensorWork &&
		j.trusts(TensorProducts, t.kernel) {
		return t
	}
	const large = 2 * tileSide
	tiles := batch * ceilDiv(rows, large) * ceilDiv(cols, large)
	if dtype != device.Float64 && min(rows, cols) >= large && tiles >= enoughLargeTiles {
		return tiling{kernel: kernel{"largeProduct", device.Float32}, height: large, width: large, run: quad}
	}
	return tiling{kernel: kernel{"product", dtype.Compute()}, height: tileSide, width: tileSide, run: quad}
}

// tensorTiling has the sizes of TensorShared in kernels/tensor_product.cuh.
func tensorTiling(dtype device.DType, cols int) tiling {
	const runBytes, tableBytes, tileAndSourceBytes, panelBytes = 16, 12 << 10, 112, 60 << 10
	t := tiling{kernel: kernel{"tensorProduct128", dtype}, height: tensorTileSide, width: 128}
	t.run = runBytes / dtype.Size()
	if cols <= 64 {
		t.name, t.width = "tensorProduct64", 64
	}
	t.sharedBytes = tableBytes + tileAndSourceBytes + max(panelBytes, tensorTileSide*(t.width+8)*device.Float32.Size())
	return t
}

// gridFor is for a product whose sums have so many parts.
func (t tiling) gridFor(p *product, parts int) grid {
	batch, rows, cols, _ := p.sizes()
	if t.height == 0 {
		return gridFor(parts * batch * rows * cols * max(p.chains, 1))
	}
	return grid{parts * batch * ceilDiv(rows, t.height) * ceilDiv(cols, t.width), threads, t.sharedBytes}
}

// A slicing cuts a sum of so many units of terms into nearly equal parts. A launch takes count of them, from first on,
// and its factors start with that one.
type slicing struct{ parts, units, unit, first, count int }

func (s slicing) start(part int) int { return part * s.units / s.parts * s.unit }

func (j *job) multiply(p *product) {
	batch, rows, cols, depth := p.sizes()
	if batch*rows*cols == 0 || p.chains <= 1 && j.libraryProduct(p) {
		return
	}
	t := j.tilingOf(p)
	s := slicing{parts: max(p.slices, 1), units: depth, unit: 1}
	if !j.exact {
		// A few blocks with a long sum would leave most of the GPU idle.
		const enoughBlocks, shortestPart, unit = 256, 256, 32
		parts := max(1, min(enoughBlocks/t.gridFor(p, 1).blocks, depth/shortestPart))
		s = slicing{parts: parts, units: ceilDiv(depth, unit), unit: unit}
	}
	s.count = s.parts
	// The kernels convert halves, but no other dtypes.
	if s.parts == 1 && p.out.DType.Compute() == p.a.DType.Compute() {
		j.launchProduct(t, p, s)
		return
	}

	defer j.release(len(j.loans))
	partial := j.temporary(p.a.DType.Compute(), s.parts, batch, rows, cols)
	whole := p.out.view()
	sums := j.contiguousLike(whole)
	sliced := *p
	sliced.out = lastTwo(partial)
	j.launchProduct(t, &sliced, s)
	j.fold(device.Sum, sums, partial, s.parts, sums.Len())
	j.copy(whole, sums)
}

// launchProduct writes the result of each part of the sums as further members of out.
func (j *job) launchProduct(t tiling, p *product, s slicing) {
	batch, rows, cols, depth := p.sizes()
	args := &productArgs{
		factors: [2]operand{operandOf(p.a), operandOf(p.b.transposed())}, out: operandOf(p.out), start: operandOf(p.start),
		sizes: [2]int64{int64(rows), int64(cols)}, depth: int64(depth),
		batch: divisorOf(batch), chains: int64(max(p.chains, 1)),
		rowTiles: divisorOf(ceilDiv(rows, max(t.height, 1))), colTiles: divisorOf(ceilDiv(cols, max(t.width, 1))),
		cuts: cuts{
			first: int64(s.first), count: int64(s.count),
			units: int64(s.units), unit: int64(s.unit), base: int64(s.start(s.first)),
			parts: divisorOf(s.parts),
		},
		zero: math.Copysign(0, -1), // which changes no number that it is added to
	}
	if p.clearsSign {
		args.zero = 0
	}
	cutsRuns := s.parts > 1 && s.unit%t.run != 0 && s.units%(s.parts*t.run) != 0
	for i := range args.factors {
		factor := &args.factors[i]
		factor.orient()
		if !cutsRuns || factor.alongTerms == 0 {
			factor.findRuns(t.run)
		}
	}
	args.out.findRuns(quad)
	if p.start.isPresent() {
		args.start.findRuns(quad)
	}
	j.launch(t.kernel, t.gridFor(p, s.count), bytesOf(args), nil)
}
