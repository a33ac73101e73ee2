// The gradient of a depthwise filter, in the order that order.DepthwiseBands describes.

#include "volumes.cuh"

// Each thread has one chain: that of a slice, a tap, a place within a run, and a channel.
template <class T> INLINE void depthwiseGradient(const DepthwiseArgs& a) {
  i64 slice = globalThread();
  if (slice >= a.count) return;
  i64 channel = divMod(slice, a.y.channels), place = divMod(slice, a.run);
  i64 shift[3];
  for (int d = 2; d >= 0; d--) shift[d] = divMod(slice, a.taps[d]) * a.dilation[d] - a.padding[d];

  i64 width = a.y.sides[2], whole = width / a.run * a.run;
  T sum = 0;
  for (i64 band = slice * a.bands / a.slices; band < (slice + 1) * a.bands / a.slices; band++) {
    i64 sample = band, top = divMod(sample, a.perPlane) * a.rows, plane = divMod(sample, a.y.sides[0]);
    auto addColumns = [&](i64 first, i64 end) {
      for (i64 row = top; row < lesser(a.y.sides[1], top + a.rows); row++)
        for (i64 col = first + place; col < end; col += a.run) {
          Voxel linked = {sample, channel, plane * a.stride[0] + shift[0], row * a.stride[1] + shift[1],
                          col * a.stride[2] + shift[2]};
          sum = fused(loadOrZero<T>(a.x, linked), loadOrZero<T>(a.y, {sample, channel, plane, row, col}), sum);
        }
    };
    addColumns(0, whole);
    addColumns(whole, width);
  }
  at<T>(a.sums, globalThread()) = sum;
}

FOR_FLOATS(depthwiseGradient, DepthwiseArgs)
