// The operands of convolutions.

#pragma once
#include "common.cuh"

struct Voxel { i64 n, c, d, h, w; };

INLINE bool isInside(const Volume& v, Voxel p) {
  return u64(p.d) < u64(v.sides[0]) && u64(p.h) < u64(v.sides[1]) && u64(p.w) < u64(v.sides[2]);
}

INLINE i64 offsetOf(const Volume& v, Voxel p) {
  return p.n * v.steps[0] + p.c * v.steps[1] + p.d * v.steps[2] + p.h * v.steps[3] + p.w * v.steps[4];
}

template <class T> INLINE T loadOrZero(const Volume& v, Voxel p) {
  return isInside(v, p) ? loadFloat<T>(v.data, offsetOf(v, p)) : T(0);
}

template <class T> INLINE void storeIfInside(const Volume& v, Voxel p, T x) {
  if (isInside(v, p)) store(v.data, offsetOf(v, p), x);
}
