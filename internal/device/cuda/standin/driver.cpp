// A stand-in for libcuda.so.1, and for cuBLAS, that runs ferry's kernel source on an x86-64 Linux host.
// scripts/stand-in builds it, and docs/gpu.md lists its settings and its counters.
//
// It is at least as strict as a driver. Device addresses are not valid on the host, every access
// is checked, new memory is NaN, and queued work runs as late as it can. It cannot check the PTX
// itself, timing, or how the real cuBLAS behaves.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "gpu.h"
#include "scheduler.h"

namespace {

enum Result {
  Success = 0, InvalidValue = 1, OutOfMemory = 2, NotInitialized = 3, NoDevice = 100, InvalidDevice = 101,
  InvalidContext = 201, InvalidPTX = 218, InvalidHandle = 400, IllegalState = 401, NotFound = 500, NotReady = 600,
  IllegalAddress = 700, CaptureUnsupported = 900, CaptureInvalidated = 901, CaptureIsolation = 905,
  CapturedEvent = 907, CaptureWrongThread = 908,
};

struct Context {
  i64 bytes = 0;
  bool failed = false;
};

i64 setting(const char* name, i64 otherwise) { return getenv(name) ? atoll(getenv(name)) : otherwise; }
i64 capability() { return setting("STANDIN_CAPABILITY", 8); }
bool hasPools() { return setting("STANDIN_POOLS", 1); }

// isBroken reports whether a kernel or another part is to do nothing, so that a test can see what ferry makes of that.
bool isBroken(const char* name) {
  static const char* prefix = getenv("STANDIN_BROKEN");
  return prefix && *prefix && strncmp(name, prefix, strlen(prefix)) == 0;
}

std::mutex lock;
std::vector<Context> contexts;
thread_local Context* current;
std::map<std::string, i64> counters = {{"allowed", -1}};  // allocations before memory runs out, if not negative
i64& calls = counters["calls"];

int indexOf(Context* c) { return c - contexts.data(); }

}  // namespace

#define API extern "C" __attribute__((visibility("default"))) int
#define INITIALIZED                        \
  std::lock_guard<std::mutex> held(lock);  \
  calls++;                                 \
  if (contexts.empty()) return NotInitialized
#define IN_CONTEXT                       \
  INITIALIZED;                           \
  if (!current) return InvalidContext;   \
  if (current->failed) return IllegalAddress
#define FOR_DEVICE(d) \
  INITIALIZED;        \
  if (d < 0 || d >= int(contexts.size())) return InvalidDevice

API standInCounter(const char* name, i64* value, int set) {
  std::lock_guard<std::mutex> held(lock);
  i64& counter = strcmp(name, "bytesTouched") == 0 ? bytesTouched : counters[name];
  if (set) counter = *value;
  *value = counter;
  return Success;
}

API cuDriverGetVersion(int* version) {
  *version = setting("STANDIN_VERSION", 12000);
  return Success;
}

API cuGetErrorName(int, const char** name) {
  *name = "CUDA_ERROR";
  return Success;
}

API cuGetErrorString(int error, const char** text) {
  *text = error == OutOfMemory ? "out of memory" : error == NoDevice ? "no device" : "refused by the stand-in";
  return Success;
}

API cuInit(unsigned flags) {
  std::lock_guard<std::mutex> held(lock);
  contexts.resize(setting("STANDIN_GPUS", 2));
  return flags ? InvalidValue : contexts.empty() ? NoDevice : Success;
}

API cuDeviceGetCount(int* count) {
  INITIALIZED;
  *count = contexts.size();
  return Success;
}

API cuDeviceGet(int* device, int ordinal) {
  FOR_DEVICE(ordinal);
  *device = ordinal;
  return Success;
}

API cuDeviceGetName(char* name, int room, int device) {
  FOR_DEVICE(device);
  snprintf(name, room, "stand-in");
  return Success;
}

API cuDeviceGetAttribute(int* value, int attribute, int device) {
  FOR_DEVICE(device);
  constexpr int major = 75, minor = 76, memoryPools = 115;
  *value = attribute == major ? capability() : attribute == memoryPools && hasPools();
  return attribute == major || attribute == minor || attribute == memoryPools ? Success : InvalidValue;
}

API cuDevicePrimaryCtxRetain(Context** context, int device) {
  FOR_DEVICE(device);
  *context = &contexts[device];
  return Success;
}

API cuCtxSetCurrent(Context* context) {
  INITIALIZED;
  current = context;
  return Success;
}

#include "streams.h"

#include "allocation.h"
#include "cublas.h"
#include "launch.h"
