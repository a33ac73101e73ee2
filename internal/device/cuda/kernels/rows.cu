// Softmax and normalisation. A team of lanes threads shares each row, a quad at a time.

// A Row past the last has no elements, and its threads only keep the others company.
struct Row {
  i64 index, start, n;
  int lane, lanes;
};

INLINE Row rowOf(i64 rows, i64 n, int lanes) {
  i64 index = i64(blockIdx.x) * (threads / lanes) + threadIdx.x / lanes;
  return {index, index * n, index < rows ? n : 0, int(threadIdx.x % lanes), lanes};
}

#define QUADS(col, row, width) _Pragma("unroll 1") for (i64 col = row.lane * quad; col < width; col += row.lanes * quad)
#define WITHIN(k, left) _Pragma("unroll") for (int k = 0; k < quad; k++) if (k < left)

template <class T> INLINE T rowSum(const Row& r, T x) {
  return across(x, r.lane, r.lanes, 1, [](T p, T q) { return p + q; });
}

INLINE i64 visible(const SoftmaxArgs& a, const Row& r) { return a.height ? lesser(r.n, r.index % a.height + 1) : r.n; }

template <class T> INLINE void softmax(const SoftmaxArgs& a) {
  Row r = rowOf(a.rows, a.n, a.lanes);
  i64 width = visible(a, r);
  T x[quad], scale = a.scale, peak = -infinity(), total = 0;
  QUADS(col, r, width) {
    loadQuad(x, a.x, r.start + col, 1, width - col);
    WITHIN(k, width - col) peak = greater(peak, x[k]);
  }
  peak = across(peak, r.lane, r.lanes, 1, [](T p, T q) { return greater(p, q); });
  QUADS(col, r, width) {
    loadQuad(x, a.x, r.start + col, 1, width - col);
    WITHIN(k, width - col) total += exp((x[k] - peak) * scale);
  }
  total = rowSum(r, total);
  T logTotal = log(total), inverse = 1 / total;
  if (a.masked && peak == -infinity()) width = 0;
  QUADS(col, r, r.n) {
    loadQuad(x, a.x, r.start + col, 1, width - col);
    WITHIN(k, width - col) x[k] = a.log ? (x[k] - peak) * scale - logTotal : exp((x[k] - peak) * scale) * inverse;
    storeQuad(a.out, r.start + col, 1, r.n - col, x);
  }
}

template <class T> INLINE void softmaxGradient(const SoftmaxArgs& a) {
  Row r = rowOf(a.rows, a.n, a.lanes);
  i64 width = visible(a, r);
  T y[quad], g[quad], total = 0;
  QUADS(col, r, width) {
    loadQuad(y, a.x, r.start + col, 1, width - col);
    loadQuad(g, a.grad, r.start + col, 1, width - col);
    WITHIN(k, width - col) total += a.log ? g[k] : g[k] * y[k];
  }
  total = rowSum(r, total);
  QUADS(col, r, r.n) {
    loadQuad(y, a.x, r.start + col, 1, width - col);
    loadQuad(g, a.grad, r.start + col, 1, width - col);
    WITHIN(k, width - col) g[k] = T(a.scale) * (a.log ? g[k] - exp(y[k]) * total : (g[k] - total) * y[k]);
    storeQuad(a.out, r.start + col, 1, r.n - col, g);
  }
}

// byColumn reads a weight or a bias, which may be absent.
template <class T> INLINE void byColumn(T (&x)[quad], const Array& from, i64 col, i64 n, T absent) {
  if (from.address) loadQuad(x, from, col, 1, n - col);
  else for (int k = 0; k < quad; k++) x[k] = absent;
}

template <class T> INLINE void normalize(const NormalizeArgs& a) {
  Row r = rowOf(a.rows, a.n, a.lanes);
  T x[quad], weight[quad], bias[quad], mean = 0, squares = 0;
  if (a.center) {
    QUADS(col, r, r.n) {
      loadQuad(x, a.x, r.start + col, 1, r.n - col);
      WITHIN(k, r.n - col) mean += x[k];
    }
    mean = rowSum(r, mean) / T(a.n);
  }
  QUADS(col, r, r.n) {
    loadQuad(x, a.x, r.start + col, 1, r.n - col);
    WITHIN(k, r.n - col) squares += (x[k] - mean) * (x[k] - mean);
  }
  T inverse = 1 / sqrt(rowSum(r, squares) / T(a.n) + T(a.eps));
  if (r.n && r.lane == 0) {
    store(a.stats, 2 * r.index, mean);
    store(a.stats, 2 * r.index + 1, inverse);
  }
  QUADS(col, r, r.n) {
    loadQuad(x, a.x, r.start + col, 1, r.n - col);
    byColumn(weight, a.weight, col, r.n, T(1));
    byColumn(bias, a.bias, col, r.n, T(0));
    WITHIN(k, r.n - col) x[k] = (x[k] - mean) * inverse * weight[k] + bias[k];
    storeQuad(a.y, r.start + col, 1, r.n - col, x);
  }
}

template <class T> INLINE void normalizeGradient(const NormalizeArgs& a) {
  Row r = rowOf(a.rows, a.n, a.lanes);
  T mean = r.n ? load<T>(a.stats, 2 * r.index) : 0, inverse = r.n ? load<T>(a.stats, 2 * r.index + 1) : 0;
  T unit[quad], g[quad], weight[quad], plain = 0, weighted = 0;
  auto read = [&](i64 col) {
    loadQuad(unit, a.x, r.start + col, 1, r.n - col);
    loadQuad(g, a.y, r.start + col, 1, r.n - col);
    byColumn(weight, a.weight, col, r.n, T(1));
    for (int k = 0; k < quad; k++) unit[k] = (unit[k] - mean) * inverse;
  };
  bool input = a.pass == Pass::InputGradient;
  if (input) {
    QUADS(col, r, r.n) {
      read(col);
      WITHIN(k, r.n - col) plain += g[k] * weight[k], weighted += g[k] * weight[k] * unit[k];
    }
    plain = a.center ? rowSum(r, plain) / T(a.n) : 0;
    weighted = rowSum(r, weighted) / T(a.n);
  }
  QUADS(col, r, r.n) {
    read(col);
    WITHIN(k, r.n - col) g[k] = input ? (g[k] * weight[k] - plain - unit[k] * weighted) * inverse : g[k] * unit[k];
    storeQuad(a.grad, r.start + col, 1, r.n - col, g);
  }
}

FOR_FLOATS(softmax, SoftmaxArgs)
FOR_FLOATS(softmaxGradient, SoftmaxArgs)
FOR_FLOATS(normalize, NormalizeArgs)
FOR_FLOATS(normalizeGradient, NormalizeArgs)
