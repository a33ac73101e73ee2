// Attention on tensor cores, whose scores never leave the registers, as in Dao's "FlashAttention-2" (2023).
//
// A block owns some rows of one head, 16 for each warp, and the other side's rows stream past them through shared
// memory. The forward pass owns queries, and keeps a running peak and sum for each. The gradient takes two kernels, so
// that no sum needs atomics. The first owns queries. One sweep over the keys finds each query's peak, its sum, and the
// mean of its weights' gradients, and a second sums its own gradient. The other kernel owns keys, and reads those.

#pragma once
#include "attention.cuh"
#include "fragments.cuh"

constexpr int flashThreads = flashRows / 16 * warpLanes;

// The rows are padded to so many columns. Wider ones leave registers for fewer scores.
template <int columns> struct FlashShared {
  static constexpr int streamed = flashStreamed / columns, pitch = columns + 8;
  // Each pair is the queries and the result's gradient, or the keys and the values.
  alignas(16) u16 own[2][flashRows * pitch], other[2][2][streamed * pitch];
  Quad<float> stats[2][streamed];
};

// The positions in a query's statistics.
enum { peakOfQuery, inverseOfSum, meanOfGradients };

// A Flash is one block's view of an attention.
template <int dtype, int columns, bool ownsKeys> struct Flash {
  using Shared = FlashShared<columns>;
  static constexpr int streamed = Shared::streamed, pitch = Shared::pitch, tiles = streamed / 8;
  using Scores = float[tiles][4];
  using Rows = float[columns / 8][4];

  const AttentionArgs& a;
  Shared& shared;
  i64 member;
  int first;

  METHOD Flash(const AttentionArgs& a) : a(a), shared(sharedAt<Shared>(0)), member(blockIdx.x) {
    // Under a causal mask the last queries have the most work, and so start first.
    int piece = divMod(member, a.pieces);
    first = (ownsKeys ? piece : int(a.pieces.value) - 1 - piece) * flashRows;
  }

  // ownRow is the one that sum i of this lane's four belongs to.
  METHOD int ownRow(int i) const { return first + 16 * warpNumber() + rowOfSum(i); }

  template <int rows> METHOD void fetchRows(u16* to, const Stack& stack, int from, int height, int width) const {
    u64 start = stack.data.address + 2 * placeOf(stack.members, member).offset;
#pragma unroll
    for (int done = 0; done < rows * columns / 8; done += flashThreads) {
      int i = done + threadIdx.x, row = i / (columns / 8), col = i % (columns / 8) * 8;
      bool present = from + row < height && col < width;
      copyAsync(to + row * pitch + col, present ? start + 2 * ((from + row) * stack.rowStep + col) : start, present);
    }
  }

  template <int rows> METHOD void fetchPair(u16 (&to)[2][rows * pitch], bool ofKeys, int from, bool both) const {
    int height = ofKeys ? a.keys : a.queries;
    fetchRows<rows>(to[0], ofKeys ? a.k : a.q, from, height, a.depth);
    if (both) fetchRows<rows>(to[1], ofKeys ? a.v : a.y, from, height, a.width);
  }

  METHOD void fetchOwn(bool both) const {
    fetchPair<flashRows>(shared.own, ownsKeys, first, both);
    commitCopies();
  }

  METHOD Quad<float>& statsOf(int query) const { return at<Quad<float>>(a.scores, member * a.queries + query); }

  // sweep visits the other side's rows that any of the block's own can meet, and fetches the next ones meanwhile.
  template <class Visit> METHOD void sweep(Visit visit) const {
    int begin = ownsKeys && a.causal ? greater(0LL, first - a.diagonal) : 0;
    int end = ownsKeys ? a.queries : seenBy(a, lesser(a.queries, i64(first + flashRows)) - 1);
    int stage = 0;
    for (int next = begin; next - streamed < end; next += streamed) {
      awaitCopies<0>();
      __syncthreads();
      if (next < end) {
        fetchPair<streamed>(shared.other[stage], !ownsKeys, next, true);
        commitCopies();
        int query = next + threadIdx.x;
        if (ownsKeys && threadIdx.x < streamed) {
          shared.stats[stage][threadIdx.x] = query < end ? statsOf(query) : Quad<float>{};
        }
      }
      stage = 1 - stage;
      if (next > begin) visit(stage, next - streamed);
    }
  }

  // dots multiplies each own row by each streamed one, for the first or the second of the pairs.
  METHOD void dots(Scores& x, int stage, int which) const {
#pragma unroll
    for (int i = 0; i < 4 * tiles; i++) x[i / 4][i % 4] = 0;
#pragma unroll
    for (int term = 0; term < columns; term += 16) {
      u32 left[4], right[4];
      loadFragment(left, shared.own[which], pitch, true, 16 * warpNumber(), term);
#pragma unroll
      for (int i = 0; i < tiles; i += 2) {
        loadFragment(right, shared.other[stage][which], pitch, true, 8 * i, term);
        multiplyFragments<dtype>(x[i], x[i + 1], left, right);
      }
    }
  }

  // addRows adds up the streamed rows with these factors. Two tiles of sums, once rounded, are a fragment.
  METHOD void addRows(Rows& sums, const Scores& factors, int stage, int which) const {
#pragma unroll
    for (int i = 0; i < tiles; i += 2) {
      u32 left[4], right[4];
#pragma unroll
      for (int k = 0; k < 4; k++) {
        left[k] = packHalves<dtype>(factors[i + k / 2][k % 2 * 2], factors[i + k / 2][k % 2 * 2 + 1]);
      }
#pragma unroll
      for (int col = 0; col < columns / 8; col += 2) {
        loadFragment(right, shared.other[stage][which], pitch, false, 8 * col, 8 * i);
        multiplyFragments<dtype>(sums[col], sums[col + 1], left, right);
      }
    }
  }

  struct Pairing { int query, key; };

  // pairingOf says what score i of this lane's is between.
  METHOD Pairing pairingOf(int from, int i) const {
    int own = ownRow(i % 4), other = from + i / 4 * 8 + colOfSum(i % 4);
    return ownsKeys ? Pairing{other, own} : Pairing{own, other};
  }

  METHOD void score(Scores& x, int stage, int from) const {
    dots(x, stage, 0);
    float scale = a.scale;
#pragma unroll
    for (int i = 0; i < 4 * tiles; i++) x[i / 4][i % 4] *= scale;

    int firstQuery = ownsKeys ? from : first, endOfQueries = firstQuery + (ownsKeys ? streamed : flashRows);
    int endOfKeys = ownsKeys ? first + flashRows : from + streamed;
    if (!a.mask.data.address && endOfQueries <= a.queries && endOfKeys <= seenBy(a, firstQuery)) return;
    int queries = a.queries, keys = a.keys, diagonal = a.causal ? a.diagonal : keys;
    auto isSeen = [&](Pairing p) { return p.query < queries && p.key < keys && p.key <= p.query + diagonal; };
    if (!a.mask.data.address) {
#pragma unroll
      for (int i = 0; i < 4 * tiles; i++) x[i / 4][i % 4] = isSeen(pairingOf(from, i)) ? x[i / 4][i % 4] : -infinity();
      return;
    }

    // Registers cannot be chosen at run time, so the scores take turns at the first tile's, and the loop stays short.
    Matrix mask = matrixOf(a.mask, member);
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile++) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        Pairing p = pairingOf(from, 4 * tile + i);
        float masked = isSeen(p) ? withMask(x[0][i], mask, p.query, p.key) : -infinity();
#pragma unroll
        for (int later = 1; later < tiles; later++) x[later - 1][i] = x[later][i];
        x[tiles - 1][i] = masked;
      }
    }
  }

  // keptBits has a bit for each of this lane's scores.
  METHOD u32 keptBits(int from) const {
    if (a.dropout == 0) return 0;
    if (rowsHaveWholeBlocks(a)) return sharedKeptBits(from);
    u32 bits = 0;
    Draws draws;
#pragma unroll 1
    for (int i = 0; i < 4 * tiles; i++) {
      Pairing p = pairingOf(from, i);
      bits |= u32(isKept(a, draws, member, p.query, p.key)) << i;
    }
    return bits;
  }

  // sharedKeptBits computes each block of draws once. Four neighbouring keys lie with two lanes if the keys are
  // streamed, and else with four. Those take one of the blocks that they all need each, and pass the bits round.
  METHOD u32 sharedKeptBits(int from) const {
    constexpr int sharers = ownsKeys ? 4 : 2, keysEach = 4 / sharers, lanesApart = ownsKeys ? 4 : 1;
    constexpr u32 firstKeys = ownsKeys ? 0x11111111 : 0x33333333;
    int me = laneNumber() / lanesApart % sharers;
    u32 own = 0, bits = 0;
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile++) {
      Pairing p = pairingOf(from, 4 * tile + keysEach * me);
      own |= keptInBlock(a, member, p.query, p.key) << 4 * tile;
    }
