// Running sums, products and recurrences. A thread takes one column, in the order that the CPU does.

#include "common.cuh"

template <class T> INLINE void scan(const ScanArgs& a) {
  i64 column = globalThread();
  if (column >= a.columns) return;
  i64 top = column / a.inner * a.n * a.inner + column % a.inner;
  i64 place = a.reverse ? top + (a.n - 1) * a.inner : top;
  i64 step = a.reverse ? -a.inner : a.inner;

  T total = load<T>(a.in, place);
  store(a.out, place, total);
  for (i64 row = 1; row < a.n; row++) {
    place += step;
    T x = load<T>(a.in, place);
    if (a.factors.address) total = fused(total, load<T>(a.factors, place), x);
    else if (a.product) total *= x;
    else total += x;
    store(a.out, place, total);
  }
}

FOR_NUMBERS(scan, ScanArgs)
