// The parts of cuBLAS and cuBLASLt that ferry calls, as their manual defines them.

#include "../kernels/common.cuh"

namespace {

enum Status { NotStarted = 1, BadValue = 7, WrongArchitecture = 8, Unsupported = 15 };
enum Compute { InFloat32 = 68, InFloat64 = 70, InTF32 = 77 };

struct Handle {
  Context* context;
  Stream* stream = nullptr;
  u64 workspace = 0;
};

// A BlasMatrix is column-major.
struct BlasMatrix {
  Array data;
  i64 leading, memberStep;
  bool transposed;

  i64 offset(i64 member, i64 row, i64 col) const {
    return member * memberStep + (transposed ? col + row * leading : row + col * leading);
  }
};

Array arrayOf(u64 address, int type) {
  std::map<int, i64> dtypes = {{0, DType::Float32}, {1, DType::Float64}, {2, DType::Float16}, {14, DType::BFloat16}};
  return {address, dtypes[type]};
}

struct Gemm {
  BlasMatrix a, b, c;
  int m, n, k, batch, compute;
  Array bias = {};
};

template <class T> void multiply(const Gemm& g, T alpha, T beta) {
  runningKernel = "cuBLAS";
  auto factor = [&](const BlasMatrix& from, i64 member, i64 row, i64 col) {
    T x = load<T>(from.data, from.offset(member, row, col));
    return g.compute == InTF32 ? T(__uint_as_float(roundToTF32(x))) : x;
  };
  std::vector<T> left(i64(g.m) * g.k), sums(g.m);
  for (int member = 0; member < g.batch; member++) {
    for (i64 i = 0; i < i64(left.size()); i++) left[i] = factor(g.a, member, i % g.m, i / g.m);
    for (int col = 0; col < g.n; col++) {
      std::fill(sums.begin(), sums.end(), T(0));
      for (i64 term = 0; term < g.k; term++) {
        T right = factor(g.b, member, term, col);
        for (int row = 0; row < g.m; row++) sums[row] += left[term * g.m + row] * right;
      }
      for (int row = 0; row < g.m; row++) {
        i64 place = g.c.offset(member, row, col);
        T start = beta == 0 ? 0 : beta * load<T>(g.c.data, place);
        store(g.c.data, place, alpha * sums[row] + start + (g.bias.address ? load<T>(g.bias, row) : 0));
      }
    }
  }
}

int enqueueGemm(const Gemm& g, const void* alpha, const void* beta, Stream* stream, u64 workspace) {
  auto isLaidOut = [](const BlasMatrix& x, int rows, int cols) {
    return x.leading >= std::max(1, x.transposed ? cols : rows);
  };
  if (!isOurs(stream) || std::min({g.m, g.n, g.k, g.batch}) < 0) return BadValue;
  if (!isLaidOut(g.a, g.m, g.k) || !isLaidOut(g.b, g.k, g.n) || !isLaidOut(g.c, g.m, g.n)) return BadValue;
  i64 in = g.a.data.dtype, out = g.c.data.dtype;
  bool wide = in == DType::Float64;
  bool computes = g.compute == (wide ? InFloat64 : InFloat32) || (g.compute == InTF32 && in == DType::Float32);
  if (!in || in != g.b.data.dtype || !computes || (out != in && (wide || out != DType::Float32))) return Unsupported;
  if (in == DType::BFloat16 && capability() < 8) return WrongArchitecture;
  if (isBroken("library")) return Unsupported;
  // Without a workspace of the caller's, the library would allocate within the graph.
  if (problem(workspace, 1, 256, indexOf(current)) && spoilsCapture(stream)) return Unsupported;

  counters["launches"] += !stream->capture;
  const char* name = g.bias.address ? "productsWithBias" : "products";
  auto value = [=](const void* p) { return wide ? *static_cast<const double*>(p) : *static_cast<const float*>(p); };
  return enqueue(stream, [g, wide, x = value(alpha), y = value(beta), count = &counters[name], skip = isBroken(name)] {
    ++*count;
    if (!skip) wide ? multiply<double>(g, x, y) : multiply<float>(g, x, y);
  });
}

}  // namespace

// The real one reports a full GPU in this way too.
API cublasCreate_v2(Handle** handle) {
  IN_CONTEXT;
  if (counters["allowed"] == 0) return NotStarted;
  *handle = new Handle{current};
  return Success;
}

// This also forgets the workspace.
API cublasSetStream_v2(Handle* handle, Stream* stream) {
  *handle = {handle->context, stream};
  return Success;
}

API cublasSetWorkspace_v2(Handle* handle, u64 workspace, size_t) {
  handle->workspace = workspace;
  return workspace % 256 ? BadValue : 0;
}

