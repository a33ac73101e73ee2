package cuda

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/dl"
	"github.com/ferry/ferry/internal/fault"
)

// These are from cublas_api.h and library_types.h.
const (
	computeFloat32, computeFloat64, computeTF32 = 68, 70, 77
	defaultAlgorithm                            = ^uintptr(0) // -1
	// noNarrowSums keeps the partial sums of halves in float32.
	noNarrowSums                = 16
	notInitialized, allocFailed = 1, 3
)

var libraryTypes = map[device.DType]uintptr{
	device.Float32: 0, device.Float64: 1, device.Float16: 2, device.BFloat16: 14,
}

// A blas is one GPU's cuBLAS. With one handle, one stream and a workspace of its own, its results repeat bit for bit,
// and its calls can be captured. The GPU's lock guards it.
type blas struct {
	handle    uintptr // zero without cuBLAS
	gemm      dl.Func
	about     string
	workspace block
	light     lightBLAS
}

// open takes the first candidate that is there. It fails if that does not start, since going on without it would change
// a resumed run's bits.
func (l *blas) open(g *gpu) error {
	l.about = "without cuBLAS"
	switch chosen := os.Getenv("FERRY_CUBLAS"); chosen {
	case "off":
	case "":
		for _, name := range blasCandidates(int(driverVersion), g.capability) {
			if library, err := dl.Open(name); err == nil {
				return l.start(g, library, name)
			}
		}
	default:
		library, err := dl.Open(chosen)
		if err == nil {
			err = l.start(g, library, chosen)
		}
		if err != nil {
			return fmt.Errorf("FERRY_CUBLAS must be off, or a cuBLAS that suits the driver: %w", err)
		}
	}
	return nil
}

func (l *blas) start(g *gpu, library dl.Library, name string) error {
	var create, setStream, setMode, setWorkspace dl.Func
	if err := library.Bind(map[string]*dl.Func{
		"cublasCreate_v2":            &create,
		"cublasSetStream_v2":         &setStream,
		"cublasSetWorkspace_v2":      &setWorkspace,
		"cublasSetMathMode":          &setMode,
		"cublasGemmStridedBatchedEx": &l.gemm,
	}); err != nil {
		return fmt.Errorf("%s is not a cuBLAS; FERRY_CUBLAS=off does without it: %w", name, err)
	}
	var handle uintptr
	result := create.Call(uintptr(unsafe.Pointer(&handle)))
	if result == notInitialized {
		return fmt.Errorf("%s did not start, which nearly always means that the GPU is %w; "+
			"free it of other programs, or set FERRY_CUBLAS=off", name, fault.ErrOutOfMemory)
	}
	if result != 0 {
		return blasError(result)
	}
	// These are the sizes that the library's manual recommends, unless they are much of the GPU.
	l.workspace.size = 4 << 20
	if g.capability >= 90 {
		l.workspace.size = 32 << 20
	}
	_, total := g.memoryInfo()
	l.workspace.size = min(l.workspace.size, powerOfTwo(total/128))
	if err := g.allocate(&l.workspace); err != nil {
		return err
	}
	// Setting the stream would take the workspace away again.
	if err := blasError(cmp.Or(
		setStream.Call(handle, g.stream),
		setMode.Call(handle, noNarrowSums),
		setWorkspace.Call(handle, uintptr(l.workspace.address), uintptr(l.workspace.size)),
	)); err != nil {
		return err
	}
	l.handle, l.about = handle, "with "+name
	l.light.open(library, name)
	return nil
}

func blasError(result int32) error {
	switch result {
	case 0:
		return nil
	case allocFailed:
		return fmt.Errorf("cuBLAS: %w; %s", fault.ErrOutOfMemory, advice[outOfMemory])
	}
	return fmt.Errorf("cuBLAS failed with status %d; FERRY_CUBLAS=off does without it", result)
}

// The factors of the product and of what out held. The library reads them during the call.
var (
	factors32 = [2]float32{0, 1}
	factors64 = [2]float64{0, 1}
)

// A blasMatrix is matrices as cuBLAS takes them.
type blasMatrix struct {
	address, dtype, leading, memberStep uintptr
	// operation is CUBLAS_OP_T for one that is transposed.
	operation uintptr
}

