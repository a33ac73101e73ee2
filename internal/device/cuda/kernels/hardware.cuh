// What C++ cannot say of a GPU. The stand-in has its own version of each of these.

#pragma once
#ifndef STAND_IN

#define INLINE static __device__ __forceinline__
#define OUTLINED static __device__ __noinline__
#define METHOD __device__ __forceinline__

// A kernel takes the address of its arguments, so that a graph can be launched again with others. It has blocks of at
// most size threads, of which a multiprocessor must have registers for so many.
#define KERNEL_OF(name, Args, size, blocks)                                                                 \
  INLINE void name##Body(const Args& a);                                                                    \
  extern "C" __global__ void __launch_bounds__(size, blocks) name(const Args* __restrict__ arguments) {     \
    name##Body(*arguments);                                                                                 \
  }                                                                                                         \
  INLINE void name##Body(const Args& a)

// All access to global memory goes through this.
template <class T> INLINE T& at(u64 address, i64 i) {
  T* element = reinterpret_cast<T*>(address) + i;
  __builtin_assume(__isGlobal(element));
  return *element;
}

// sharedAt is an element of the shared memory that the launch has asked for.
template <class T> INLINE T& sharedAt(int i) {
  extern __shared__ __align__(32) u8 dynamicShared[];
  return reinterpret_cast<T*>(dynamicShared)[i];
}

// shuffleXor returns the x of the lane whose number differs in these bits. The whole warp must call it.
template <class T> INLINE T shuffleXor(T x, int bits) { return __shfl_xor_sync(0xffffffff, x, bits); }

INLINE float widenFloat16(u16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE u16 narrowFloat16(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

#if __CUDA_ARCH__ >= 800

INLINE u32 sharedAddress(const void* p) { return u32(__cvta_generic_to_shared(p)); }

// copyAsync starts to copy 16 bytes to shared memory, or to fill them with zeros if they are not present.
INLINE void copyAsync(void* to, u64 from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(sharedAddress(to)), "l"(from), "r"(present ? 16 : 0)
               : "memory");
}

// commitCopies ends a group of a thread's copies, and awaitCopies waits for all its groups but the latest so many.
INLINE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending> INLINE void awaitCopies() { asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory"); }

// loadMatrices reads four matrices of 8 by 8 halves from shared memory. Lane 8·i + r names row r of matrix i.
INLINE void loadMatrices(u32 (&x)[4], const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(sharedAddress(row))
               : "memory");
}

INLINE void loadMatricesTransposed(u32 (&x)[4], const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(sharedAddress(row))
               : "memory");
}

#define MMA(variant)                                                                                         \
  asm volatile("mma.sync.aligned." variant " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// mma adds a·b to a matrix of 16 by 8. Float32 stands for TF32.
template <int dtype> INLINE void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if (dtype == DType::Float16) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if (dtype == DType::BFloat16) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if (dtype == DType::Float32) MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}

// packHalves rounds two numbers, and puts the first in the low bits.
template <int dtype> INLINE u32 packHalves(float low, float high) {
  u32 both;
  if (dtype == DType::Float16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

INLINE u32 roundToTF32(float x) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

INLINE float approximateExp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

#endif
#endif
