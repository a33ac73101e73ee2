// Uploads that come with the arguments, and so can be part of a graph whatever their addresses.

#include "common.cuh"

KERNEL(placeBytes_uint8, CopyArgs) {
  using Piece = Quad<u32>;
  static_assert(sizeof(Piece) == copyPiece && sizeof(CopyArgs) % copyPiece == 0, "the pieces are aligned");
  i64 first = globalThread() * copyPiece;
  if (first + copyPiece <= a.bytes && a.to % copyPiece == 0) {
    at<Piece>(a.to + first, 0) = following<Piece>(a)[globalThread()];
    return;
  }
  for (i64 i = first; i < lesser(a.bytes, first + copyPiece); i++) at<u8>(a.to, i) = following<u8>(a)[i];
}
