// Bilinear resampling and its two gradients.

#include "interpolation.cuh"

// A Cell is the square of pixels around a place, and how far into it the place lies.
template <class T> struct Cell {
  i64 top, left;
  T down, right;
};

template <class T> INLINE Cell<T> cellAt(const ResampleArgs& a, Pixel p) {
  T row = load<T>(a.places, {p.n, 0, p.h, p.w}), col = load<T>(a.places, {p.n, 1, p.h, p.w});
  T top = floor(row), left = floor(col);
  return {top > -2 ? i64(lesser(top, T(a.x.size[2]))) : -2,
          left > -2 ? i64(lesser(left, T(a.x.size[3]))) : -2,
          row - top, col - left};
}

INLINE bool within(const Image& m, i64 h, i64 w) { return h >= 0 && h < m.size[2] && w >= 0 && w < m.size[3]; }

template <class T> INLINE void corners(T (&x)[4], const ResampleArgs& a, i64 n, i64 c, const Cell<T>& cell) {
#pragma unroll
  for (int k = 0; k < 4; k++) {
    i64 h = cell.top + k / 2, w = cell.left + k % 2;
    x[k] = within(a.x, h, w) ? load<T>(a.x, {n, c, h, w}) : T(0);
  }
}

template <class T> INLINE void resample(const ResampleArgs& a) {
  if (globalThread() >= a.count) return;
  Pixel p = pixelAt(a.y, globalThread());
  Cell<T> cell = cellAt<T>(a, p);
  T x[4];
  corners(x, a, p.n, p.c, cell);
  store(a.y, p, mix(mix(x[0], x[1], cell.right), mix(x[2], x[3], cell.right), cell.down));
}

template <class T> INLINE void resamplePlacesGradient(const ResampleArgs& a) {
  if (globalThread() >= a.count) return;
  Pixel p = pixelAt(a.places, globalThread());
  Cell<T> cell = cellAt<T>(a, p);
  T x[4], total = 0;
  for (i64 c = 0; c < a.x.size[1]; c++) {
    corners(x, a, p.n, c, cell);
    total += load<T>(a.y, {p.n, c, p.h, p.w}) *
             (p.c == 0 ? mix(x[2] - x[0], x[3] - x[1], cell.right) : mix(x[1] - x[0], x[3] - x[2], cell.down));
  }
  store(a.grad, p, total);
}

// As in a scatter, each thread goes through all of its plane's places in order, and adds to the rows that it owns.
template <class T> INLINE void resampleImageGradient(const ResampleArgs& a) {
  i64 n = globalThread();
  if (n >= a.count) return;
  i64 owner = divMod(n, a.owners), c = divMod(n, a.x.size[1]);
  for (i64 row = 0; row < a.y.size[2]; row++)
    for (i64 col = 0; col < a.y.size[3]; col++) {
      Cell<T> cell = cellAt<T>(a, {n, c, row, col});
      T g = load<T>(a.y, {n, c, row, col}), lower = g * cell.down;
      for (int k = 0; k < 4; k++) {
        Pixel to = {n, c, cell.top + k / 2, cell.left + k % 2};
        if ((to.h & (a.owners - 1)) != owner || !within(a.x, to.h, to.w)) continue;
        T share = (k / 2 ? lower : g - lower) * (k % 2 ? cell.right : 1 - cell.right);
        at<T>(a.grad.data.address, offsetOf(a.grad, to)) += share;
      }
    }
}

FOR_FLOATS(resample, ResampleArgs)
FOR_FLOATS(resamplePlacesGradient, ResampleArgs)
FOR_FLOATS(resampleImageGradient, ResampleArgs)
