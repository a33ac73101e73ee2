// Softmax and cross-entropy. A team shares each row, and one lane alone takes a row that the CPU counts as short.

#include "functions.cuh"
#include "lanes.cuh"

INLINE i64 visibleWidth(const SoftmaxArgs& a, const Team& team) {
  if (!team.present) return 0;
  return a.height ? lesser(a.n, team.item % a.height + 1) : a.n;
}

template <class T> INLINE T scaled(T x, double scale) { return scale == 1 ? x : fused(x, T(scale), T(0)); }

INLINE void clearHidden(const SoftmaxArgs& a, const Team& team, i64 width) {
  EACH_TERM(col, team, width, team.present ? a.n : 0) store(a.out, team.item * a.n + col, 0.0f);
}

template <class T> INLINE void softmax(const SoftmaxArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 start = team.item * a.n, width = visibleWidth(a, team);
  Row logits = {a.x, start};
  T peak = -infinity(), sum = 0, shown = 0;
  eachTerm<T>(team, 0, width, logits)([&](i64, T x) {
    x = scaled(x, a.scale);
    peak = larger(peak, x);
    if (x != -infinity()) shown = 1;
  });
  peak = teamMax(team, peak);
  if (a.masked && teamMax(team, shown) == 0) width = 0;

  eachTerm<T>(team, 0, width, logits)([&](i64, T x) { sum += applyExp(scaled(x, a.scale) - peak); });
  sum = teamSum(team, sum);
  T factor = a.log ? applyLog(sum) : 1 / sum;
  eachTerm<T>(team, 0, width, logits)([&](i64 col, T x) {
    x = scaled(x, a.scale) - peak;
    store(a.out, start + col, a.log ? x - factor : applyExp(x) * factor);
  });
  clearHidden(a, team, width);
}

template <class T> INLINE void softmaxGradient(const SoftmaxArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 start = team.item * a.n, width = visibleWidth(a, team);
  auto eachPair = eachTerm<T>(team, 0, width, Row{a.x, start}, Row{a.grad, start});
  T sum = 0;
  eachPair([&](i64, T y, T g) { sum = a.log ? sum + g : fused(g, y, sum); });
  sum = teamSum(team, sum);
  T negated = team.lanes == 1 ? 0 - sum : -sum;  // a short row subtracts its terms from zero
  eachPair([&](i64 col, T y, T g) {
    store(a.out, start + col, scaled(a.log ? fused(applyExp(y), negated, g) : (g - sum) * y, a.scale));
  });
  clearHidden(a, team, width);
}

// labelOf is negative for a row that has none, or a bad one. Such a row gives zeros.
INLINE i64 labelOf(const LikelihoodArgs& a, const Team& team) {
  if (!team.present) return -1;
  i64 label = load<i64>(a.labels, team.item);
  return noteIndex(a.fault, label, a.n) ? label : -1;
}

template <class T> INLINE void likelihood(const LikelihoodArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  i64 start = team.item * a.n, width = team.present ? a.n : 0, label = labelOf(a, team);
  auto logit = [&](i64 col) { return loadFloat<T>(a.x, start + col); };
  T peak = -infinity();
  eachTerm<T>(team, 0, width, Row{a.x, start})([&](i64, T x) { peak = larger(peak, x); });
  peak = teamMax(team, peak);

  T sum = 0, sumOfExps = 0;
  for (i64 first = 0; first < a.n; first += a.atOnce) {
    T own = 0, ownExps = 0;
    eachTerm<T>(team, first, lesser(width, first + a.atOnce), Row{a.x, start})([&](i64, T x) {
      own += x - peak;
      ownExps += applyExp(x - peak);
    });
    sum += teamSum(team, own);
    sumOfExps += teamSum(team, ownExps);
  }
  if (!team.present || team.lane != 0) return;

  T logSum = applyLog(sumOfExps), kept = a.kept, spread = a.spread;
  T atLabel = logit(greater(label, 0LL)) - peak, y = atLabel - logSum;
  if (a.smoothed && team.lanes == 1) {
    y = fused(y, kept, T(0));
    for (i64 col = 0; col < a.n; col++) y = fused(logit(col) - peak - logSum, spread, y);
  } else if (a.smoothed) {
    y = atLabel * kept + sum * spread - logSum;
  }
  at<T>(a.y.address, team.item) = label < 0 ? 0 : y;
  at<T>(a.stats, 2 * team.item) = peak;
  at<T>(a.stats, 2 * team.item + 1) = logSum;
}

template <class T> INLINE void likelihoodGradient(const LikelihoodArgs& a) {
  Team team = teamOf(a.rows, a.lanes);
  if (!team.present) return;
  i64 start = team.item * a.n, label = labelOf(a, team);
  T g = label < 0 ? 0 : loadFloat<T>(a.y, team.item), kept = a.kept, spread = a.spread;
  T peak = at<T>(a.stats, 2 * team.item), logSum = at<T>(a.stats, 2 * team.item + 1);
  eachTerm<T>(team, 0, a.n, Row{a.x, start})([&](i64 col, T x) {
    T p = applyExp(x - peak - logSum);
    if (team.lanes == 1) store(a.grad, start + col, (col == label ? spread - p + kept : spread - p) * g);
    else store(a.grad, start + col, fused(p, -g, col == label ? g * spread + g * kept : g * spread));
  });
}

FOR_FLOATS(softmax, SoftmaxArgs)
FOR_FLOATS(softmaxGradient, SoftmaxArgs)
FOR_FLOATS(likelihood, LikelihoodArgs)
FOR_FLOATS(likelihoodGradient, LikelihoodArgs)
