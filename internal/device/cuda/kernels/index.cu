// Gathers and scatters. An index that is out of range is noted for the host, and moves nothing.

#include "common.cuh"

INLINE bool checked(const IndexArgs& a, i64 index) { return noteIndex(a.fault, index, a.size); }

template <class T> INLINE void gather(const IndexArgs& a) {
  i64 me = globalThread(), outer = me;
  if (me >= a.count) return;
  i64 col = divMod(outer, a.inner), row = divMod(outer, a.n), index = load<i64>(a.indices, a.listed ? row : me);
  store(a.picked, me, checked(a, index) ? load<T>(a.table, (outer * a.size + index) * a.inner + col) : T(0));
}

// Each place of the table has one thread, which applies its terms in order. The threads of
// a column all read its indices, and each takes those whose low bits are its own.
template <class T> INLINE void scatter(const IndexArgs& a) {
  i64 outer = globalThread();
  if (outer >= a.count) return;
  i64 col = divMod(outer, a.inner), owner = divMod(outer, a.owners);
  auto isOwn = [&](i64 index) { return (index & (a.owners - 1)) == owner; };
  auto apply = [&](i64 row) {
    i64 from = (outer * a.n + row) * a.inner + col, index = load<i64>(a.indices, a.listed ? row : from);
    if (!isOwn(index) || !checked(a, index)) return;
    i64 to = (outer * a.size + index) * a.inner + col;
    T x = load<T>(a.picked, from);
    store(a.table, to, a.mode == IndexMode::ScatterAdd ? load<T>(a.table, to) + x : x);
  };
  if (!a.listed || a.inner % warpLanes != 0) {
    for (i64 row = 0; row < a.n; row++) apply(row);
    return;
  }

  // The lanes of a warp want the same rows, so each looks at one.
  int lane = threadIdx.x % warpLanes;
  for (i64 first = 0; first < a.n; first += warpLanes) {
    u32 wanted = u32(first + lane < a.n && isOwn(load<i64>(a.indices, first + lane))) << lane;
    for (int half = warpLanes / 2; half > 0; half /= 2) wanted |= shuffleXor(wanted, half);
    for (; wanted != 0; wanted &= wanted - 1) apply(first + __popc(~wanted & (wanted - 1)));
  }
}

FOR_NUMBERS(gather, IndexArgs)
FOR_NUMBERS(scatter, IndexArgs)
