// Products and convolutions on tensor cores. A convolution's patches exist only as panels in shared memory.
//
// A panel has 64 bytes of each line. It lies as its operand does, so that runs of 16 bytes are copied as they are, and
// without passing through registers. While one stage of panels is multiplied, the next two are on their way.

#include "fragments.cuh"
#include "tiles.cuh"

constexpr int stages = 3, runBytes = 16, runsPerLine = 4;

template <class E, int width> struct TensorShared {
  static constexpr int run = runBytes / sizeof(E), depth = runsPerLine * run;

  // The padding puts the rows that a fragment reads in different banks.
  static constexpr int linePitch = depth + run, termPitch = tensorTileSide + 8;
  static_assert(depth * termPitch <= tensorTileSide * linePitch, "a panel fits either way");

  Tables tables;
  union alignas(runBytes) {
    E panels[stages][2][tensorTileSide * linePitch];
    // The sums go through shared memory at the end, so that neighbouring threads write neighbouring elements.
    Quad<float> sums[tensorTileSide][width / quad + 2];
  };
};

// fetchPanel starts to copy the terms of one factor, from so many into the tile's sums on.
template <class E, int width, int lines>
INLINE void fetchPanel(TensorShared<E, width>& shared, const Operand& o, int side, int stage, i64 done) {
  using Shared = TensorShared<E, width>;
  constexpr int runsPerTerm = lines / Shared::run;
#pragma unroll
  for (int first = 0; first < lines * runsPerLine; first += threads) {
    int i = first + threadIdx.x;
    int line = o.alongTerms ? i / runsPerLine : i % runsPerTerm * Shared::run;
    int term = o.alongTerms ? i % runsPerLine * Shared::run : i / runsPerTerm;
    E* to = shared.panels[stage][side];
    to += o.alongTerms ? line * Shared::linePitch + term : term * Shared::termPitch + line;
    const Place *linePlace = &shared.tables.lines[side][line], *termPlace = termsFrom(shared.tables, side, done) + term;
    if (o.wholeRuns) {
      Place p = *linePlace + *termPlace;
      bool present = isPresent(o, p);
      copyAsync(to, present ? o.data.address + p.offset * sizeof(E) : o.anywhere, present);
      continue;
    }
#pragma unroll
    for (int k = 0; k < Shared::run; k++) {
      Place p = placeInRun(o, linePlace, termPlace, k);
      to[k] = isPresent(o, p) ? at<E>(o.data.address, p.offset) : E(0);
    }
  }
}

template <class E, int dtype, int width> INLINE void tensorProduct(const ProductArgs& a) {
  using Shared = TensorShared<E, width>;
  // A warp has 32 columns, and as many rows as that leaves it.
  constexpr int warpsAcross = width / 32, warpRows = tensorTileSide * warpsAcross / (threads / warpLanes);
  Shared& shared = sharedAt<Shared>(0);
  Tile tile = tileOf(a, tensorTileSide, width);
  i64 depth = tile.end - tile.begin;
  int row = warpNumber() / warpsAcross * warpRows, col = warpNumber() % warpsAcross * 32;
  bool isNeeded = tile.row + row < a.sizes[0] && tile.col + col < a.sizes[1];
  findLines(shared.tables.lines, a, tile);
  findTerms(shared.tables, a, tile, 0);

  float sums[warpRows / 16][4][4] = {};
  auto multiply = [&](int stage) {
    auto read = [&](u32(&x)[4], int side, int line, int term) {
      bool alongTerms = a.factors[side].alongTerms;
      int pitch = alongTerms ? Shared::linePitch : Shared::termPitch;
      loadFragment(x, shared.panels[stage][side], pitch, alongTerms, line, term);
    };
#pragma unroll
    for (int term = 0; term < Shared::depth; term += 2 * Shared::run) {
      u32 left[4], right[2][4];
      read(right[0], 1, col, term);
      read(right[1], 1, col + 16, term);
#pragma unroll
      for (int i = 0; i < warpRows / 16; i++) {
        read(left, 0, row + 16 * i, term);
        multiplyFragments<dtype>(sums[i][0], sums[i][1], left, right[0]);
        multiplyFragments<dtype>(sums[i][2], sums[i][3], left, right[1]);
      }
    }
  };

  // Each round fetches a stage, and multiplies the oldest. The first rounds only fetch.
  constexpr int ahead = (stages - 1) * Shared::depth;
  int stage = 0;
  for (i64 fetched = 0; fetched < depth + ahead; fetched += Shared::depth) {
    awaitCopies<stages - 2>();
    __syncthreads();
    if (fetched < depth) {
      if (fetched % tableLength == 0) findTerms(shared.tables, a, tile, fetched + tableLength);
      fetchPanel<E, width, tensorTileSide>(shared, a.factors[0], 0, stage, fetched);
      fetchPanel<E, width, width>(shared, a.factors[1], 1, stage, fetched);
    }
    commitCopies();
    stage = stage + 1 < stages ? stage + 1 : 0;
    if (isNeeded && fetched >= ahead) multiply(stage);
  }
  __syncthreads();

  bool hasStart = a.start.data.address && tile.part == 0;
  Edges &out = shared.tables.lines, &start = shared.tables.terms[0];
  findEdges(out, a, a.out, tile.part * a.batch.value + tile.member, tile);
  if (hasStart) findEdges(start, a, a.start, tile.member, tile);
#pragma unroll
  for (int i = 0; i < warpRows; i++) {
    int down = i / 16, across = i / 4 % 4, own = i % 4;
    int c = col + 8 * across + colOfSum(own);
    shared.sums[row + 16 * down + rowOfSum(own)][c / quad].v[c % quad] = sums[down][across][own];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < tensorTileSide * width / quad; i += threads) {
    int r = i / (width / quad), c = i % (width / quad) * quad;
    if (tile.row + r >= a.sizes[0]) break;
    Quad<float> x = shared.sums[r][c / quad];
    if (hasStart) {
      Quad<float> first = readRun<float>(a.start, &start[0][r], &start[1][c]);
      for (int k = 0; k < quad; k++) x.v[k] += first.v[k];
    }
    writeRun(a, &out[0][r], &out[1][c], x);
  }
}

#define TENSOR_PRODUCTS(suffix, E, dtype, blocks)                                                       \
  KERNEL_OF(tensorProduct64_##suffix, ProductArgs, threads, 2) { tensorProduct<E, dtype, 64>(a); }      \
  KERNEL_OF(tensorProduct128_##suffix, ProductArgs, threads, blocks) { tensorProduct<E, dtype, 128>(a); }

TENSOR_PRODUCTS(float16, u16, DType::Float16, 2)
TENSOR_PRODUCTS(bfloat16, u16, DType::BFloat16, 2)
TENSOR_PRODUCTS(float32, float, DType::Float32, 1)
