// Philox4x32-10, as package random defines it.

#pragma once
#include "common.cuh"

// uniformBlock has four numbers in [0, 1).
INLINE Quad<float> uniformBlock(u64 key, u64 block) {
  u32 c[4] = {u32(block), u32(block >> 32), 0, 0}, k0 = u32(key), k1 = u32(key >> 32);
  for (int round = 0; round < 10; round++, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    u64 p0 = u64(c[0]) * 0xD2511F53, p1 = u64(c[2]) * 0xCD9E8D57;
    c[0] = u32(p1 >> 32) ^ c[1] ^ k0, c[1] = u32(p1);
    c[2] = u32(p0 >> 32) ^ c[3] ^ k1, c[3] = u32(p0);
  }
  Quad<float> x;
  for (int i = 0; i < 4; i++) x.v[i] = float(c[i] >> 8) * 0x1p-24f;
  return x;
}