API cublasSetMathMode(Handle*, int mode) { return mode == 0 || mode == 16 ? 0 : BadValue; }

API cublasGemmStridedBatchedEx(Handle* handle, int transposeA, int transposeB, int m, int n, int k, const void* alpha,
                               u64 a, int typeA, int lda, i64 strideA, u64 b, int typeB, int ldb, i64 strideB,
                               const void* beta, u64 c, int typeC, int ldc, i64 strideC, int batch, int compute,
                               int algorithm) {
  IN_CONTEXT;
  if (handle->context != current || algorithm != -1 || (transposeA | transposeB) & ~1) return BadValue;
  Gemm g = {{arrayOf(a, typeA), lda, strideA, transposeA == 1},
            {arrayOf(b, typeB), ldb, strideB, transposeB == 1},
            {arrayOf(c, typeC), ldc, strideC, false},
            m, n, k, batch, compute};
  return enqueueGemm(g, alpha, beta, handle->stream, handle->workspace);
}

namespace {

// A Description is of a product or of preferences, by the numbers of their attributes.
struct Description {
  std::map<int, size_t> sizes;
  std::map<int, u64> values;
};

enum { ComputeType = 0, TransposeA = 3, TransposeB = 4, Epilogue = 7, BiasPointer = 8 };
enum { MostWorkspace = 1, ReductionSchemes = 3 };

struct Layout {
  int type;
  i64 rows, cols, leading;
};

int describe(Description* d, int attribute, const void* value, size_t size) {
  if (d->sizes[attribute] != size) return BadValue;
  d->values[attribute] = 0;
  memcpy(&d->values[attribute], value, size);
  return Success;
}

}  // namespace

API cublasLtCreate(Handle** handle) { return cublasCreate_v2(handle); }

API cublasLtMatmulDescCreate(Description** d, int compute, int scaleType) {
  *d = new Description{{{TransposeA, 4}, {TransposeB, 4}, {Epilogue, 4}, {BiasPointer, 8}}, {{ComputeType, compute}}};
  return scaleType == (compute == InFloat64) ? 0 : BadValue;
}

API cublasLtMatmulPreferenceCreate(Description** d) {
  *d = new Description{{{MostWorkspace, 8}, {ReductionSchemes, 4}}};
  return Success;
}

API cublasLtMatmulDescSetAttribute(Description* d, int attribute, const void* value, size_t size) {
  return describe(d, attribute, value, size);
}

API cublasLtMatmulPreferenceSetAttribute(Description* d, int attribute, const void* value, size_t size) {
  return describe(d, attribute, value, size);
}

API cublasLtMatrixLayoutCreate(Layout** layout, int type, u64 rows, u64 cols, i64 leading) {
  *layout = new Layout{type, i64(rows), i64(cols), leading};
  return leading >= i64(rows) ? 0 : BadValue;
}

// The real one has no algorithm for some shapes. Here those are results of a single column.
API cublasLtMatmulAlgoGetHeuristic(Handle*, Description*, Layout*, Layout*, Layout*, Layout* d, Description*, int wanted,
                                   u64* results, int* found) {
  IN_CONTEXT;
  *found = wanted > 0 && d->cols > 1;
  if (*found) std::fill_n(results, 12, 1);
  return *found ? 0 : Unsupported;
}

API cublasLtMatmul(Handle*, Description* product, const void* alpha, u64 a, Layout* ofA, u64 b, Layout* ofB,
                   const void* beta, u64 c, Layout* ofC, u64 d, Layout* ofD, const u64* algorithm, u64 workspace, size_t,
                   Stream* stream) {
  IN_CONTEXT;
  constexpr int addsBias = 4;
  std::map<int, u64>& values = product->values;
  bool transposeA = values[TransposeA], transposeB = values[TransposeB];
  int m = transposeA ? ofA->cols : ofA->rows, k = transposeA ? ofA->rows : ofA->cols;
  int depth = transposeB ? ofB->cols : ofB->rows, n = transposeB ? ofB->rows : ofB->cols;
  bool fits = depth == k && ofD->rows == m && ofD->cols == n && c == d && ofC == ofD;
  if (!fits || *algorithm != 1 || values[Epilogue] != addsBias) return BadValue;
  if ((a | b | d | values[BiasPointer]) % 256) return BadValue;
  Gemm g = {{arrayOf(a, ofA->type), ofA->leading, 0, transposeA},
            {arrayOf(b, ofB->type), ofB->leading, 0, transposeB},
            {arrayOf(d, ofD->type), ofD->leading, 0, false},
            m, n, k, 1, int(values[ComputeType]), arrayOf(values[BiasPointer], ofD->type)};
  return enqueueGemm(g, alpha, beta, stream, workspace);
}
