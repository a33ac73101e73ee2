// Convolution by overlap-save, as cpu/spectral.go describes it, apart from the transforms. The squares lie as
// [pairs of squares, samples, channels, n, n], and a thread has one element of a pair.

#include "complex.cuh"
#include "functions.cuh"
#include "volumes.cuh"

// A Spot is that element, with its row and its column within the square.
struct Spot {
  i64 pair;
  Voxel inSquare;
};

INLINE Spot spotOf(const SpectralArgs& a) {
  i64 pair = globalThread(), col = divMod(pair, a.n), row = divMod(pair, a.n);
  i64 channel = divMod(pair, a.volume.channels), sample = divMod(pair, a.samples);
  return {a.firstPair + pair, {sample, channel, 0, row, col}};
}

// inImage moves a spot to the first or the second square of its pair.
INLINE Voxel inImage(const SpectralArgs& a, Spot spot, int second) {
  i64 down = 2 * spot.pair + second, along = divMod(down, a.across);
  Voxel p = spot.inSquare;
  p.h += down * a.valid[0] - a.padding[0];
  p.w += along * a.valid[1] - a.padding[1];
  if (2 * spot.pair + second >= a.squares) p.d = -1;
  return p;
}

template <class T> INLINE void readSquares(const SpectralArgs& a) {
  if (globalThread() >= a.count) return;
  Spot spot = spotOf(a);
  Complex<T> z = {loadOrZero<T>(a.volume, inImage(a, spot, 0)), loadOrZero<T>(a.volume, inImage(a, spot, 1))};
  storeComplex(a.out, globalThread(), z);
}

// correlateSquares sums over a group's channels. The filters' spectra are [channels, in, n, n].
template <class T> INLINE void correlateSquares(const SpectralArgs& a) {
  if (globalThread() >= a.count) return;
  i64 area = a.n.value * a.n.value, image = globalThread(), element = divMod(image, area);
  i64 channel = divMod(image, a.volume.channels);
  i64 group = image * a.groups + channel / (a.volume.channels.value / a.groups);
  Complex<T> sum = {0, 0};
  for (i64 i = 0; i < a.in; i++) {
    Complex<T> x = loadComplex<T>(a.x, (group * a.in + i) * area + element);
    sum = correlated(sum, x, loadComplex<T>(a.filters, (channel * a.in + i) * area + element));
  }
  storeComplex(a.out, globalThread(), sum);
}

template <class T> INLINE void writeSquares(const SpectralArgs& a) {
  if (globalThread() >= a.count) return;
  Spot spot = spotOf(a);
  if (spot.inSquare.h >= a.valid[0] || spot.inSquare.w >= a.valid[1]) return;
  bool noneNegative = at<T>(a.least, 0) >= 0 && at<T>(a.least, 1) >= 0;
  Complex<T> z = loadComplex<T>(a.x, globalThread());
#pragma unroll
  for (int second = 0; second < 2; second++) {
    T y = second ? z.im : z.re;
    if (noneNegative) y = applyGate(y, y);
    if (a.bias.address) y += load<T>(a.bias, spot.inSquare.c);
    storeIfInside(a.volume, inImage(a, spot, second), y);
  }
}

FOR_FLOATS(readSquares, SpectralArgs)
FOR_FLOATS(correlateSquares, SpectralArgs)
FOR_FLOATS(writeSquares, SpectralArgs)
