// The instructions that a warp carries out together, and asynchronous copies, as NVIDIA's PTX manual defines them. It
// calls lane / 4 a lane's group, and lane % 4 its place in that.

struct Shuffle {
  u64 brought, got;
  int bits;
};

inline void shuffleInstruction(void* const (&operands)[warpLanes]) {
  for (int lane = 0; lane < warpLanes; lane++) {
    Shuffle& own = *static_cast<Shuffle*>(operands[lane]);
    own.got = static_cast<Shuffle*>(operands[(lane ^ own.bits) % warpLanes])->brought;
  }
}

template <class T> T shuffleXor(T x, int bits) {
  Shuffle s = {0, 0, bits};
  memcpy(&s.brought, &x, sizeof x);
  joinWarp(shuffleInstruction, &s);
  memcpy(&x, &s.got, sizeof x);
  return x;
}

struct MatrixLoad {
  const u16* row;
  u32* registers;
};

// ldmatrix gives a lane, from each matrix, elements 2·place and 2·place + 1 of the row of its group. With .trans they are
// those of the column.
template <bool transposed> void ldmatrixInstruction(void* const (&operands)[warpLanes]) {
  const u16* rows[warpLanes];
  for (int lane = 0; lane < warpLanes; lane++) {
    rows[lane] = static_cast<MatrixLoad*>(operands[lane])->row;
    if (!checkSharedRun(rows[lane])) return;
  }
  for (int lane = 0; lane < warpLanes; lane++)
    for (int matrix = 0; matrix < 4; matrix++) {
      auto element = [&](int i) -> u32 {
        return transposed ? rows[8 * matrix + i][lane / 4] : rows[8 * matrix + lane / 4][i];
      };
      u32 both = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
      static_cast<MatrixLoad*>(operands[lane])->registers[matrix] = both;
    }
}

inline void loadMatrices(u32 (&x)[4], const u16* row) {
  MatrixLoad load = {row, x};
  joinWarp(ldmatrixInstruction<false>, &load);
}

inline void loadMatricesTransposed(u32 (&x)[4], const u16* row) {
  MatrixLoad load = {row, x};
  joinWarp(ldmatrixInstruction<true>, &load);
}

struct Fragments {
  float* c;
  const u32* a;
  u32 b[2];
};

// This is m16n8k16 for halves, and m16n8k8 for TF32. The manual leaves the order of the sums open, so here it is not that
// of the simple kernels.
template <int dtype> void mmaInstruction(void* const (&operands)[warpLanes]) {
  constexpr bool isTF32 = dtype == DType::Float32;
  constexpr int depth = isTF32 ? 8 : 16;
  float a[16][depth], b[depth][8], products[16][8] = {};
  for (int lane = 0; lane < warpLanes; lane++) {
    const Fragments& own = *static_cast<Fragments*>(operands[lane]);
    int group = lane / 4, place = lane % 4;
    if constexpr (isTF32) {
      for (int i = 0; i < 4; i++) a[group + i % 2 * 8][place + i / 2 * 4] = __uint_as_float(own.a[i] & tf32Bits);
      for (int i = 0; i < 2; i++) b[place + i * 4][group] = __uint_as_float(own.b[i] & tf32Bits);
    } else {
      auto element = [](const u32* registers, int i) { return widenAs<dtype>(registers[i / 2] >> i % 2 * 16); };
      for (int i = 0; i < 8; i++) a[group + i / 2 % 2 * 8][place * 2 + i % 2 + i / 4 * 8] = element(own.a, i);
      for (int i = 0; i < 4; i++) b[place * 2 + i % 2 + i / 2 * 8][group] = element(own.b, i);
    }
  }
  for (int row = 0; row < 16; row++)
    for (int k = 0; k < depth; k++)
      for (int col = 0; col < 8; col++) products[row][col] += a[row][k] * b[k][col];
  for (int lane = 0; lane < warpLanes; lane++)
    for (int i = 0; i < 4; i++) {
      static_cast<Fragments*>(operands[lane])->c[i] += products[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    }
}

template <int dtype> void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  Fragments own = {c, a, {b0, b1}};
  joinWarp(mmaInstruction<dtype>, &own);
}

// A copy spoils its destination at once, and fills it only when its thread waits for it.
inline void copyAsync(void* to, u64 from, bool present) {
  if (!checkSharedRun(to)) return;
  Fiber& f = fibers[threadIdx.x];
  AsyncCopy copy = {to, {}, f.groups};
  memcpy(copy.bytes, resolve(from, present ? 16 : 0, 16), present ? 16 : 0);
  memset(to, 0xff, 16);
  f.copies.push_back(copy);
}

inline void commitCopies() { fibers[threadIdx.x].groups++; }

template <int pending> void awaitCopies() {
  Fiber& f = fibers[threadIdx.x];
  auto copy = f.copies.begin();
  for (; copy != f.copies.end() && copy->group < f.groups - pending; ++copy) memcpy(copy->to, copy->bytes, 16);
  f.copies.erase(f.copies.begin(), copy);
}
