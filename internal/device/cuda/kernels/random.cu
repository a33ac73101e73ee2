// Uniform and normal draws. Each thread has one block of four.

#include "functions.cuh"
#include "philox.cuh"

KERNEL(random_float32, RandomArgs) {
  i64 first = globalThread() * 4;
  if (first >= a.count) return;
  Quad<float> x = uniformBlock(a.key, a.block + globalThread());
  if (a.normal) {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      double radius = sqrt(-2 * applyLog(1 - double(x.v[i])));
      double angle = 6.283185307179586477 * x.v[i + 1];
      x.v[i] = radius * applyCos(angle);
      x.v[i + 1] = radius * applySin(angle);
    }
  }
  storeQuad(Array{a.out, DType::Float32}, first, 1, a.count - first, x.v);
}
