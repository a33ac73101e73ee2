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
  for (i64 row = 0, from = outer * a.n * a.inner + col; row < a.n; row++, from += a.inner) {
    i64 index = load<i64>(a.indices, a.listed ? row : from);
    if ((index & (a.owners - 1)) != owner || !checked(a, index)) continue;
    i64 to = (outer * a.size + index) * a.inner + col;
    T x = load<T>(a.picked, from);
    store(a.table, to, a.mode == IndexMode::ScatterAdd ? load<T>(a.table, to) + x : x);
  }
}

FOR_NUMBERS(gather, IndexArgs)
FOR_NUMBERS(scatter, IndexArgs)
