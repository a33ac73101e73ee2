package cuda

// Only cuBLASLt, the library below cuBLAS, adds a bias as it writes a product. It wants descriptions of the product and
// of each matrix, and an algorithm that it has chosen for them, so those are made once for each shape. The constants
// and the structs are from cublasLt.h.

import (
	"cmp"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/dl"
)

const (
	productTransposeA, productTransposeB, productEpilogue, productBias = 3, 4, 7, 8
	epilogueBias                                                       = 4
	preferWorkspace, preferReductions                                  = 1, 3
	// reduceInComputeType is the one way to split a sum that neither rounds its parts nor adds them in place.
	reduceInComputeType = 2
	// lightAlignment is what the library's choice assumes of every address.
	lightAlignment = 256
)

type lightBLAS struct {
	handle, preference                                    uintptr // zero without the library
	createProduct, describeProduct, createLayout          dl.Func
	createPreference, describePreference, choose, product dl.Func

	plans []lightPlan
	// numbers count the plans from one. Zero is for a shape that the library has no algorithm for.
	numbers map[gemm]uintptr
}

type lightPlan struct {
	product, a, b, c uintptr
	choice           *heuristicResult
}

type heuristicResult struct {
	algorithm [8]uint64
	_         [4]uint64
}

// open leaves the handle at zero if the library is not there. A bias is then copied into the result first.
func (l *lightBLAS) open(library dl.Library, name string) {
	if runtime.GOOS == "windows" { // elsewhere a library's symbols include those of what it needs
		var err error
		library, err = dl.Open(strings.Replace(name, "cublas64", "cublasLt64", 1))
		if err != nil {
			return
		}
	}
	var create dl.Func
	if library.Bind(map[string]*dl.Func{
		"cublasLtCreate":                       &create,
		"cublasLtMatmulDescCreate":             &l.createProduct,
		"cublasLtMatmulDescSetAttribute":       &l.describeProduct,
		"cublasLtMatrixLayoutCreate":           &l.createLayout,
		"cublasLtMatmulPreferenceCreate":       &l.createPreference,
		"cublasLtMatmulPreferenceSetAttribute": &l.describePreference,
		"cublasLtMatmulAlgoGetHeuristic":       &l.choose,
		"cublasLtMatmul":                       &l.product,
	}) == nil && l.createPreference.Call(uintptr(unsafe.Pointer(&l.preference))) == 0 {
		create.Call(uintptr(unsafe.Pointer(&l.handle)))
		l.numbers = map[gemm]uintptr{}
	}
}

func setAttribute[V uint32 | uint64](set dl.Func, object, attribute uintptr, value V) int32 {
	return set.Call(object, attribute, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value))
}

// newPlan returns its number. The library looks at the alignment of a bias.
func (l *lightBLAS) newPlan(g gemm, bias uintptr, workspace *block) uintptr {
	plan := lightPlan{choice: new(heuristicResult)}
	layout := func(to *uintptr, m blasMatrix, rows, cols uintptr) int32 {
		if m.operation != 0 {
			rows, cols = cols, rows
		}
		return l.createLayout.Call(uintptr(unsafe.Pointer(to)), m.dtype, rows, cols, m.leading)
	}
	scaleType := libraryTypes[device.Float32]
	if g.compute == computeFloat64 {
		scaleType = libraryTypes[device.Float64]
	}
	var found int32
	failed := cmp.Or(
		l.createProduct.Call(uintptr(unsafe.Pointer(&plan.product)), g.compute, scaleType),
		layout(&plan.a, g.a, g.m, g.k), layout(&plan.b, g.b, g.k, g.n), layout(&plan.c, g.c, g.m, g.n),
	) != 0 || cmp.Or(
		setAttribute(l.describeProduct, plan.product, productTransposeA, uint32(g.a.operation)),
		setAttribute(l.describeProduct, plan.product, productTransposeB, uint32(g.b.operation)),
		setAttribute(l.describeProduct, plan.product, productEpilogue, uint32(epilogueBias)),
		setAttribute(l.describeProduct, plan.product, productBias, uint64(bias)),
		setAttribute(l.describePreference, l.preference, preferWorkspace, uint64(workspace.size)),
		setAttribute(l.describePreference, l.preference, preferReductions, uint32(reduceInComputeType)),
	) != 0 || l.choose.Call(l.handle, plan.product, plan.a, plan.b, plan.c, plan.c, l.preference,
		1, uintptr(unsafe.Pointer(plan.choice)), uintptr(unsafe.Pointer(&found))) != 0

	if failed || found == 0 {
		return 0
	}
	l.plans = append(l.plans, plan)
	return uintptr(len(l.plans))
}

func (l *lightBLAS) run(g *gemm, workspace *block, stream uintptr) int32 {
	plan := &l.plans[g.plan-1]
	if result := setAttribute(l.describeProduct, plan.product, productBias, uint64(g.bias)); result != 0 {
		return result
	}
	alpha, beta := g.factors()
	return l.product.Call(l.handle, plan.product,
		uintptr(alpha), g.a.address, plan.a, g.b.address, plan.b,
		uintptr(beta), g.c.address, plan.c, g.c.address, plan.c,
		uintptr(unsafe.Pointer(plan.choice)), uintptr(workspace.address), uintptr(workspace.size), stream)
}

// fuseBias makes g add p's start, and reports whether it could.
func (j *job) fuseBias(g *gemm, p *product) bool {
	rows, rowsFit := single(p.start.rows)
	cols, colsFit := single(p.start.cols)
	isBias := rowsFit && colsFit && rows.step == 0 && cols.step == 1 && g.batch == 1
	dtype, bias := p.out.DType, uintptr(p.start.array().address)
	isAligned := (g.a.address|g.b.address|g.c.address|bias)%lightAlignment == 0
	if !isBias || !isAligned || p.start.DType != dtype || p.a.DType != dtype ||
		!j.trusts(FusedBias, kernel{"gemmWithBias", dtype}) {
		return false
	}
	shape := *g
	shape.a.address, shape.b.address, shape.c.address = 0, 0, 0
	j.Lock()
	defer j.Unlock()
	light := &j.blas.light
	if _, isKnown := light.numbers[shape]; !isKnown {
		j.err = cmp.Or(j.err, j.current(func() error {
			light.numbers[shape] = light.newPlan(shape, bias, &j.blas.workspace)
			return nil
		}))
	}
	if light.numbers[shape] == 0 {
		return false
	}
	g.bias, g.plan = bias, light.numbers[shape]
	return true
}
