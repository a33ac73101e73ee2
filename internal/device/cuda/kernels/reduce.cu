// One round of a reduction, as cpu/fold.go describes it. A task is one block of rows of one matrix.

#include "functions.cuh"
#include "lanes.cuh"

struct Task { i64 start, rows; };

INLINE Task taskOf(const ReduceArgs& a, i64 task) {
  if (task >= a.tasks) return {0, 0};
  i64 row = divMod(task, a.blocks) * a.rows;
  return {(task * a.n + row) * a.inner.value, lesser(a.rows, a.n - row)};
}

template <class T> INLINE void finish(const ReduceArgs& a, i64 result, T total) {
  store(a.out, result, a.terms ? total / T(a.terms) : total);
}

// sumColumn adds up a single column in lanes.
template <class T> INLINE void sumColumn(const ReduceArgs& a) {
  Team team = teamOf(a.tasks, a.group);
  Task task = taskOf(a, team.item);
  T total = 0;
  eachTerm<T>(team, 0, task.rows, Row{a.in, task.start})([&](i64, T x) { total += x; });
  total = teamSum(team, total);
  if (team.present && team.lane == 0) finish(a, team.item, total);
}

// foldWith gives a thread one of the group of partial results of one column. A block has as many whole tasks as fit,
// unless the group is one, and its threads need nothing from each other.
template <class T, class Prepare, class Combine>
INLINE void foldWith(const ReduceArgs& a, T (&partial)[threads], Prepare prepare, Combine combine) {
  int me = threadIdx.x, group = a.group;
  i64 inner = a.inner.value, index = group == 1 ? globalThread() : me;
  i64 col = divMod(index, a.inner);
  int member = 0;
  if (group > 1) {
    int tasksEach = threads / (group * int(inner)), own = int(index) / group;
    member = int(index) % group;
    index = own < tasksEach ? i64(blockIdx.x) * tasksEach + own : a.tasks;
  }
  Task task = taskOf(a, index);

  T total = member < task.rows ? prepare(load<T>(a.in, task.start + member * inner + col)) : T(0);
  for (i64 row = member + group; row < task.rows; row += together * group) {
    i64 step = group * inner, reach = (task.rows - row) * inner;
    Spaced<T> x = loadSpaced<T>(a.in, task.start + row * inner + col, step, reach);
#pragma unroll
    for (int k = 0; k < together; k++)
      if (k * step < reach) total = combine(total, prepare(x.v[k]));
  }
  for (int left = lesser(i64(group), task.rows); group > 1; group = (group + 1) / 2) {
    int kept = (left + 1) / 2;
    if (member >= kept && member < left) partial[me] = total;
    __syncthreads();
    if (member + kept < left) total = combine(total, partial[me + kept * inner]);
    left = kept;
  }
  if (member == 0 && task.rows > 0) finish(a, index * inner + col, total);
}

template <class T> INLINE void fold(const ReduceArgs& a) {
  __shared__ T partial[threads];
  auto element = [](T x) { return x; };
  auto finiteMagnitude = [](T x) { return x - x == 0 ? applyAbs(x) : T(0); };
  auto maximum = [](T x, T y) { return applyMaximum(x, y); };
  switch (a.fn) {
    case Reduction::Sum: return foldWith(a, partial, element, [](T x, T y) { return applyAdd(x, y); });
    case Reduction::Prod: return foldWith(a, partial, element, [](T x, T y) { return applyMul(x, y); });
    case Reduction::Max: return foldWith(a, partial, element, maximum);
    case Reduction::Min: return foldWith(a, partial, element, [](T x, T y) { return applyMinimum(x, y); });
    case Reduction::MaxFinite: return foldWith(a, partial, finiteMagnitude, maximum);
  }
  __trap();
}

template <class T> struct Candidate {
  T value;
  i64 row;  // negative for none
};

// locate gives each column a team, whose result does not depend on the order.
template <class T> INLINE void locate(const ReduceArgs& a) {
  bool smallest = a.fn == Reduction::ArgMin;
  auto beats = [=](T x, T y) { return y == y && (x != x || (smallest ? x < y : x > y)); };
  auto better = [=](Candidate<T> p, Candidate<T> q) {
    bool second = p.row < 0 || (q.row >= 0 && (beats(q.value, p.value) || (!beats(p.value, q.value) && q.row < p.row)));
    return second ? q : p;
  };
  Team team = teamOf(a.tasks, a.group);
  i64 matrix = team.item, col = divMod(matrix, a.inner);
  Candidate<T> best = {0, -1};
  EACH_TERM(row, team, 0, team.present ? a.n : 0) {
    best = better(best, {load<T>(a.in, (matrix * a.n + row) * a.inner.value + col), row});
  }
  for (int half = team.lanes / 2; half > 0; half /= 2) {
    best = better(best, {shuffleXor(best.value, half), shuffleXor(best.row, half)});
  }
  if (team.present && team.lane == 0) store(a.out, team.item, best.row);
}

FOR_FLOATS(sumColumn, ReduceArgs)
FOR_NUMBERS(fold, ReduceArgs)
FOR_NUMBERS(locate, ReduceArgs)
