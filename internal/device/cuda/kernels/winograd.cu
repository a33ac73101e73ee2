// The transforms of Winograd's F(2×2, 3×3), as cpu/winograd.go describes them. Terms are [16, tiles, depth, channels],
// and a thread has the 16 of one place.

#include "volumes.cuh"

// cornerOfTile is this thread's first output, and gives the tap along the filter's depth too.
INLINE Voxel cornerOfTile(const WinogradArgs& a, i64& tap) {
  i64 tile = globalThread(), channel = divMod(tile, a.volume.channels);
  tap = divMod(tile, a.depth);
  tile += a.firstTile;
  i64 col = divMod(tile, a.across), plane = divMod(tile, a.planes), row = divMod(tile, a.down);
  return {tile, channel, plane, 2 * row, 2 * col};
}

template <class T> INLINE T& termAt(const WinogradArgs& a, int i, int j) {
  return at<T>(a.terms, (4 * i + j) * a.count + globalThread());
}

template <class T> INLINE Quad<T> inputTerms(T w, T x, T y, T z) { return {{w - y, x + y, y - x, z - x}}; }
template <class T> INLINE Quad<T> gradientTerms(T x, T y) { return {{x, x + y, x - y, y}}; }

template <class T> INLINE T outputOf(int which, Quad<T> p) {
  return which == 0 ? p.v[1] + p.v[2] + p.v[0] : p.v[1] - p.v[2] + p.v[3];
}

template <class T> INLINE void winogradInput(const WinogradArgs& a) {
  if (globalThread() >= a.count) return;
  i64 tap;
  Voxel p = cornerOfTile(a, tap);
  p.d += (a.flipped ? a.depth - 1 - tap : tap) - a.padding[0];
  auto input = [&](int i, int j) {
    return loadOrZero<T>(a.volume, {p.n, p.c, p.d, p.h + i - a.padding[1], p.w + j - a.padding[2]});
  };
  Quad<T> down[4];
#pragma unroll
  for (int j = 0; j < 4; j++) down[j] = inputTerms(input(0, j), input(1, j), input(2, j), input(3, j));
#pragma unroll
  for (int i = 0; i < 4; i++) {
    Quad<T> across = inputTerms(down[0].v[i], down[1].v[i], down[2].v[i], down[3].v[i]);
    for (int j = 0; j < 4; j++) termAt<T>(a, i, j) = across.v[j];
  }
}

template <class T> INLINE void winogradGradient(const WinogradArgs& a) {
  if (globalThread() >= a.count) return;
  i64 tap;
  Voxel p = cornerOfTile(a, tap);
  auto gradient = [&](int i, int j) { return loadOrZero<T>(a.volume, {p.n, p.c, p.d, p.h + i, p.w + j}); };
  Quad<T> left = gradientTerms(gradient(0, 0), gradient(1, 0)), right = gradientTerms(gradient(0, 1), gradient(1, 1));
#pragma unroll
  for (int i = 0; i < 4; i++) {
    Quad<T> across = gradientTerms(left.v[i], right.v[i]);
    for (int j = 0; j < 4; j++) termAt<T>(a, i, j) = across.v[j];
  }
}

template <class T> INLINE void winogradOutput(const WinogradArgs& a) {
  if (globalThread() >= a.count) return;
  i64 tap;
  Voxel p = cornerOfTile(a, tap);
  Quad<T> across[2];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    Quad<T> products = {{termAt<T>(a, i, 0), termAt<T>(a, i, 1), termAt<T>(a, i, 2), termAt<T>(a, i, 3)}};
    for (int j = 0; j < 2; j++) across[j].v[i] = outputOf(j, products);
  }
#pragma unroll
  for (int k = 0; k < 4; k++) {
    storeIfInside(a.volume, {p.n, p.c, p.d, p.h + k / 2, p.w + k % 2}, outputOf(k / 2, across[k % 2]));
  }
}

FOR_FLOATS(winogradInput, WinogradArgs)
FOR_FLOATS(winogradGradient, WinogradArgs)
FOR_FLOATS(winogradOutput, WinogradArgs)
