// Optimizer updates and squared norms, for many tensors in one launch. Their list follows the arguments.

#include "functions.cuh"
#include "lanes.cuh"

INLINE bool skipped(const UpdateArgs& a) { return a.skip && at<u8>(a.skip, 0); }

// This runs first, by itself, since many blocks read each counter.
KERNEL(countSteps_int64, UpdateArgs) {
  if (globalThread() < a.count && !skipped(a)) at<i64>(following<TensorUpdate>(a)[globalThread()].step, 0)++;
}

// tensorOf finds the tensor that a piece belongs to.
INLINE const TensorUpdate& tensorOf(const UpdateArgs& a, i64 piece) {
  const TensorUpdate* tensors = following<TensorUpdate>(a);
  int low = 0, high = a.count;
  while (high - low > 1) {
    int middle = (low + high) / 2;
    if (tensors[middle].firstPiece <= piece) low = middle;
    else high = middle;
  }
  return tensors[low];
}

#define EACH_ELEMENT(i, t)                                                        \
  for (i64 start = (blockIdx.x - t.firstPiece) * a.span, i = start + threadIdx.x; \
       i < lesser(t.count, start + a.span); i += threads)

// The CPU zeroes subnormal moments for speed.
template <class T> INLINE T flushed(T x) { return fabs(x) < T(sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022) ? 0 : x; }

template <class T> INLINE void adam(const UpdateArgs& a) {
  __shared__ T stride, unbias;
  if (skipped(a)) return;
  const TensorUpdate& t = tensorOf(a, blockIdx.x);
  if (threadIdx.x == 0) {  // most GPUs are slow in float64
    double step = at<i64>(t.step, 0);
    stride = -a.rate / (1 - applyPow(a.beta1, step));
    unbias = 1 / sqrt(1 - applyPow(a.beta2, step));
  }
  __syncthreads();
  T l2 = a.decoupled ? 0 : a.decay, shrink = a.decoupled ? 1 - a.rate * a.decay : 1;
  T rest1 = 1 - a.beta1, beta2 = a.beta2, rest2 = 1 - a.beta2, eps = a.eps;
  EACH_ELEMENT(i, t) {
    T p = at<T>(t.param, i), g = fused(p, l2, at<T>(t.grad, i)), m = at<T>(t.slots[0], i), v = at<T>(t.slots[1], i);
    at<T>(t.slots[0], i) = m = flushed(fused(g - m, rest1, m));
    at<T>(t.slots[1], i) = v = flushed(fused(g * rest2, g, v * beta2));
    if (t.slots[2]) at<T>(t.slots[2], i) = v = larger(v, at<T>(t.slots[2], i));
    at<T>(t.param, i) = fused(m / fused(sqrt(v), unbias, eps), stride, p * shrink);
  }
}

template <class T> INLINE void sgd(const UpdateArgs& a) {
  if (skipped(a)) return;
  const TensorUpdate& t = tensorOf(a, blockIdx.x);
  T share = at<i64>(t.step, 0) == 1 ? 1 : 1 - a.dampening, momentum = a.momentum, decay = a.decay, rate = a.rate;
  bool decays = a.decay != 0, hasMomentum = a.momentum != 0;
  EACH_ELEMENT(i, t) {
    T p = at<T>(t.param, i), g = at<T>(t.grad, i);
    if (decays) g = fused(p, decay, g);
    if (hasMomentum) {
      T velocity = flushed(fused(g, share, fused(at<T>(t.slots[0], i), momentum, T(0))));
      at<T>(t.slots[0], i) = velocity;
      g = a.nesterov ? fused(velocity, momentum, g) : velocity;
    }
    at<T>(t.param, i) = fused(g, -rate, p);
  }
}

// A team sums the squares of one piece.
template <class T> INLINE void squares(const UpdateArgs& a) {
  Team team = teamOf(a.pieces, mostLanes<T>);
  const TensorUpdate& t = tensorOf(a, team.item);
  i64 start = (team.item - t.firstPiece) * a.span, end = lesser(t.count, start + a.span);
  T sum = 0;
#pragma unroll 16
  for (i64 i = start + team.lane; i < end; i += team.lanes) {
    T x = at<T>(t.grad, i);
    sum = fused(x, x, sum);
  }
  sum = teamSum(team, sum);
  if (team.present && team.lane == 0) at<double>(a.partial, team.item) = sum;
}

// A thread adds up the pieces of one tensor.
KERNEL(addSquares_float64, UpdateArgs) {
  if (globalThread() >= a.count) return;
  const TensorUpdate& t = following<TensorUpdate>(a)[globalThread()];
  i64 pieces = ceilDiv(t.count, a.span);
  double total = 0;
#pragma unroll 8
  for (i64 i = 0; i < pieces; i++) total += at<double>(a.partial, t.firstPiece + i);
  at<double>(a.out, globalThread()) = total;
}

FOR_FLOATS(squares, UpdateArgs)
FOR_FLOATS(adam, UpdateArgs)
FOR_FLOATS(sgd, UpdateArgs)