#pragma unroll
    for (int distance = 0; distance < sharers; distance++) {
      u32 theirs = distance ? shuffleXor(own, distance * lanesApart) : own;
      bits |= (theirs >> keysEach * me & firstKeys) << keysEach * (me ^ distance);
    }
    return bits;
  }

  METHOD void drop(Scores& x, u32 kept) const {
    if (a.dropout == 0) return;
    float scale = a.keptScale;
#pragma unroll
    for (int i = 0; i < 4 * tiles; i++) x[i / 4][i % 4] = kept >> i & 1 ? x[i / 4][i % 4] * scale : 0;
  }

  METHOD void write(const Stack& stack, const Rows& x, int width) const {
    Matrix m = matrixOf(stack, member);
#pragma unroll
    for (int i = 0; i < columns / 2; i += 2) {
      int row = ownRow(i % 4), col = i / 4 * 8 + colOfSum(0);
      if (row >= (ownsKeys ? a.keys : a.queries) || col >= width) continue;
      u32 both = packHalves<dtype>(x[i / 4][i % 4], x[i / 4][i % 4 + 1]);
      at<u32>(m.data.address + 2 * (m.start + row * m.rowStep + col), 0) = both;
    }
  }
};

// The difference comes first, since a mask may add the least finite number.
INLINE float expAbout(float x, float peak) { return approximateExp2((x - peak) * 1.4426950408889634f); }

