// Products and convolutions on tensor cores. A convolution's patches exist only as panels in shared memory.
//
// A panel has 64 bytes of each line. It lies as its operand does, so that runs of 16 bytes are copied as they are, and
// without passing through registers. While one stage of panels is multiplied, the next two are on their way.

#pragma once
#include "fragments.cuh"
#include "tiles.cuh"

constexpr int stages = 3, runBytes = 16, runsPerLine = 4;

// A Source is what the copies need of an Operand.
struct alignas(16) Source { u64 address, anywhere, guards, limits; };

INLINE Source sourceOf(const Operand& o) { return {o.data.address, o.anywhere, o.guards, o.limits}; }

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
  // In registers these would crowd out the sums.
  Tile tile;
  Source sources[2];
};

struct RunLayout { bool alongTerms, wholeRuns; };

INLINE RunLayout layoutOf(const Operand& o) { return {o.alongTerms != 0, o.wholeRuns != 0}; }

// fetchPanel starts to copy the terms of one factor, from so many into the tile's sums on.
template <class E, int width, int lines>
INLINE void fetchPanel(TensorShared<E, width>& shared, RunLayout layout, int side, int stage, i64 done) {
  using Shared = TensorShared<E, width>;
  const Source& o = shared.sources[side];
  constexpr int runsPerTerm = lines / Shared::run;
#pragma unroll
  for (int first = 0; first < lines * runsPerLine; first += threads) {
    int i = first + threadIdx.x;
    int line = layout.alongTerms ? i / runsPerLine : i % runsPerTerm * Shared::run;
    int term = layout.alongTerms ? i % runsPerLine * Shared::run : i / runsPerTerm;
    E* to = shared.panels[stage][side];
    to += layout.alongTerms ? line * Shared::linePitch + term : term * Shared::termPitch + line;
    const Place *linePlace = &shared.tables.lines[side][line], *termPlace = termsFrom(shared.tables, side, done) + term;
    if (layout.wholeRuns) {
      Place p = *linePlace + *termPlace;
      bool present = isPresent(o, p);
      copyAsync(to, present ? o.address + p.offset * sizeof(E) : o.anywhere, present);
      continue;
    }
#pragma unroll
    for (int k = 0; k < Shared::run; k++) {
      Place p = placeInRun(layout.alongTerms, linePlace, termPlace, k);
      to[k] = isPresent(o, p) ? at<E>(o.address, p.offset) : E(0);
    }
  }
}

// A Patch is a warp's share of a tile: 32 columns, and as many rows as that leaves it.
template <int width> struct Patch {
  static constexpr int across = width / 32, rows = tensorTileSide * across / (threads / warpLanes);
  int row = warpNumber() / across * rows, col = warpNumber() % across * 32;
  float sums[rows / 16][4][4] = {};
};

template <class E, int dtype, int width>
INLINE void multiplyStage(Patch<width>& patch, const RunLayout (&layouts)[2], int stage) {
  using Shared = TensorShared<E, width>;
  Shared& shared = sharedAt<Shared>(0);
  auto read = [&](u32(&x)[4], int side, int line, int term) {
    bool alongTerms = layouts[side].alongTerms;
    int pitch = alongTerms ? Shared::linePitch : Shared::termPitch;
    loadFragment(x, shared.panels[stage][side], pitch, alongTerms, line, term);
  };
#pragma unroll
  for (int term = 0; term < Shared::depth; term += 2 * Shared::run) {
    u32 left[4], right[2][4];
    read(right[0], 1, patch.col, term);
    read(right[1], 1, patch.col + 16, term);
#pragma unroll
    for (int i = 0; i < patch.rows / 16; i++) {
      read(left, 0, patch.row + 16 * i, term);
      multiplyFragments<dtype>(patch.sums[i][0], patch.sums[i][1], left, right[0]);
      multiplyFragments<dtype>(patch.sums[i][2], patch.sums[i][3], left, right[1]);
    }
  }
}

