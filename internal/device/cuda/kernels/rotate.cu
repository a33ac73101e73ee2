// Rotary positions. Each thread has one feature.

#include "common.cuh"

template <class T> INLINE void rotate(const RotateArgs& a) {
  i64 row = globalThread();
  if (row >= a.count) return;
  i64 feature = divMod(row, a.features), member = row, time = divMod(member, a.steps);
  i64 half = a.features.value / 2;
  i64 partner = a.interleaved ? feature ^ 1 : feature < half ? feature + half : feature - half;
  i64 from = placeOf(a.x.members, member).offset + time * a.x.rowStep;
  i64 to = placeOf(a.out.members, member).offset + time * a.out.rowStep;
  i64 angle = time * a.features.value + feature;
  T along = load<T>(a.x.data, from + feature * a.x.colStep) * load<T>(a.cos, angle);
  T across = load<T>(a.x.data, from + partner * a.x.colStep) * load<T>(a.sin, angle);
  store(a.out.data, to + feature * a.out.colStep, a.inverse ? along - across : along + across);
}

FOR_FLOATS(rotate, RotateArgs)
