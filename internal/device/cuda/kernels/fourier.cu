// Fourier transforms along the middle axis of [outer, n, inner]. ../fourier.go puts these kernels together.

#include "butterflies.cuh"
#include "complex.cuh"

// A Crossing is one group's inputs and outputs in one column, in a pass that cpu/fft_stockham.go describes.
struct Crossing { i64 group, from, fromStep, to, toStep; };

INLINE Crossing crossingOf(const FourierPassArgs& a, i64 index) {
  i64 column = divMod(index, a.columns), group = divMod(index, a.groups), columns = a.columns.value;
  i64 start = index * a.radix * a.groups.value * columns + column;
  return {group, start + group * columns, a.groups.value * columns, start + group * a.radix * columns, columns};
}

template <class T, int radix> INLINE void butterfly(const FourierPassArgs& a) {
  Crossing c = crossingOf(a, globalThread());
  T x[2 * radix];
#pragma unroll
  for (int j = 0; j < radix; j++) {
    Complex<T> z = loadComplex<T>(a.x, c.from + j * c.fromStep);
    x[2 * j] = z.re, x[2 * j + 1] = z.im;
  }
  if (a.groups.value == 1) {
    T scale = a.scale;
    scaledButterfly(x, &scale);
  } else {
    T twiddles[2 * radix - 2];
#pragma unroll
    for (int k = 0; k < 2 * radix - 2; k++) twiddles[k] = at<T>(a.factors, c.group * (2 * radix - 2) + k);
    twiddledButterfly(x, twiddles);
  }
#pragma unroll
  for (int k = 0; k < radix; k++) storeComplex<T>(a.out, c.to + k * c.toStep, {x[2 * k], x[2 * k + 1]});
}

template <class T> INLINE void butterflyPass(const FourierPassArgs& a) {
  if (globalThread() >= a.count) return;
  switch (a.radix) {
    case 2: return butterfly<T, 2>(a);
    case 3: return butterfly<T, 3>(a);
    case 4: return butterfly<T, 4>(a);
    case 5: return butterfly<T, 5>(a);
    case 8: return butterfly<T, 8>(a);
  }
  __trap();
}

// matrixPass gives each thread one output, which sums the real parts of its inputs and then the imaginary ones.
template <class T> INLINE void matrixPass(const FourierPassArgs& a) {
  i64 k = globalThread(), index = divMod(k, a.count);
  if (k >= a.radix) return;
  Crossing c = crossingOf(a, index);
  i64 side = 2 * a.radix, realRow = (c.group * side + k) * side, imaginaryRow = realRow + a.radix * side;
  Complex<T> y = {0, 0};
  for (i64 j = 0; j < side; j++) {
    u64 plane = j < a.radix ? a.x.re : a.x.im;
    T x = plane ? at<T>(plane, c.from + (j < a.radix ? j : j - a.radix) * c.fromStep) : T(0);
    y = {fused(at<T>(a.factors, realRow + j), x, y.re), fused(at<T>(a.factors, imaginaryRow + j), x, y.im)};
  }
  T scale = a.scale;
  if (scale != 1) y = {fused(y.re, scale, T(0)), fused(y.im, scale, T(0))};
  storeComplex(a.out, c.to + k * c.toStep, y);
}

// fourierMultiply multiplies each line by the conjugate of a table, and cuts it or pads it with zeros. It writes the
// line's matrix of so many rows transposed.
template <class T> INLINE void fourierMultiply(const FourierMultiplyArgs& a) {
  i64 outer = globalThread();
  if (outer >= a.count) return;
  i64 column = divMod(outer, a.inner), point = divMod(outer, a.outLength);
  i64 row = divMod(point, a.height), j = row * a.width + point;
  Complex<T> y = {0, 0};
  if (j < a.xLength) {
    Complex<T> x = loadComplex<T>(a.x, (outer * a.xLength + j) * a.inner.value + column);
    y = correlated(y, x, loadComplex<T>(a.table, j));
  }
  storeComplex(a.out, globalThread(), y);
}

// fourierMirror goes between the transform of a real line's pairs and its own, as cpu/fft_real.go describes it. A thread
// has one frequency and its mirror image.
template <class T> INLINE void fourierMirror(const FourierMirrorArgs& a) {
  i64 outer = globalThread();
  if (outer >= a.count) return;
  i64 column = divMod(outer, a.inner), k = divMod(outer, a.frequencies);
  i64 xLength = a.inverse ? a.n + 1 : a.n, outLength = a.inverse ? a.n : a.n + 1;
  auto read = [&](i64 j) { return loadComplex<T>(a.x, (outer * xLength + j) * a.inner.value + column); };
  auto write = [&](i64 j, T re, T im) {
    storeComplex<T>(a.out, (outer * outLength + j) * a.inner.value + column, {re, im});
  };
  if (k > 0) {
    Complex<T> low = read(k), high = read(a.n - k);
    T x[4] = {low.re, low.im, high.re, high.im}, factors[3];
    for (int i = 0; i < 3; i++) factors[i] = at<T>(a.factors, 3 * (k - 1) + i);
    mirroredButterfly(x, factors);
    write(k, x[0], x[1]);
    write(a.n - k, x[2], x[3]);
    return;
  }
  T p = read(0).re, q = a.inverse ? read(a.n).re : read(0).im;
  T sum = p + q, difference = p - q, weight = a.edgeWeight;
  if (weight != 1) sum = fused(sum, weight, T(0)), difference = fused(difference, weight, T(0));
  write(0, sum, a.inverse ? difference : 0);
  if (!a.inverse) write(a.n, difference, 0);
}

FOR_FLOATS(butterflyPass, FourierPassArgs)
FOR_FLOATS(matrixPass, FourierPassArgs)
FOR_FLOATS(fourierMultiply, FourierMultiplyArgs)
FOR_FLOATS(fourierMirror, FourierMirrorArgs)