// Each round fetches a stage, and multiplies the oldest. The first rounds only fetch.
template <class E, int dtype, int width>
INLINE void sumPatch(Patch<width>& patch, const ProductArgs& a, const Tile& tile, const RunLayout (&layouts)[2]) {
  using Shared = TensorShared<E, width>;
  Shared& shared = sharedAt<Shared>(0);
  constexpr int ahead = (stages - 1) * Shared::depth;
  // The wide tile has no register to spare for skipping a patch that is past the edge.
  bool isNeeded = width > 64 || (tile.row + patch.row < a.sizes[0] && tile.col + patch.col < a.sizes[1]);
  int stage = 0;
  for (i64 fetched = 0, depth = tile.end - tile.begin; fetched < depth + ahead; fetched += Shared::depth) {
    awaitCopies<stages - 2>();
    __syncthreads();
    if (fetched < depth) {
      if (fetched % tableLength == 0) findTerms(shared.tables, a, tile, fetched + tableLength);
      fetchPanel<E, width, tensorTileSide>(shared, layouts[0], 0, stage, fetched);
      fetchPanel<E, width, width>(shared, layouts[1], 1, stage, fetched);
    }
    commitCopies();
    stage = stage + 1 < stages ? stage + 1 : 0;
    if (isNeeded && fetched >= ahead) multiplyStage<E, dtype>(patch, layouts, stage);
  }
  __syncthreads();
}

template <class E, int dtype, int width> INLINE void tensorProduct(const ProductArgs& a) {
  auto& shared = sharedAt<TensorShared<E, width>>(0);
  if (threadIdx.x == 0) shared.tile = tileOf(a, tensorTileSide, width);
  if (threadIdx.x < 2) shared.sources[threadIdx.x] = sourceOf(a.factors[threadIdx.x]);
  __syncthreads();
  const Tile& tile = shared.tile;
  findLines(shared.tables.lines, a, tile);
  findTerms(shared.tables, a, tile, 0);

  // The layouts of a layer's three passes each get a loop of their own, which has no branches on them.
  Patch<width> patch;
  RunLayout left = layoutOf(a.factors[0]), right = layoutOf(a.factors[1]);
  bool whole = left.wholeRuns && right.wholeRuns;
  constexpr RunLayout along = {true, true}, across = {false, true};
  if (whole && left.alongTerms && right.alongTerms) sumPatch<E, dtype>(patch, a, tile, {along, along});
  else if (whole && left.alongTerms) sumPatch<E, dtype>(patch, a, tile, {along, across});
  else if (whole && !right.alongTerms) sumPatch<E, dtype>(patch, a, tile, {across, across});
  else sumPatch<E, dtype>(patch, a, tile, {left, right});

  bool hasStart = a.start.data.address && tile.part == 0;
  Edges &out = shared.tables.lines, &start = shared.tables.terms[0];
  findEdges(out, a, a.out, tile.part * a.batch.value + tile.member, tile);
  if (hasStart) findEdges(start, a, a.start, tile.member, tile);
#pragma unroll
  for (int i = 0; i < patch.rows; i++) {
    int down = i / 16, right = i / 4 % 4, own = i % 4;
    int c = patch.col + 8 * right + colOfSum(own);
    shared.sums[patch.row + 16 * down + rowOfSum(own)][c / quad].v[c % quad] = patch.sums[down][right][own];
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

// Each dtype is a module, so that the driver compiles only the one in use.
#define TENSOR_PRODUCTS(suffix, E, dtype, blocks)                                                       \
  KERNEL_OF(tensorProduct64_##suffix, ProductArgs, threads, 2) { tensorProduct<E, dtype, 64>(a); }      \
  KERNEL_OF(tensorProduct128_##suffix, ProductArgs, threads, blocks) { tensorProduct<E, dtype, 128>(a); }
