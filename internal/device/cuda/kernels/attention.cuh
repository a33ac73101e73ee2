// What the kernels of attention share: the mask, the causal order and dropout.

#pragma once
#include "philox.cuh"

// A Matrix is one member of a Stack.
struct Matrix {
  Array data;
  i64 start, rowStep, colStep;
};

INLINE Matrix matrixOf(const Stack& s, i64 member) {
  return {s.data, placeOf(s.members, member).offset, s.rowStep, s.colStep};
}

INLINE i64 offsetOf(const Matrix& m, i64 row, i64 col) { return m.start + row * m.rowStep + col * m.colStep; }

// seenBy is how many keys a query sees, if there is no mask.
INLINE i64 seenBy(const AttentionArgs& a, i64 query) {
  return a.causal ? lesser(a.keys, greater(0LL, query + a.diagonal + 1)) : a.keys;
}

template <class T> INLINE T withMask(T score, const Matrix& mask, i64 query, i64 key) {
  if (!mask.data.address) return score;
  i64 offset = offsetOf(mask, query, key);
  if (mask.data.dtype == DType::Bool) return at<u8>(mask.data.address, offset) ? score : T(-infinity());
  return score + loadFloat<T>(mask.data, offset);
}

INLINE i64 positionOfDraw(const AttentionArgs& a, i64 member, i64 query, i64 key) {
  return a.drawSkip + (member * a.queries + query) * a.keys + key;
}

// Draws finds dropout's numbers, and keeps the last block of them, since neighbouring keys share one.
struct Draws {
  i64 block = -1;
  Quad<float> numbers;
};

INLINE bool isKept(const AttentionArgs& a, Draws& draws, i64 member, i64 query, i64 key) {
  i64 position = positionOfDraw(a, member, query, key);
  if (position >> 2 != draws.block) {
    draws.block = position >> 2;
    draws.numbers = uniformBlock(a.drawKey, a.drawBlock + draws.block);
  }
  const float(&x)[4] = draws.numbers.v;
  float draw = position & 2 ? (position & 1 ? x[3] : x[2]) : (position & 1 ? x[1] : x[0]);
  return float(a.dropout) <= draw;
}

// rowsHaveWholeBlocks reports whether the draws of each four keys, from the first on, are one block.
INLINE bool rowsHaveWholeBlocks(const AttentionArgs& a) { return (a.keys | a.drawSkip) % 4 == 0; }

// keptInBlock has a bit for each of the four keys that share this one's block.
INLINE u32 keptInBlock(const AttentionArgs& a, i64 member, i64 query, i64 key) {
  i64 position = positionOfDraw(a, member, query, key);
  Quad<float> draws = uniformBlock(a.drawKey, a.drawBlock + (position >> 2));
  u32 bits = 0;
  for (int i = 0; i < 4; i++) bits |= u32(float(a.dropout) <= draws.v[i]) << i;
  return bits;
}
