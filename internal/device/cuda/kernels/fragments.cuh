// Matrices in the registers of a warp, as tensor cores take them. Lane 4·g + t is member t of group g.
//
// A fragment of a factor has 16 lines, and 16 terms if they are halves or 8 in TF32. Its four registers hold line g and
// line g + 8 of the first half of the terms, and then of the second. Within a half, lane t has terms 2t and 2t + 1, or
// term t in TF32. Sums come as 16 rows by 8 columns: columns 2t and 2t + 1 of row g, and then of row g + 8.

#pragma once
#include "common.cuh"

INLINE int laneNumber() { return threadIdx.x % warpLanes; }
INLINE int warpNumber() { return threadIdx.x / warpLanes; }

// rowOfSum and colOfSum locate sum i of this lane's four.
INLINE int rowOfSum(int i) { return laneNumber() / 4 + i / 2 * 8; }
INLINE int colOfSum(int i) { return laneNumber() % 4 * 2 + i % 2; }

// loadFragment reads from a line and a term on. The panel's rows, pitch apart, are its lines if alongTerms is set, and
// else its terms.
INLINE void loadFragment(u32 (&x)[4], const u16* panel, int pitch, bool alongTerms, int line, int term) {
  int matrix = laneNumber() / 8, row = laneNumber() % 8;
  line += matrix % 2 * 8;
  term += matrix / 2 * 8;
  if (alongTerms) loadMatrices(x, panel + (line + row) * pitch + term);
  else loadMatricesTransposed(x, panel + (term + row) * pitch + line);
}

INLINE void loadFragment(u32 (&x)[4], const float* panel, int pitch, bool alongTerms, int line, int term) {
  int lineStep = alongTerms ? pitch : 1, termStep = alongTerms ? 1 : pitch;
  panel += (line + laneNumber() / 4) * lineStep + (term + laneNumber() % 4) * termStep;
#pragma unroll
  for (int i = 0; i < 4; i++) x[i] = roundToTF32(panel[i % 2 * 8 * lineStep + i / 2 * 4 * termStep]);
}

// multiplyFragments adds to the sums of the first 8 lines of right, and to those of the other 8.
template <int dtype>
INLINE void multiplyFragments(float (&first)[4], float (&second)[4], const u32 (&left)[4], const u32 (&right)[4]) {
  mma<dtype>(first, left, right[0], right[2]);
  mma<dtype>(second, left, right[1], right[3]);
}
