// Trilinear resampling and its two gradients. All arrays are row-major, with the channels last.

#include "interpolation.cuh"

// A Cube is the first of the eight voxels around a place, and how far past it the place lies along each axis.
template <class T> struct Cube {
  i64 first[3];
  T past[3];
};

template <class T> INLINE Cube<T> cubeAt(const ResampleVolumeArgs& a, i64 place) {
  Cube<T> cube;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    T position = load<T>(a.places, 3 * place + d), below = floor(position);
    cube.first[d] = below > -2 ? i64(lesser(below, T(a.sides[d]))) : -2;
    cube.past[d] = position - below;
  }
  return cube;
}

// cornerOffset is where channel c of corner k is in volume n, or -1 if that corner is outside.
template <class T> INLINE i64 cornerOffset(const ResampleVolumeArgs& a, const Cube<T>& cube, int k, i64 n, i64 c) {
  i64 voxel = n;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    i64 position = cube.first[d] + (k >> (2 - d) & 1);
    if (position < 0 || position >= a.sides[d]) return -1;
    voxel = voxel * a.sides[d] + position;
  }
  return voxel * a.channels + c;
}

template <class T> INLINE void corners(T (&v)[8], const ResampleVolumeArgs& a, const Cube<T>& cube, i64 n, i64 c) {
#pragma unroll
  for (int k = 0; k < 8; k++) {
    i64 offset = cornerOffset(a, cube, k, n, c);
    v[k] = offset < 0 ? T(0) : load<T>(a.x, offset);
  }
}

template <class T> INLINE T bilinear(T p, T q, T r, T s, T inner, T outer) {
  return mix(mix(p, q, inner), mix(r, s, inner), outer);
}

template <class T> INLINE void resampleVolume(const ResampleVolumeArgs& a) {
  i64 place = globalThread();
  if (place >= a.count) return;
  i64 c = divMod(place, a.channels);
  Cube<T> cube = cubeAt<T>(a, place);
  T v[8];
  corners(v, a, cube, place / a.perVolume, c);
  T front = bilinear(v[0], v[1], v[2], v[3], cube.past[2], cube.past[1]);
  T back = bilinear(v[4], v[5], v[6], v[7], cube.past[2], cube.past[1]);
  store(a.y, globalThread(), mix(front, back, cube.past[0]));
}

template <class T> INLINE void resampleVolumePlacesGradient(const ResampleVolumeArgs& a) {
  i64 place = globalThread();
  if (place >= a.count) return;
  Cube<T> cube = cubeAt<T>(a, place);
  T deep = cube.past[0], down = cube.past[1], right = cube.past[2];
  T v[8], byAxis[3] = {0, 0, 0};
  for (i64 c = 0; c < a.channels; c++) {
    corners(v, a, cube, place / a.perVolume, c);
    T g = load<T>(a.y, place * a.channels + c);
    byAxis[0] += g * bilinear(v[4] - v[0], v[5] - v[1], v[6] - v[2], v[7] - v[3], right, down);
    byAxis[1] += g * bilinear(v[2] - v[0], v[3] - v[1], v[6] - v[4], v[7] - v[5], right, deep);
    byAxis[2] += g * bilinear(v[1] - v[0], v[3] - v[2], v[5] - v[4], v[7] - v[6], down, deep);
  }
#pragma unroll
  for (int d = 0; d < 3; d++) store(a.grad, 3 * place + d, byAxis[d]);
}

// Each thread owns one channel of one plane. It goes through all of its volume's places in order, and adds to that.
template <class T> INLINE void resampleVolumeGradient(const ResampleVolumeArgs& a) {
  i64 n = globalThread();
  if (n >= a.count) return;
  i64 c = divMod(n, a.channels);
  i64 plane = divMod(n, a.sides[0]);
  for (i64 place = n * a.perVolume; place < (n + 1) * a.perVolume; place++) {
    Cube<T> cube = cubeAt<T>(a, place);
    i64 side = plane - cube.first[0];
    if (side != 0 && side != 1) continue;
    T g = load<T>(a.y, place * a.channels + c);
    for (int k = 4 * side; k < 4 * side + 4; k++) {
      i64 offset = cornerOffset(a, cube, k, n, c);
      if (offset < 0) continue;
      T share = 1;
#pragma unroll
      for (int d = 0; d < 3; d++) share *= k >> (2 - d) & 1 ? cube.past[d] : 1 - cube.past[d];
      at<T>(a.grad.address, offset) += g * share;
    }
  }
}

FOR_FLOATS(resampleVolume, ResampleVolumeArgs)
FOR_FLOATS(resampleVolumePlacesGradient, ResampleVolumeArgs)
FOR_FLOATS(resampleVolumeGradient, ResampleVolumeArgs)
