// CUDA's execution model. Blocks run in turn, and a block's threads are fibers. One runs until it ends, or must wait for
// its warp or its block. So a warp is as far ahead of the others as the barriers allow.

struct Kernel {
  const char* name;
  size_t size;
  unsigned mostThreads;
  void (*run)(const void* args);
};

inline std::map<std::string, Kernel> kernels;

#define KERNEL_OF(name, Args, size, blocks)                                                            \
  static void name(const Args& a);                                                                     \
  static auto name##Entry = kernels[#name] = {#name, sizeof(Args), size,                               \
                                              [](const void* p) { name(*static_cast<const Args*>(p)); }}; \
  static void name(const Args& a)
#define INLINE static inline
#define OUTLINED static __attribute__((noinline))
#define METHOD
#define __shared__ static

struct Index { unsigned x; };
inline Index blockIdx, threadIdx;

inline void __trap() { fault = "a trap"; }

// switchStacks saves the registers that a call preserves, and goes on where `to` left off.
extern "C" __attribute__((visibility("hidden"))) void switchStacks(void** from, void* to);

// A WarpInstruction is carried out once all the lanes have come to it, on what each has brought.
using WarpInstruction = void (*)(void* const (&operands)[warpLanes]);

struct AsyncCopy {
  void* to;
  char bytes[16];
  int group;
};

struct Fiber {
  enum State { Ready, AtWarpInstruction, AtBarrier, Done } state;
  void* resume;
  WarpInstruction instruction;
  // These are the copies in flight, and how many groups of them the thread has committed.
  std::vector<AsyncCopy> copies;
  int groups;
};

constexpr int mostThreads = 1024;
inline Fiber fibers[mostThreads];
inline void* warpOperands[warpLanes];
inline void* scheduler;
inline const char* runningKernel = "a copy";

inline void yield(Fiber::State state) {
  Fiber& f = fibers[threadIdx.x];
  f.state = state;
  switchStacks(&f.resume, scheduler);
}

inline void __syncthreads() { yield(Fiber::AtBarrier); }

inline void joinWarp(WarpInstruction instruction, void* operands) {
  fibers[threadIdx.x].instruction = instruction;
  warpOperands[threadIdx.x % warpLanes] = operands;
  yield(Fiber::AtWarpInstruction);
}
