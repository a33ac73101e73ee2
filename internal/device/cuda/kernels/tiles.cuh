// What the kernels of products share. ../matrices.go describes their operands.
//
// A block computes one tile of the result from panels of the two factors. Both are seen as lines of terms: the rows of
// the left one, and the columns of the right one. An element's place is that of its line plus that of its term. Finding
// those takes divisions, so the block's threads find one each, and keep them in tables in shared memory.

#pragma once
#include "common.cuh"

constexpr int tableLength = threads / 2;

// Edges has a table for each factor, or one for the rows of the result and one for its columns.
using Edges = Place[2][tableLength];

// One table of terms is filled while the other is read.
struct Tables { Edges lines, terms[2]; };

// A line or a term that is past the end has a position that no window includes.
INLINE Place pastTheEnd() { return {0, 1}; }

template <class Windowed> INLINE bool isPresent(const Windowed& o, Place p) {
  return ((o.guards + p.position) & (o.guards + o.limits - p.position) & o.guards) == o.guards;
}

INLINE Place lineOf(const Operand& o, i64 member, i64 line) {
  return placeOf(o.members, member) + placeOf(o.lines, line) + Place{0, o.origin};
}

// cutAt is the first term of a part of the sums.
INLINE i64 cutAt(const ProductArgs& a, i64 part) {
  return lesser(a.depth, divide((a.cuts.first + part) * a.cuts.units, a.cuts.parts) * a.cuts.unit - a.cuts.base);
}

// A Tile starts at a row and a column, and sums the terms from begin up to end.
struct Tile { i64 part, member, row, col, begin, end; };

INLINE Tile tileOf(const ProductArgs& a, int height, int width) {
  i64 part = blockIdx.x;
  i64 col = divMod(part, a.colTiles) * width, row = divMod(part, a.rowTiles) * height, member = divMod(part, a.batch);
  return {part, member, row, col, cutAt(a, part), cutAt(a, part + 1)};
}

INLINE void findLines(Edges& lines, const ProductArgs& a, const Tile& tile) {
  int side = threadIdx.x / tableLength, i = threadIdx.x % tableLength;
  i64 line = (side ? tile.col : tile.row) + i;
  lines[side][i] = line < a.sizes[side] ? lineOf(a.factors[side], tile.member, line) : pastTheEnd();
}

// findTerms fills the table that starts so many terms into the tile's sums, if any of it will be read.
INLINE void findTerms(Tables& tables, const ProductArgs& a, const Tile& tile, i64 done) {
  if (tile.begin + done >= tile.end) return;
  int side = threadIdx.x / tableLength, i = threadIdx.x % tableLength;
  i64 term = tile.begin + done + i;
  tables.terms[done / tableLength & 1][side][i] = term < tile.end ? placeOf(a.factors[side].terms, term) : pastTheEnd();
}

// termsFrom returns a factor's places from so many terms into the tile's sums on.
INLINE const Place* termsFrom(const Tables& tables, int side, i64 done) {
  return &tables.terms[u64(done) / tableLength & 1][side][u64(done) % tableLength];
}

// findEdges is for the result or its start, whose terms are the columns.
INLINE void findEdges(Edges& edges, const ProductArgs& a, const Operand& o, i64 member, const Tile& tile) {
  int side = threadIdx.x / tableLength, i = threadIdx.x % tableLength;
  i64 line = (side ? tile.col : tile.row) + i;
  if (line >= a.sizes[side]) edges[side][i] = pastTheEnd();
  else edges[side][i] = side ? placeOf(o.terms, line) : lineOf(o, member, line);
}

template <class T> INLINE T readElement(const Operand& o, Place p) {
  return isPresent(o, p) ? loadFloat<T>(o.data, p.offset) : T(0);
}

template <class T> INLINE void writeElement(const Operand& o, Place p, T x) {
  if (isPresent(o, p)) storeFloat(o.data, p.offset, x);
}

// A run is elements from one on, along its line or across, whichever way the operand's memory goes.
INLINE Place placeInRun(bool alongTerms, const Place* line, const Place* term, int i) {
  return alongTerms ? line[0] + term[i] : line[i] + term[0];
}

template <class T> INLINE Quad<T> readRun(const Operand& o, const Place* line, const Place* term) {
  Quad<T> x = {};
  Place first = *line + *term;
  if (!o.wholeRuns) {
#pragma unroll
    for (int i = 0; i < quad; i++) x.v[i] = readElement<T>(o, placeInRun(o.alongTerms, line, term, i));
  } else if (isPresent(o, first) && isHalf<T>(o.data)) {
    Quad<u16> halves = at<Quad<u16>>(o.data.address + 2 * first.offset, 0);
    for (int i = 0; i < quad; i++) x.v[i] = widenHalf(halves.v[i], o.data.dtype);
  } else if (isPresent(o, first)) {
    x = at<Quad<T>>(o.data.address + sizeof(T) * first.offset, 0);
  }
  return x;
}

// writeRun writes four neighbouring sums of a row of the result.
template <class T> INLINE void writeRun(const ProductArgs& a, const Place* row, const Place* col, Quad<T> x) {
  const Operand& o = a.out;
  for (int i = 0; i < quad; i++) x.v[i] += T(a.zero);
  Place first = *row + *col;
  if (!o.wholeRuns) {
#pragma unroll
    for (int i = 0; i < quad; i++) writeElement(o, *row + col[i], x.v[i]);
  } else if (isPresent(o, first) && isHalf<T>(o.data)) {
    Quad<u16> halves;
    for (int i = 0; i < quad; i++) halves.v[i] = narrowHalf(x.v[i], o.data.dtype);
    at<Quad<u16>>(o.data.address + 2 * first.offset, 0) = halves;
  } else if (isPresent(o, first)) {
    at<Quad<T>>(o.data.address + sizeof(T) * first.offset, 0) = x;
  }
}
