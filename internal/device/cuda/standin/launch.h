// The driver's calls for modules and kernels.

namespace {

struct Module {
  Context* context;
  std::string ptx;
};

struct Function {
  Context* context;
  const Kernel* kernel;
  size_t allowedShared = unaskedSharedBytes;
};

std::set<Function*> functions;

}  // namespace

// What interop/cubridge/scale/scale.ptx does. Unlike ferry's kernels it takes its arguments as they are, and
// gorgonia.org/cu lays them side by side.
struct UserScale {
  u64 values;
  i64 count;
  double factor;
};

KERNEL_OF(userScale, UserScale, threads, 1) {
  i64 i = i64(blockIdx.x) * threads + threadIdx.x;
  if (i < a.count) at<float>(a.values, i) *= a.factor;
}

API cuModuleLoadData(Module** module, const char* text) {
  IN_CONTEXT;
  const char* target = strstr(text, "\n.target sm_");
  if (!strstr(text, "\n.version 8.0\n") || !target || atoi(target + strlen("\n.target sm_")) > 10 * capability()) {
    return InvalidPTX;
  }
  counters["modules"]++;
  *module = new Module{current, text};
  return Success;
}

// The PTX must have the kernel too.
API cuModuleGetFunction(Function** function, Module* module, const char* name) {
  IN_CONTEXT;
  auto found = kernels.find(name);
  if (found == kernels.end() || module->ptx.find(".entry " + found->first + "(") == std::string::npos) return NotFound;
  functions.insert(*function = new Function{module->context, &found->second});
  return Success;
}

API cuFuncSetAttribute(Function* function, int attribute, int value) {
  IN_CONTEXT;
  constexpr int mostDynamicShared = 8;
  if (!functions.count(function) || attribute != mostDynamicShared) return InvalidValue;
  if (size_t(value) > mostSharedBytes) return InvalidValue;
  function->allowedShared = value;
  return Success;
}

API cuLaunchKernel(Function* function, u32 gridX, u32 gridY, u32 gridZ, u32 blockX, u32 blockY, u32 blockZ, u32 shared,
                   Stream* stream, char** params, void** extra) {
  IN_CONTEXT;
  if (!functions.count(function) || function->context != current || !isOurs(stream)) return InvalidHandle;
  const Kernel* kernel = function->kernel;
  bool isLine = gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1;
  bool fits = gridX > 0 && gridX <= INT32_MAX && blockX > 0 && blockX <= kernel->mostThreads;
  if (!isLine || !fits || shared > function->allowedShared || !params || extra) return InvalidValue;
  counters["launches"] += !stream->capture;

  bool byAddress = strcmp(kernel->name, "userScale") != 0;
  std::vector<char> parameter(params[0], params[0] + (byAddress ? sizeof(u64) : kernel->size));
  i64 *all = &counters["kernels"], *own = &counters[kernel->name];
  bool isSkipped = isBroken(kernel->name);
  return enqueue(stream, [=] {
    ++*all, ++*own;
    runningKernel = kernel->name;
    const void* args = parameter.data();
    if (byAddress) args = resolve(*static_cast<const u64*>(args), kernel->size, 16);
    if (!fault && !isSkipped) runGrid(kernel, args, gridX, blockX, shared);
  });
}