// blasMatrixOf needs one step between the members, and contiguous rows or columns.
func blasMatrixOf(m matrices) (_ blasMatrix, ok bool) {
	members, membersFit := single(m.members)
	across, rowsFit := single(m.rows)
	along, colsFit := single(m.cols)
	if !membersFit || !rowsFit || !colsFit || m.window != nil || members.step < 0 {
		return blasMatrix{}, false
	}
	for operation := range uintptr(2) {
		leading := across.step
		if across.size == 1 {
			leading = along.size
		}
		if (along.step == 1 || along.size == 1) && leading >= along.size {
			return blasMatrix{
				address: uintptr(m.array().address), dtype: libraryTypes[m.DType],
				leading: uintptr(leading), memberStep: uintptr(members.step), operation: operation,
			}, max(leading, members.size, across.size) <= math.MaxInt32
		}
		across, along = along, across
	}
	return blasMatrix{}, false
}

// A gemm computes c = a·b, or adds that to c or to a bias, for a batch of [m, k] times [k, n] in column-major order.
// It has no padding, since its bytes are part of a plan's name.
type gemm struct {
	a, b, c                       blasMatrix
	batch, m, n, k, compute, beta uintptr
	// A product with a bias has the number of its lightPlan, from one.
	bias, plan uintptr
}

func (g *gemm) factors() (alpha, beta unsafe.Pointer) {
	if g.compute == computeFloat64 {
		return unsafe.Pointer(&factors64[1]), unsafe.Pointer(&factors64[g.beta])
	}
	return unsafe.Pointer(&factors32[1]), unsafe.Pointer(&factors32[g.beta])
}

func (l *blas) run(g *gemm, stream uintptr) error {
	if g.plan != 0 {
		return blasError(l.light.run(g, &l.workspace, stream))
	}
	alpha, beta := g.factors()
	return blasError(l.gemm.Call(l.handle,
		g.a.operation, g.b.operation,
		g.m, g.n, g.k,
		uintptr(alpha),
		g.a.address, g.a.dtype, g.a.leading, g.a.memberStep,
		g.b.address, g.b.dtype, g.b.leading, g.b.memberStep,
		uintptr(beta),
		g.c.address, g.c.dtype, g.c.leading, g.c.memberStep,
		g.batch, g.compute, defaultAlgorithm))
}

// gemmOf is nil if cuBLAS cannot compute the product. It leaves out the start.
func (j *job) gemmOf(p *product) *gemm {
	dtype := p.a.DType
	dtypesFit := p.b.DType == dtype && (p.out.DType == dtype || p.out.DType == dtype.Compute())
	if !j.Uses(CuBLAS) || !dtypesFit || dtype == device.BFloat16 && j.capability < 80 {
		return nil
	}
	result, resultFits := blasMatrixOf(p.out)
	left, leftFits := blasMatrixOf(p.a)
	right, rightFits := blasMatrixOf(p.b)
	batch, rows, cols, depth := p.sizes()
	if !resultFits || !leftFits || !rightFits || result.operation != 0 || depth == 0 {
		return nil
	}
	// The library's matrices are column-major, so to it this is outᵀ = bᵀ·aᵀ.
	g := &gemm{
		a: right, b: left, c: result,
		batch: uintptr(batch), m: uintptr(cols), n: uintptr(rows), k: uintptr(depth), compute: computeFloat32,
	}
	switch {
	case dtype == device.Float64:
		g.compute = computeFloat64
	case dtype == device.Float32 && j.Uses(TF32):
		g.compute = computeTF32
	}
	return g
}

// libraryProduct reports false, with the result untouched, if cuBLAS is not to compute p.
func (j *job) libraryProduct(p *product) bool {
	g := j.gemmOf(p)
	if g == nil || !j.trusts(CuBLAS, kernel{"gemm", p.a.DType}) {
		return false
	}
	if p.start.isPresent() && !j.fuseBias(g, p) {
		g.beta = 1
		if p.start.array() != p.out.array() {
			j.copy(p.out.view(), p.start.shapedLike(p.out))
		}
	}
	if j.err == nil {
		j.err = j.queueProduct(g, j.onTrial)
	}
	return true
}
