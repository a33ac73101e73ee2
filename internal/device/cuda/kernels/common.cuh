// Memory access, dtypes and indices.
//
// Each .cu file is a module, which NVRTC compiles to PTX and g++ into the stand-in. A kernel takes one struct of
// arguments, and runs in a one-dimensional grid. No sum uses atomics, so its order depends on shapes alone.
//
// Only the modules named tensor_*.cu are free to round as they like. All others are compiled without contraction, and
// do the CPU's operations in the CPU's order, so they serve exact mode.

#pragma once

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;
using u16 = unsigned short;
using u8 = unsigned char;

#include "arguments.cuh"
#include "hardware.cuh"

#define KERNEL(name, Args) KERNEL_OF(name, Args, threads, 1)

// A kernel's name ends in the dtype that it computes in.
#define FOR_FLOATS(name, Args)                         \
  KERNEL(name##_float32, Args) { name<float>(a); }     \
  KERNEL(name##_float64, Args) { name<double>(a); }
#define FOR_NUMBERS(name, Args) \
  FOR_FLOATS(name, Args)        \
  KERNEL(name##_int64, Args) { name<i64>(a); }

template <class T> constexpr bool isFloat = T(0.5) != T(0);

template <class T> INLINE T lesser(T x, T y) { return x != x || x < y ? x : y; }
template <class T> INLINE T greater(T x, T y) { return x != x || x > y ? x : y; }
INLINE float infinity() { return __uint_as_float(0x7f800000); }
template <class T> INLINE T lowest() { return sizeof(T) == 4 ? T(-0x1.fffffep127) : T(-0x1.fffffffffffffp1023); }
INLINE i64 ceilDiv(i64 a, i64 b) { return (a + b - 1) / b; }

// fused is x·y + z, rounded once.
INLINE float fused(float x, float y, float z) { return __fmaf_rn(x, y, z); }
INLINE double fused(double x, double y, double z) { return __fma_rn(x, y, z); }
INLINE i64 fused(i64 x, i64 y, i64 z) { return u64(x) * u64(y) + u64(z); }

// truncated gives the least integer for NaN and for a float out of range, as the host's back end does.
template <class T> INLINE i64 truncated(T x) {
  return !isFloat<T> || fabs(double(x)) < 0x1p63 ? i64(x) : i64(1ULL << 63);
}

// following is the list that lies behind a kernel's arguments.
template <class T, class Args> INLINE const T* following(const Args& a) { return reinterpret_cast<const T*>(&a + 1); }

INLINE float widenBFloat16(u16 bits) { return __uint_as_float(u32(bits) << 16); }

INLINE u16 narrowBFloat16(float x) {
  u32 bits = __float_as_uint(x);
  return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The dtype is the same for all threads, so these branches cost little beside the access.
template <class T> INLINE T load(const Array& from, i64 i) {
  if (from.dtype == DType::Float32) return T(at<float>(from.address, i));
  if (from.dtype == DType::BFloat16) return T(widenBFloat16(at<u16>(from.address, i)));
  if (from.dtype == DType::Float16) return T(widenFloat16(at<u16>(from.address, i)));
  if (from.dtype == DType::Float64) return T(at<double>(from.address, i));
  if (from.dtype == DType::Int64) return T(at<i64>(from.address, i));
  return T(at<u8>(from.address, i));
}

template <class T> INLINE void store(const Array& to, i64 i, T x) {
  if (to.dtype == DType::Float32) at<float>(to.address, i) = float(x);
  else if (to.dtype == DType::BFloat16) at<u16>(to.address, i) = narrowBFloat16(float(x));
  else if (to.dtype == DType::Float16) at<u16>(to.address, i) = narrowFloat16(float(x));
  else if (to.dtype == DType::Float64) at<double>(to.address, i) = double(x);
  else if (to.dtype == DType::Int64) at<i64>(to.address, i) = truncated(x);
  else at<u8>(to.address, i) = to.dtype == DType::Bool ? x != 0 : u8(truncated(x));
}

// An array that is known to be computed in T has that dtype, or a half if T is float. That takes fewer branches.
template <class T> INLINE bool isHalf(const Array& array) { return sizeof(T) == 4 && array.dtype != DType::Float32; }

INLINE float widenHalf(u16 bits, i64 dtype) {
  return dtype == DType::BFloat16 ? widenBFloat16(bits) : widenFloat16(bits);
}

INLINE u16 narrowHalf(float x, i64 dtype) { return dtype == DType::BFloat16 ? narrowBFloat16(x) : narrowFloat16(x); }

template <class T> INLINE T loadFloat(const Array& from, i64 i) {
  return isHalf<T>(from) ? widenHalf(at<u16>(from.address, i), from.dtype) : at<T>(from.address, i);
}

template <class T> INLINE void storeFloat(const Array& to, i64 i, T x) {
  if (isHalf<T>(to)) at<u16>(to.address, i) = narrowHalf(x, to.dtype);
  else at<T>(to.address, i) = x;
}

// A thread that waits for each element in turn leaves memory idle. So it asks for several that lie a step apart, behind
// one branch on their dtype. Those that lie reach or more from the first are zero.
constexpr int together = 8;
template <class T> struct Spaced { T v[together]; };

template <class T, class E, class Convert>
INLINE Spaced<T> readSpaced(const Array& from, i64 i, i64 step, i64 reach, Convert convert) {
  E stored[together];
  Spaced<T> x;
#pragma unroll
  for (int k = 0; k < together; k++) stored[k] = k * step < reach ? at<E>(from.address, i + k * step) : E(0);
#pragma unroll
  for (int k = 0; k < together; k++) x.v[k] = T(convert(stored[k]));
  return x;
}

template <class T> INLINE Spaced<T> loadFloats(const Array& from, i64 i, i64 step, i64 reach) {
  if (!isHalf<T>(from)) return readSpaced<T, T>(from, i, step, reach, [](T x) { return x; });
  return readSpaced<T, u16>(from, i, step, reach, [&](u16 bits) { return widenHalf(bits, from.dtype); });
}

template <class T> INLINE Spaced<T> loadSpaced(const Array& from, i64 i, i64 step, i64 reach) {
  auto same = [](auto x) { return x; };
  if (from.dtype == DType::Float32) return readSpaced<T, float>(from, i, step, reach, same);
  if (from.dtype == DType::Float64) return readSpaced<T, double>(from, i, step, reach, same);
  if (from.dtype == DType::Int64) return readSpaced<T, i64>(from, i, step, reach, same);
  bool half = from.dtype == DType::BFloat16 || from.dtype == DType::Float16;
  if (!half) return readSpaced<T, u8>(from, i, step, reach, same);
  return readSpaced<T, u16>(from, i, step, reach, [&](u16 bits) { return widenHalf(bits, from.dtype); });
}

// A Quad is read or written in one instruction.
template <class T> struct alignas(quad * sizeof(T)) Quad { T v[quad]; };

// loadQuad reads the first n of the elements i, i+step, …, and makes the rest zero. Halves
// reach a GPU's bandwidth only several at a time.
template <class T> INLINE void loadQuad(T (&x)[quad], const Array& from, i64 i, i64 step, i64 n) {
  bool whole = step == 1 && n >= quad, half = from.dtype == DType::BFloat16 || from.dtype == DType::Float16;
  if (whole && from.dtype == DType::Float32 && (from.address + 4 * i) % 16 == 0) {
    Quad<float> q = at<Quad<float>>(from.address + 4 * i, 0);
    for (int k = 0; k < quad; k++) x[k] = T(q.v[k]);
  } else if (whole && half && (from.address + 2 * i) % 8 == 0) {
    Quad<u16> q = at<Quad<u16>>(from.address + 2 * i, 0);
    for (int k = 0; k < quad; k++) {
      x[k] = T(from.dtype == DType::BFloat16 ? widenBFloat16(q.v[k]) : widenFloat16(q.v[k]));
    }
  } else {
#pragma unroll
    for (int k = 0; k < quad; k++) x[k] = k < n ? load<T>(from, i + k * step) : T(0);
  }
}

template <class T> INLINE void storeQuad(const Array& to, i64 i, i64 step, i64 n, const T (&x)[quad]) {
  bool whole = step == 1 && n >= quad, half = to.dtype == DType::BFloat16 || to.dtype == DType::Float16;
  if (whole && to.dtype == DType::Float32 && (to.address + 4 * i) % 16 == 0) {
    Quad<float> q;
    for (int k = 0; k < quad; k++) q.v[k] = float(x[k]);
    at<Quad<float>>(to.address + 4 * i, 0) = q;
  } else if (whole && half && (to.address + 2 * i) % 8 == 0) {
    Quad<u16> q;
    for (int k = 0; k < quad; k++) {
      q.v[k] = to.dtype == DType::BFloat16 ? narrowBFloat16(float(x[k])) : narrowFloat16(float(x[k]));
    }
    at<Quad<u16>>(to.address + 2 * i, 0) = q;
  } else {
#pragma unroll
    for (int k = 0; k < quad; k++)
      if (k < n) store(to, i + k * step, x[k]);
  }
}

INLINE i64 globalThread() { return i64(blockIdx.x) * threads + threadIdx.x; }

// divMod divides index by size in place, and returns the remainder.
INLINE i64 divMod(i64& index, i64 size) {
  i64 rest = index / size, digit = index - rest * size;
  index = rest;
  return digit;
}

// A 64-bit division is a long routine, so hot kernels multiply by what the host has prepared.
INLINE i64 divide(i64 n, const Divisor& d) { return (__umul64hi(n, d.multiplier) + n) >> d.shift; }

INLINE i64 divMod(i64& index, const Divisor& d) {
  i64 rest = divide(index, d), digit = index - rest * d.value;
  index = rest;
  return digit;
}

// A Place is where a Walk leads: to an offset, and to a position that says whether an element is there.
struct alignas(16) Place {
  i64 offset;
  u64 position;
};

INLINE Place operator+(Place p, Place q) { return {p.offset + q.offset, p.position + q.position}; }

INLINE Place placeOf(const Walk& walk, i64 index) {
  Place place = {0, 0};
#pragma unroll 1
  for (int i = 0; i < walk.rank; i++) {
    const Counter& counter = walk.counters[i];
    i64 digit = i + 1 < walk.rank ? divMod(index, counter.size) : index;
    place = place + Place{digit * counter.step, digit * counter.move};
  }
  return place;
}

// noteIndex tells the host of an index that is not below size, and reports whether it is sound.
INLINE bool noteIndex(u64 fault, i64 index, i64 size) {
  if (index >= 0 && index < size) return true;
  at<IndexFault>(fault, 0) = {size + 1, index};
  return false;
}

// A Pixel is one element of an image.
struct Pixel { i64 n, c, h, w; };

// pixelAt counts channels first, as images lie in memory.
INLINE Pixel pixelAt(const Image& m, i64 i) {
  i64 c = divMod(i, m.channels), w = divMod(i, m.width), h = divMod(i, m.height);
  return {i, c, h, w};
}

INLINE i64 offsetOf(const Image& m, Pixel p) {
  return p.n * m.steps[0] + p.c * m.steps[1] + p.h * m.steps[2] + p.w * m.steps[3];
}
template <class T> INLINE T load(const Image& m, Pixel p) { return load<T>(m.data, offsetOf(m, p)); }
template <class T> INLINE void store(const Image& m, Pixel p, T x) { store(m.data, offsetOf(m, p), x); }
