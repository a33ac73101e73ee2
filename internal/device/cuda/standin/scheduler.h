// Running a grid.

asm(R"(
.pushsection .text
.globl switchStacks
.hidden switchStacks
switchStacks:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  pop %rax
  jmp *%rax
.popsection
)");

namespace {

const Kernel* runningEntry;
const void* runningArgs;

// The order of the threads turns round at each barrier, so that a missing one shows.
bool reversed;

// A fiber lasts for good, and runs the same thread of every block.
void fiberMain() {
  for (;;) {
    runningEntry->run(runningArgs);
    yield(Fiber::Done);
  }
}

void startFiber(unsigned thread) {
  alignas(64) static void* stacks[mostThreads][4096 + 72];  // the odd size spreads them over the cache
  Fiber& f = fibers[thread];
  f.copies.clear();
  f.groups = 0;
  if (f.resume) return;
  void** entry = std::end(stacks[thread]) - 2;  // leaves the stack aligned as after a call
  *entry = reinterpret_cast<void*>(fiberMain);
  f.resume = entry - 6;
}

// runWarp returns when its lanes are all done or all at a barrier, and says which. After a fault it is Ready.
Fiber::State runWarp(unsigned first, unsigned lanes) {
  for (Fiber* warp = fibers + first;;) {
    for (unsigned i = 0; i < lanes; i++) {
      threadIdx.x = first + (reversed ? lanes - 1 - i : i);
      switchStacks(&scheduler, fibers[threadIdx.x].resume);
    }
    bool isInstruction = warp->state == Fiber::AtWarpInstruction;
    for (unsigned i = 1; i < lanes; i++) {
      if (warp[i].state != warp->state || (isInstruction && warp[i].instruction != warp->instruction)) {
        fault = "a barrier or a warp's instruction that some lanes never reach";
      }
    }
    if (fault) return Fiber::Ready;
    if (!isInstruction) return warp->state;
    warp->instruction(warpOperands);
  }
}

void runBlock(unsigned size) {
  unsigned warps = (size + warpLanes - 1) / warpLanes;
  memset(dynamicShared, 0xff, sharedBytes);
  for (unsigned thread = 0; thread < size; thread++) startFiber(thread);
  for (unsigned done = 0; done < warps && !fault; reversed = !reversed) {
    for (unsigned i = 0; i < warps && !fault; i++) {
      unsigned first = (reversed ? warps - 1 - i : i) * warpLanes;
      done += runWarp(first, std::min<unsigned>(warpLanes, size - first)) == Fiber::Done;
    }
    if (done > 0 && done < warps && !fault) fault = "a barrier that some threads never reach";
  }
}

// The blocks run from the last to the first, since a GPU promises no order.
void runGrid(const Kernel* kernel, const void* args, unsigned grid, unsigned size, unsigned shared) {
  runningEntry = kernel;
  runningArgs = args;
  sharedBytes = shared;
  for (unsigned left = grid; left > 0 && !fault; left--) {
    blockIdx.x = left - 1;
    runBlock(size);
  }
  if (fault) {
    for (Fiber& f : fibers) f.resume = nullptr;  // they start afresh
  }
}

}  // namespace
