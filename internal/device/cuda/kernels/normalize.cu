// Layer and RMS normalisation. A team shares each row.

#include "lanes.cuh"

template <class T> struct Moments { T mean, inverse; };

template <class T> INLINE Moments<T> momentsOf(const NormalizeArgs& a, i64 row) {
  return {loadFloat<T>(a.stats, 2 * row), loadFloat<T>(a.stats, 2 * row + 1)};
}

template <class T> INLINE T standardized(Moments<T> m, T x) { return fused(x - m.mean, m.inverse, T(0)); }
template <class T> INLINE T weighted(const NormalizeArgs& a, T x, T w) { return a.weight.address ? x * w : x; }

template <class T> INLINE void normalize(const NormalizeArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 n = a.n.value, start = team.item * n, width = team.present ? n : 0;
  Row row = {a.x, start};
  Moments<T> m = {0, 0};
  if (a.center) {
    eachTerm<T>(team, 0, width, row)([&](i64, T x) { m.mean += x; });
    m.mean = teamSum(team, m.mean) / T(n);
  }
  T squares = 0;
  eachTerm<T>(team, 0, width, row)([&](i64, T x) { squares = fused(x - m.mean, x - m.mean, squares); });
  m.inverse = 1 / sqrt(double(teamSum(team, squares) / T(n)) + a.eps);
  if (team.present && team.lane == 0) {
    store(a.stats, 2 * team.item, m.mean);
    store(a.stats, 2 * team.item + 1, m.inverse);
  }
  eachTerm<T>(team, 0, width, row, Row{a.weight, 0}, Row{a.bias, 0})([&](i64 col, T x, T weight, T bias) {
    T y = weighted(a, standardized(m, x), weight);
    store(a.y, start + col, a.bias.address ? y + bias : y);
  });
}

template <class T> INLINE void normalizeGradient(const NormalizeArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 n = a.n.value, start = team.item * n, width = team.present ? n : 0;
  Moments<T> m = momentsOf<T>(a, team.present ? team.item : 0);
  auto eachColumn = eachTerm<T>(team, 0, width, Row{a.x, start}, Row{a.y, start}, Row{a.weight, 0});
  T sum = 0, dot = 0;
  eachColumn([&](i64, T x, T g, T weight) {
    g = weighted(a, g, weight);
    sum += g;
    dot = fused(g, standardized(m, x), dot);
  });
  T mean = a.center ? teamSum(team, sum) / T(n) : 0;
  T slope = -teamSum(team, dot) / T(n), shift = -mean * m.inverse;
  eachColumn([&](i64 col, T x, T g, T weight) {
    T across = fused(standardized(m, x), slope, weighted(a, g, weight));
    store(a.grad, start + col, fused(across, m.inverse, shift));
  });
}

// Each thread sums one column of one block of rows.
template <class T> INLINE void normalizeWeightGradient(const NormalizeArgs& a) {
  i64 block = globalThread(), col = divMod(block, a.n), first = block * a.blockRows, n = a.n.value;
  if (first >= a.rows) return;
  T sum = 0;
  for (i64 row = first, end = lesser(a.rows, first + a.blockRows); row < end; row += together) {
    i64 i = row * n + col, left = end - row;
    Spaced<T> x = loadFloats<T>(a.x, i, n, left * n), g = loadFloats<T>(a.y, i, n, left * n);
    Spaced<T> means = loadFloats<T>(a.stats, 2 * row, 2, 2 * left);
    Spaced<T> inverses = loadFloats<T>(a.stats, 2 * row + 1, 2, 2 * left);
#pragma unroll
    for (int k = 0; k < together; k++)
      if (k < left) sum = fused(g.v[k], standardized({means.v[k], inverses.v[k]}, x.v[k]), sum);
  }
  store(a.grad, globalThread(), sum);
}

FOR_FLOATS(normalize, NormalizeArgs)
FOR_FLOATS(normalizeGradient, NormalizeArgs)
FOR_FLOATS(normalizeWeightGradient, NormalizeArgs)