// The four lanes of a group share their rows.
INLINE float groupSum(float x) {
  x += shuffleXor(x, 1);
  return x + shuffleXor(x, 2);
}

// A Running softmax is of this lane's two queries. The sums are the lane's own share.
struct Running {
  float peak[2] = {lowest<float>(), lowest<float>()}, sum[2] = {0, 0};

  // take turns scores into exponentials about the new peaks, and says how much earlier ones have shrunk.
  template <int tiles> METHOD void take(float (&x)[tiles][4], float (&shrink)[2]) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float highest = peak[row];
#pragma unroll
      for (int i = 0; i < 2 * tiles; i++) highest = fmaxf(highest, x[i / 2][2 * row + i % 2]);
      highest = fmaxf(highest, shuffleXor(highest, 1));
      highest = fmaxf(highest, shuffleXor(highest, 2));
      shrink[row] = expAbout(peak[row], highest);
      peak[row] = highest;
      sum[row] *= shrink[row];
#pragma unroll
      for (int i = 0; i < 2 * tiles; i++) {
        float& s = x[i / 2][2 * row + i % 2];
        s = expAbout(s, highest);
        sum[row] += s;
      }
    }
  }

  // inverse leaves a query that sees nothing at zero, if a mask may do that, and else makes it NaN.
  METHOD float inverse(const AttentionArgs& a, int row) const {
    float total = groupSum(sum[row]);
    return total == 0 && a.mayHideAll ? 0 : 1 / total;
  }
};

template <int tiles> INLINE void scaleRows(float (&x)[tiles][4], const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < 4 * tiles; i++) x[i / 4][i % 4] *= factors[i % 4 / 2];
}

template <int dtype, int columns> INLINE void flashForward(const AttentionArgs& a) {
  using F = Flash<dtype, columns, false>;
  F flash(a);
  typename F::Rows y = {};
  Running softmax;
  flash.fetchOwn(false);
  flash.sweep([&](int stage, int from) {
    typename F::Scores weights;
    float shrink[2];
    u32 kept = flash.keptBits(from);
    flash.score(weights, stage, from);
    softmax.take(weights, shrink);
    scaleRows(y, shrink);
    flash.drop(weights, kept);
    flash.addRows(y, weights, stage, 1);
  });
  float inverses[2] = {softmax.inverse(a, 0), softmax.inverse(a, 1)};
  scaleRows(y, inverses);
  flash.write(a.y, y, a.width);
}

