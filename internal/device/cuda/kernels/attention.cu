// Attention in the CPU's order, which cpu/attention.go and cpu/attention_decode.go describe.

#include "attention.cuh"
#include "functions.cuh"
#include "lanes.cuh"

// weighScores turns the scores [members, seen, count] of some queries into their weights. In the gradient's pass it
// also turns the gradient of those into that of the scores.
//
// A block has a warp's worth of queries, and its warps share the keys. The two sums over the keys are chains, which the
// first warp does alone.
template <class T> INLINE void weighScores(const AttentionArgs& a) {
  constexpr int warps = threads / warpLanes;
  __shared__ T peaks[warps][warpLanes], sums[warpLanes];
  int lane = threadIdx.x % warpLanes, warp = threadIdx.x / warpLanes;
  i64 member = blockIdx.x, col = divMod(member, a.pieces) * warpLanes + lane, query = a.first + col;
  i64 seen = col < a.count ? a.seen : 0, top = member * a.seen * a.count + col;
  auto weight = [&](i64 key) -> T& { return at<T>(a.scores, top + key * a.count); };
  auto gradient = [&](i64 key) -> T& { return at<T>(a.dScores, top + key * a.count); };
  // A warp takes four neighbouring keys at a time, which share their draws.
  auto eachKey = [&](auto visit) {
    for (i64 first = warp * 4; first < seen; first += warps * 4)
      for (i64 key = first; key < lesser(seen, first + 4); key++) visit(key);
  };
  auto chain = [&](auto add) {
    __syncthreads();
    if (warp == 0) {
      T sum = 0;
#pragma unroll 8
      for (i64 key = 0; key < seen; key++) sum = add(sum, key);
      sums[lane] = sum;
    }
    __syncthreads();
    return sums[lane];
  };

  Matrix mask = matrixOf(a.mask, member);
  T peak = a.mayHideAll ? lowest<T>() : T(-infinity());
  eachKey([&](i64 key) {
    weight(key) = key < seenBy(a, query) ? withMask(weight(key), mask, query, key) : T(-infinity());
    peak = larger(peak, weight(key));
  });
  peaks[warp][lane] = peak;
  __syncthreads();
  for (int other = 0; other < warps; other++) peak = larger(peak, peaks[other][lane]);

  // The queries have been scaled already if the mask is added.
  T scale = mask.data.address && mask.data.dtype != DType::Bool ? 1 : a.scale;
  eachKey([&](i64 key) { weight(key) = applyExp((weight(key) - peak) * scale); });
  T inverse = 1 / larger(chain([&](T sum, i64 key) { return sum + weight(key); }), T(1));

  Draws draws;
  auto dropped = [&](T x, i64 key) {
    if (a.dropout == 0) return x;
    return isKept(a, draws, member, query, key) ? x * T(a.keptScale) : T(0);
  };
  if (!a.dScores) {
    eachKey([&](i64 key) { weight(key) = dropped(weight(key) * inverse, key); });
    return;
  }
  eachKey([&](i64 key) {
    weight(key) *= inverse;
    gradient(key) = dropped(gradient(key), key);
  });
  T mean = chain([&](T sum, i64 key) { return fused(gradient(key), weight(key), sum); });
  eachKey([&](i64 key) {
    gradient(key) = (gradient(key) - mean) * weight(key) * T(a.scale);
    weight(key) = dropped(weight(key), key);
  });
}

// decodeChunk gives a block one query and one chunk of keys. It leaves their peak, their sum and their unnormalised
// result in a row of scores.
template <class T> INLINE void decodeChunk(const AttentionArgs& a) {
  __shared__ T weights[decodingKeys], peak;
  i64 member = blockIdx.x, first = divMod(member, a.pieces) * decodingKeys, query = divMod(member, a.queries);
  int n = lesser(i64(decodingKeys), greater(0LL, seenBy(a, a.queries - 1) - first));
  i64 row = blockIdx.x * (2 + a.width);
  Matrix q = matrixOf(a.q, member), k = matrixOf(a.k, member), v = matrixOf(a.v, member);
  Matrix mask = matrixOf(a.mask, member);
  for (int i = threadIdx.x; i < n; i += threads) {
    T score = 0;
    for (i64 d = 0; d < a.depth; d++) {
      T scaledQuery = fused(loadFloat<T>(q.data, offsetOf(q, query, d)), T(a.scale), T(0));
      score = fused(scaledQuery, loadFloat<T>(k.data, offsetOf(k, first + i, d)), score);
    }
    weights[i] = first + i < seenBy(a, query) ? withMask(score, mask, query, first + i) : T(-infinity());
  }
  __syncthreads();

  Team team = teamOf(0, mostLanes<T>);
  bool isFirstWarp = threadIdx.x < warpLanes;
  if (isFirstWarp) {
    T own = lowest<T>();
    EACH_TERM(i, team, 0, n) own = larger(own, weights[i]);
    own = teamMax(team, own);
    if (threadIdx.x == 0) at<T>(a.scores, row) = peak = own;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += threads) weights[i] = applyExp(weights[i] - peak);
  __syncthreads();
  if (isFirstWarp) {
    T sum = 0;
    EACH_TERM(i, team, 0, n) sum += weights[i];
    sum = teamSum(team, sum);
    if (threadIdx.x == 0) at<T>(a.scores, row + 1) = sum;
  }
  for (i64 col = threadIdx.x; col < a.width; col += threads) {
    T result = 0;
#pragma unroll 8
    for (int i = 0; i < n; i++) result = fused(weights[i], loadFloat<T>(v.data, offsetOf(v, first + i, col)), result);
    at<T>(a.scores, row + 2 + col) = result;
  }
}

// joinChunks gives a team one query, and weighs the results of its chunks.
template <class T> INLINE void joinChunks(const AttentionArgs& a) {
  Team team = teamOf(a.count, mostLanes<T>);
  i64 chunks = team.present ? a.pieces.value : 0;
  auto field = [&](i64 chunk, i64 i) { return at<T>(a.scores, (team.item * chunks + chunk) * (2 + a.width) + i); };
  T peak = -infinity(), sum = 0;
  EACH_TERM(chunk, team, 0, chunks) peak = larger(peak, field(chunk, 0));
  peak = teamMax(team, peak);
  auto factor = [&](i64 chunk) { return applyExp(field(chunk, 0) - peak); };
  EACH_TERM(chunk, team, 0, chunks) sum = fused(factor(chunk), field(chunk, 1), sum);
  sum = teamSum(team, sum);
  if (!team.present) return;
  if (a.mayHideAll) sum = greater(sum, T(1));

  i64 member = team.item, query = divMod(member, a.queries);
  Matrix y = matrixOf(a.y, member);
  for (i64 col = team.lane; col < a.width; col += team.lanes) {
    T total = 0;
    for (i64 chunk = 0; chunk < chunks; chunk++) total = fused(field(chunk, 2 + col), factor(chunk) / sum, total);
    store(y.data, offsetOf(y, query, col), total + T(0));
  }
}

FOR_FLOATS(weighScores, AttentionArgs)
FOR_FLOATS(decodeChunk, AttentionArgs)
FOR_FLOATS(joinChunks, AttentionArgs)
