// Layer and RMS normalisation. A team shares each row.

#include "lanes.cuh"

template <class T> struct Moments { T mean, inverse; };

template <class T> INLINE Moments<T> momentsOf(const NormalizeArgs& a, i64 row) {
  return {loadFloat<T>(a.stats, 2 * row), loadFloat<T>(a.stats, 2 * row + 1)};
}

template <class T> INLINE T standardized(const NormalizeArgs& a, Moments<T> m, i64 i) {
  return fused(loadFloat<T>(a.x, i) - m.mean, m.inverse, T(0));
}

template <class T> INLINE T weighted(const NormalizeArgs& a, T x, i64 col) {
  return a.weight.address ? x * loadFloat<T>(a.weight, col) : x;
}

template <class T> INLINE void normalize(const NormalizeArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 n = a.n.value, start = team.item * n, width = team.present ? n : 0;
  Moments<T> m = {0, 0};
  if (a.center) {
    EACH_TERM(col, team, 0, width) m.mean += loadFloat<T>(a.x, start + col);
    m.mean = teamSum(team, m.mean) / T(n);
  }
  T squares = 0;
  EACH_TERM(col, team, 0, width) {
    T centered = loadFloat<T>(a.x, start + col) - m.mean;
    squares = fused(centered, centered, squares);
  }
  m.inverse = 1 / sqrt(double(teamSum(team, squares) / T(n)) + a.eps);
  if (team.present && team.lane == 0) {
    store(a.stats, 2 * team.item, m.mean);
    store(a.stats, 2 * team.item + 1, m.inverse);
  }
  EACH_TERM(col, team, 0, width) {
    T y = weighted(a, standardized(a, m, start + col), col);
    store(a.y, start + col, a.bias.address ? y + loadFloat<T>(a.bias, col) : y);
  }
}

template <class T> INLINE void normalizeGradient(const NormalizeArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 n = a.n.value, start = team.item * n, width = team.present ? n : 0;
  Moments<T> m = momentsOf<T>(a, team.present ? team.item : 0);
  auto gradient = [&](i64 col) { return weighted(a, loadFloat<T>(a.y, start + col), col); };
  T sum = 0, dot = 0;
  EACH_TERM(col, team, 0, width) {
    T g = gradient(col);
    sum += g;
    dot = fused(g, standardized(a, m, start + col), dot);
  }
  T mean = a.center ? teamSum(team, sum) / T(n) : 0;
  T slope = -teamSum(team, dot) / T(n), shift = -mean * m.inverse;
  EACH_TERM(col, team, 0, width) {
    T across = fused(standardized(a, m, start + col), slope, gradient(col));
    store(a.grad, start + col, fused(across, m.inverse, shift));
  }
}

// Each thread sums one column of one block of rows.
template <class T> INLINE void normalizeWeightGradient(const NormalizeArgs& a) {
  i64 block = globalThread(), col = divMod(block, a.n), first = block * a.blockRows;
  if (first >= a.rows) return;
  T sum = 0;
#pragma unroll 4
  for (i64 row = first; row < lesser(a.rows, first + a.blockRows); row++) {
    i64 i = row * a.n.value + col;
    sum = fused(loadFloat<T>(a.y, i), standardized(a, momentsOf<T>(a, row), i), sum);
  }
  store(a.grad, globalThread(), sum);
}

FOR_FLOATS(normalize, NormalizeArgs)
FOR_FLOATS(normalizeGradient, NormalizeArgs)
FOR_FLOATS(normalizeWeightGradient, NormalizeArgs)
