// Pooling. Each thread has one result. A maximum notes its place within its window, which counts the padding.

#include "common.cuh"

struct Span { i64 first, end; };

// window is the inputs of an output along axis d, with the padding.
INLINE Span window(const PoolArgs& a, int d, i64 output) {
  i64 in = a.x.size[2 + d], out = a.y.size[2 + d], first = output * a.stride[d].value - a.padding[d];
  if (a.size[d] == 0) return {output * in / out, ceilDiv((output + 1) * in, out)};
  return {first, first + a.size[d]};
}

// readers is the outputs whose windows hold an input along axis d.
INLINE Span readers(const PoolArgs& a, int d, i64 input) {
  i64 in = a.x.size[2 + d], out = a.y.size[2 + d], padded = input + a.padding[d];
  if (a.size[d] == 0) return {input * out / in, ceilDiv((input + 1) * out, in)};
  i64 first = padded < a.size[d] ? 0 : divide(padded - a.size[d], a.stride[d]) + 1;
  return {first, lesser(divide(padded, a.stride[d]) + 1, out)};
}

template <class T> INLINE T shareOf(Span rows, Span cols) {
  return 1 / T((rows.end - rows.first) * (cols.end - cols.first));
}

INLINE i64 tapOf(Span rows, Span cols, i64 h, i64 w) {
  return (h - rows.first) * (cols.end - cols.first) + w - cols.first;
}

template <class T> INLINE void pool(const PoolArgs& a) {
  if (globalThread() >= a.count) return;
  Pixel p = pixelAt(a.y, globalThread());
  Span rows = window(a, 0, p.h), cols = window(a, 1, p.w);
  T mean = 0, share = shareOf<T>(rows, cols), best = -infinity();
  i64 winner = 0;
  for (i64 h = greater(rows.first, 0LL); h < lesser(rows.end, a.x.size[2]); h++)
    for (i64 w = greater(cols.first, 0LL); w < lesser(cols.end, a.x.size[3]); w++) {
      T x = load<T>(a.x, {p.n, p.c, h, w});
      mean = fused(x, share, mean);
      if (x > best || x != x) best = x, winner = tapOf(rows, cols, h, w);
    }
  if (a.where.data.address) store(a.where, p, T(winner));
  store(a.y, p, a.where.data.address ? best : mean);
}

template <class T> INLINE void poolGradient(const PoolArgs& a) {
  if (globalThread() >= a.count) return;
  Pixel p = pixelAt(a.x, globalThread());
  Span down = readers(a, 0, p.h), along = readers(a, 1, p.w);
  T total = 0;
  for (i64 h = down.first; h < down.end; h++)
    for (i64 i = 0; i < along.end - along.first; i++) {
      // The CPU goes through a row by taps, and so meets the last reader first, unless the windows are adaptive.
      i64 w = a.size[1] ? along.end - 1 - i : along.first + i;
      Span rows = window(a, 0, h), cols = window(a, 1, w);
      T g = load<T>(a.y, {p.n, p.c, h, w});
      if (!a.where.data.address) total = fused(g, shareOf<T>(rows, cols), total);
      else if (load<T>(a.where, {p.n, p.c, h, w}) == T(tapOf(rows, cols, p.h, p.w))) total += g;
    }
  store(a.x, p, total);
}

FOR_FLOATS(pool, PoolArgs)
FOR_FLOATS(poolGradient, PoolArgs)
