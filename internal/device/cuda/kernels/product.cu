// Products and convolutions, in which each sum is one chain of fused multiply-adds in the order of its terms.

#include "tiles.cuh"

constexpr int panelDepth = 16;

// A tile has squares by squares of tileSide, and a thread has quad by quad sums in each.
static_assert(tileSide * tileSide == threads * quad * quad, "the threads cover a square");
static_assert(tileSide * panelDepth == threads * quad, "the threads cover a square's panel");

// A Panel has a row for each term. The padding puts those in different banks.
template <class T, int squares> using Panel = Quad<T>[panelDepth][squares * tileSide / quad + 1];

// A Corner is where in a square's panel a thread's run starts.
struct Corner { int line, term; };

INLINE Corner cornerOf(const Operand& o) {
  int me = threadIdx.x;
  if (o.alongTerms) return {me / (panelDepth / quad), me % (panelDepth / quad) * quad};
  return {me % (tileSide / quad) * quad, me / (tileSide / quad)};
}

template <class T, int squares> INLINE void stageRun(Panel<T, squares>& panel, const Operand& o, int square, Quad<T> x) {
  Corner corner = cornerOf(o);
  int line = square * tileSide + corner.line;
  if (!o.alongTerms) {
    panel[corner.term][line / quad] = x;
    return;
  }
#pragma unroll
  for (int i = 0; i < quad; i++) panel[corner.term + i][line / quad].v[line % quad] = x.v[i];
}

template <class T, int squares> INLINE void product(const ProductArgs& a) {
  __shared__ Tables tables;
  __shared__ Panel<T, squares> panels[2];
  Tile tile = tileOf(a, squares * tileSide, squares * tileSide);
  int row = threadIdx.x / (tileSide / quad) * quad, col = threadIdx.x % (tileSide / quad) * quad;
  bool isNeeded = tile.row + row < a.sizes[0] && tile.col + col < a.sizes[1];
  Quad<T> sums[squares * quad][squares] = {};
  auto eachRun = [&](Edges& edges, auto visit) {
#pragma unroll
    for (int i = 0; i < squares * quad; i++) {
      const Place* rowPlace = &edges[0][i / quad * tileSide + row + i % quad];
#pragma unroll
      for (int j = 0; j < squares; j++) visit(sums[i][j], rowPlace, &edges[1][j * tileSide + col]);
    }
  };

  if (a.start.data.address && tile.part == 0) {
    findEdges(tables.terms[1], a, a.start, tile.member, tile);
    __syncthreads();
    if (isNeeded) eachRun(tables.terms[1], [&](Quad<T>& x, auto r, auto c) { x = readRun<T>(a.start, r, c); });
  }
  findLines(tables.lines, a, tile);
  findTerms(tables, a, tile, 0);
  __syncthreads();

  // The next panels wait in registers, so that they are read while these are multiplied.
  Quad<T> next[2][squares];
  auto fetch = [&](i64 done) {
    if (done % tableLength == 0) findTerms(tables, a, tile, done + tableLength);
#pragma unroll
    for (int side = 0; side < 2; side++) {
      Corner corner = cornerOf(a.factors[side]);
      const Place* term = termsFrom(tables, side, done) + corner.term;
#pragma unroll
      for (int square = 0; square < squares; square++) {
        next[side][square] = readRun<T>(a.factors[side], &tables.lines[side][square * tileSide + corner.line], term);
      }
    }
  };
  auto addTerm = [&](int term) {
    Quad<T> left[squares], right[squares];
#pragma unroll
    for (int square = 0; square < squares; square++) {
      left[square] = panels[0][term][(square * tileSide + row) / quad];
      right[square] = panels[1][term][(square * tileSide + col) / quad];
    }
#pragma unroll
    for (int i = 0; i < squares * quad; i++)
#pragma unroll
      for (int j = 0; j < squares * quad; j++) {
        T& sum = sums[i][j / quad].v[j % quad];
        sum = fused(left[i / quad].v[i % quad], right[j / quad].v[j % quad], sum);
      }
  };

  // The first round only fetches.
  i64 depth = tile.end - tile.begin;
  for (i64 done = -panelDepth; done < depth; done += panelDepth) {
    bool hasNext = done + panelDepth < depth;
    if (hasNext) fetch(done + panelDepth);
    if (isNeeded && done >= 0 && done + panelDepth <= depth) {
#pragma unroll
      for (int term = 0; term < panelDepth; term++) addTerm(term);
    } else if (isNeeded && done >= 0) {  // a term of zero would not leave -0 as it is
#pragma unroll 1
      for (int term = 0; term < int(depth - done); term++) addTerm(term);
    }
    __syncthreads();
    if (!hasNext) break;
#pragma unroll
    for (int i = 0; i < 2 * squares; i++) {
      stageRun<T, squares>(panels[i / squares], a.factors[i / squares], i % squares, next[i / squares][i % squares]);
    }
    __syncthreads();
  }

  findEdges(tables.lines, a, a.out, tile.part * a.batch.value + tile.member, tile);
  __syncthreads();
  if (isNeeded) eachRun(tables.lines, [&](Quad<T>& x, auto r, auto c) { writeRun(a, r, c, x); });
}

KERNEL_OF(product_float32, ProductArgs, threads, 2) { product<float, 1>(a); }
KERNEL(product_float64, ProductArgs) { product<double, 1>(a); }
KERNEL(largeProduct_float32, ProductArgs) { product<float, 2>(a); }

// A Cursor goes through the terms of a line, and divides only where the walk's first counter runs out.
struct Cursor {
  Place line, place;
  i64 left;
};

template <class T> INLINE T readNext(Cursor& cursor, const Operand& o, i64 term, int step) {
  const Counter& first = o.terms.counters[0];
  if (cursor.left <= 0) {
    i64 rest = term;
    cursor.place = cursor.line + placeOf(o.terms, term);
    cursor.left = first.size.value - divMod(rest, first.size);
  }
  T x = readElement<T>(o, cursor.place);
  cursor.place = cursor.place + Place{step * first.step, step * first.move};
  cursor.left -= step;
  return x;
}

// narrowProduct is for results of too few columns for a tile. Each chain of each has a thread, and takes every so many
// terms. The chains are then added up by halving.
template <class T> INLINE void narrowProduct(const ProductArgs& a) {
  int chains = a.chains, chain = threadIdx.x & (chains - 1);
  i64 part = globalThread() >> __popc(chains - 1);
  i64 col = divMod(part, a.colTiles), member = divMod(part, a.batch), row = divMod(part, a.rowTiles);
  bool present = part < a.cuts.count;
  T sum = 0;
  if (present) {
    if (a.start.data.address && part == 0 && chain == 0) {
      sum = readElement<T>(a.start, lineOf(a.start, member, row) + placeOf(a.start.terms, col));
    }
    Cursor left = {lineOf(a.factors[0], member, row)}, right = {lineOf(a.factors[1], member, col)};
    for (i64 term = cutAt(a, part) + chain, end = cutAt(a, part + 1); term < end; term += chains) {
      sum = fused(readNext<T>(left, a.factors[0], term, chains), readNext<T>(right, a.factors[1], term, chains), sum);
    }
  }
  for (int half = chains / 2; half > 0; half /= 2) sum += shuffleXor(sum, half);
  if (!present || chain != 0) return;
  writeElement(a.out, lineOf(a.out, part * a.batch.value + member, row) + placeOf(a.out.terms, col), sum + T(a.zero));
}

FOR_FLOATS(narrowProduct, ProductArgs)
