// CUDA's arithmetic. It rounds to nearest and is never contracted, for which the build needs -ffp-contract=off.

using std::ceil, std::fabs, std::floor, std::rint, std::sqrt;

inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __fsqrt_rn(float x) { return std::sqrt(x); }
inline float __fmaf_rn(float x, float y, float z) { return std::fma(x, y, z); }

inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline double __ddiv_rn(double x, double y) { return x / y; }
inline double __dsqrt_rn(double x) { return std::sqrt(x); }
inline double __fma_rn(double x, double y, double z) { return std::fma(x, y, z); }

inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 __float_as_uint(float x) { return __builtin_bit_cast(u32, x); }
inline double __longlong_as_double(i64 bits) { return __builtin_bit_cast(double, bits); }
inline i64 __double_as_longlong(double x) { return __builtin_bit_cast(i64, x); }

inline u64 __umul64hi(u64 x, u64 y) { return (unsigned __int128)x * y >> 64; }
inline int __popc(u32 x) { return __builtin_popcount(x); }

inline float widenFloat16(u16 bits) {
  u32 exponent = bits >> 10 & 31, magnitude = u32(bits & 0x7fff) << 13;
  float x = exponent == 31 ? __uint_as_float(magnitude | 0x7f800000) : __uint_as_float(magnitude) * 0x1p112f;
  return bits >> 15 ? -x : x;
}

inline u16 narrowFloat16(float x) {
  if (x != x) return 0x7fff;
  int sign = __float_as_uint(x) >> 16 & 0x8000;
  if (fabs(x) >= 65520) return sign | 0x7c00;
  int exponent = std::max(int(__float_as_uint(x) >> 23 & 255) - 127, -14);
  float inLastPlaces = fabs(x) * __uint_as_float(u32(127 + 10 - exponent) << 23);
  return sign | (((exponent + 14) << 10) + int(rint(inLastPlaces)));
}

template <int dtype> float widenAs(u16 bits) {
  return dtype == DType::Float16 ? widenFloat16(bits) : __uint_as_float(u32(bits) << 16);
}

template <int dtype> u32 packHalves(float low, float high) {
  auto narrow = [](float x) -> u32 {
    u32 bits = __float_as_uint(x);
    if (dtype == DType::Float16 || x != x) return narrowFloat16(x);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}

// TF32 has ten bits of fraction, and the conversion rounds ties away from zero.
constexpr u32 tf32Bits = 0xffffe000;
inline u32 roundToTF32(float x) {
  return std::isfinite(x) ? (__float_as_uint(x) + 0x1000) & tf32Bits : __float_as_uint(x);
}

inline float approximateExp2(float x) { return x < -126 ? 0 : std::exp2(x); }
