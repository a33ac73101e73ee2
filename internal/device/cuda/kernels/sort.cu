// A stable merge sort with a thread for each element, which finds its own place by counting those that come before it.
// Elements are unsigned keys with the order of their values.

#include "common.cuh"

constexpr u64 keySign = 1ULL << 63;

INLINE u64 keyOf(i64 x) { return u64(x) ^ keySign; }

// Both zeros get one key, and every NaN gets the largest.
INLINE u64 keyOf(double x) {
  if (x != x) return ~0ULL;
  u64 magnitude = u64(__double_as_longlong(x)) & ~keySign;
  return x < 0 ? keySign - magnitude : keySign + magnitude;
}

INLINE u64 keyOf(float x) { return keyOf(double(x)); }

INLINE i64 runStart(const SortedRuns& runs, i64 row, i64 run) { return (row * runs.count + run) * runs.kept; }

// runLength is short for the last run of a row of n, and not positive for one beyond that.
INLINE i64 runLength(const SortedRuns& runs, i64 run, i64 n) { return lesser(runs.kept, n - run * runs.width); }

// putInRun drops an element that comes too late in its run to be wanted.
INLINE void putInRun(const SortedRuns& runs, i64 row, i64 run, i64 rank, u64 key, i64 position) {
  if (rank >= runs.kept) return;
  i64 to = runStart(runs, row, run) + rank;
  at<u64>(runs.keys, to) = key;
  at<i64>(runs.positions, to) = position;
}

// The first runs have a width that divides the threads of a block, and are sorted in its shared memory.
template <class T> INLINE void sortRuns(const SortArgs& a) {
  __shared__ u64 keys[threads];
  i64 me = globalThread();
  int lane = me % a.to.width;
  i64 run = me / a.to.width % a.to.count;
  i64 row = me / a.to.width / a.to.count;
  i64 position = run * a.to.width + lane;

  bool present = row < a.rows && position < a.n;
  u64 key = present ? keyOf(load<T>(a.in, row * a.n + position)) : 0;
  if (a.descending) key = ~key;
  keys[threadIdx.x] = key;
  __syncthreads();
  if (!present) return;

  int length = lesser(a.to.width, a.n - run * a.to.width);
  int rank = 0;
  for (int other = 0; other < length; other++) {
    u64 theirs = keys[threadIdx.x - lane + other];
    rank += theirs < key || (theirs == key && other < lane);
  }
  putInRun(a.to, row, run, rank, key, position);
}

FOR_NUMBERS(sortRuns, SortArgs)

// Each pair of runs becomes one. An element searches the other run of its pair, and a tie goes to the first run.
KERNEL(mergeRuns_int64, SortArgs) {
  i64 me = globalThread();
  i64 rank = me % a.from.kept;
  i64 run = me / a.from.kept % a.from.count;
  i64 row = me / a.from.kept / a.from.count;
  if (row >= a.rows || rank >= runLength(a.from, run, a.n)) return;

  u64 key = at<u64>(a.from.keys, me);
  i64 other = run ^ 1;
  i64 start = runStart(a.from, row, other);
  i64 low = 0;
  i64 high = runLength(a.from, other, a.n);
  while (low < high) {
    i64 middle = (low + high) / 2;
    u64 theirs = at<u64>(a.from.keys, start + middle);
    if (theirs < key || (theirs == key && other < run)) low = middle + 1;
    else high = middle;
  }
  putInRun(a.to, row, run / 2, rank + low, key, at<i64>(a.from.positions, me));
}