template <int dtype, int columns> INLINE void flashQueryGradient(const AttentionArgs& a) {
  using F = Flash<dtype, columns, false>;
  F flash(a);
  typename F::Scores weights, gradients;
  auto compute = [&](int stage, int from) {
    u32 kept = flash.keptBits(from);
    flash.score(weights, stage, from);
    flash.dots(gradients, stage, 1);
    flash.drop(gradients, kept);
  };

  Running softmax;
  float means[2] = {0, 0}, inverses[2];
  flash.fetchOwn(true);
  flash.sweep([&](int stage, int from) {
    float shrink[2];
    compute(stage, from);
    softmax.take(weights, shrink);
    for (int row = 0; row < 2; row++) means[row] *= shrink[row];
#pragma unroll
    for (int i = 0; i < 4 * F::tiles; i++) means[i % 4 / 2] += weights[i / 4][i % 4] * gradients[i / 4][i % 4];
  });
#pragma unroll
  for (int row = 0; row < 2; row++) {
    int query = flash.ownRow(2 * row);
    inverses[row] = softmax.inverse(a, row);
    means[row] = groupSum(means[row]) * inverses[row];
    if (query < a.queries && colOfSum(0) == 0) flash.statsOf(query) = {{softmax.peak[row], inverses[row], means[row]}};
    inverses[row] *= float(a.scale);
  }

  typename F::Rows dq = {};
  flash.sweep([&](int stage, int from) {
    compute(stage, from);
#pragma unroll
    for (int i = 0; i < 4 * F::tiles; i++) {
      int row = i % 4 / 2;
      float& g = gradients[i / 4][i % 4];
      g = (g - means[row]) * expAbout(weights[i / 4][i % 4], softmax.peak[row]) * inverses[row];
    }
    flash.addRows(dq, gradients, stage, 0);
  });
  flash.write(a.dq, dq, a.depth);
}

template <int dtype, int columns> INLINE void flashKeyGradient(const AttentionArgs& a) {
  using F = Flash<dtype, columns, true>;
  F flash(a);
  typename F::Rows dk = {}, dv = {};
  float scale = a.scale;
  flash.fetchOwn(true);
  flash.sweep([&](int stage, int from) {
    typename F::Scores weights, gradients;
    u32 kept = flash.keptBits(from);
    flash.score(weights, stage, from);
    flash.dots(gradients, stage, 1);
    flash.drop(gradients, kept);
#pragma unroll
    for (int i = 0; i < 4 * F::tiles; i++) {
      const float(&stats)[4] = flash.shared.stats[stage][i / 4 * 8 + colOfSum(i % 4)].v;
      float &weight = weights[i / 4][i % 4], &g = gradients[i / 4][i % 4];
      weight = expAbout(weight, stats[peakOfQuery]) * stats[inverseOfSum];
      g = (g - stats[meanOfGradients]) * weight * scale;
    }
    flash.drop(weights, kept);
    flash.addRows(dv, weights, stage, 1);
    flash.addRows(dk, gradients, stage, 0);
  });
  flash.write(a.dk, dk, a.depth);
  flash.write(a.dv, dv, a.width);
}

// Each dtype is a module, so that the driver compiles only the one in use.
#define FLASH_KERNEL(name, suffix, dtype)                                              \
  KERNEL_OF(name##64_##suffix, AttentionArgs, flashThreads, 2) { name<dtype, 64>(a); } \
  KERNEL_OF(name##128_##suffix, AttentionArgs, flashThreads, 2) { name<dtype, 128>(a); }

#define FLASH_KERNELS(suffix, dtype)              \
  FLASH_KERNEL(flashForward, suffix, dtype)       \
  FLASH_KERNEL(flashQueryGradient, suffix, dtype) \
  FLASH_KERNEL(flashKeyGradient, suffix, dtype)
