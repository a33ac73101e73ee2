// The driver's calls for memory and copies.

namespace {

i64 capacity() { return setting("STANDIN_MEMORY", 2LL << 30); }

Result allocateOnDevice(u64* address, size_t bytes) {
  if (bytes == 0) return InvalidValue;
  if (counters["allowed"] == 0 || current->bytes + i64(bytes) > capacity()) return OutOfMemory;
  counters["allowed"]--;
  counters["allocations"]++;
  counters["bytes"] += bytes;
  counters["peakBytes"] = std::max(counters["peakBytes"], counters["bytes"]);
  current->bytes += bytes;
  *address = allocate(bytes, indexOf(current));
  return Success;
}

// retire gives a block's room back at once, and returns the work that takes its memory away.
std::optional<Work> retire(u64 address) {
  if (problem(address, 1, 1, indexOf(current)) || offsetIn(address)) return std::nullopt;
  counters["bytes"] -= blockAt(address).size;
  current->bytes -= blockAt(address).size;
  return [=] { free(std::exchange(blockAt(address).data, nullptr)); };
}

Result copyWithHost(u64 address, char* host, size_t bytes, Stream* stream, bool up) {
  if (problem(address, bytes, 1, indexOf(current)) || !pinnedAddress(host, bytes)) return InvalidValue;
  counters[up ? "bytesUploaded" : "bytesDownloaded"] += bytes;
  return enqueue(stream, [=] {
    char* device = resolve(address, bytes, 1);
    if (!fault) memcpy(up ? device : host, up ? host : device, bytes);
  });
}

Result copyOnDevices(u64 to, Context* target, u64 from, Context* source, size_t bytes, Stream* stream) {
  auto anyProblem = [=] {
    const char* found = problem(to, bytes, 1, indexOf(target));
    return found ? found : problem(from, bytes, 1, indexOf(source));
  };
  if (anyProblem()) return InvalidValue;
  return enqueue(stream, [=] {
    fault = anyProblem();
    bytesTouched += 2 * bytes;
    if (!fault) memcpy(blockAt(to).data + offsetIn(to), blockAt(from).data + offsetIn(from), bytes);
  });
}

}  // namespace

API cuMemAlloc_v2(u64* address, size_t bytes) {
  IN_CONTEXT;
  return spoilsStrictCaptures() ? CaptureUnsupported : allocateOnDevice(address, bytes);
}

// This waits for all of the device's streams.
API cuMemFree_v2(u64 address) {
  IN_CONTEXT;
  for (Stream* stream : streams) {
    if (spoilsCapture(stream)) return CaptureUnsupported;
    if (isOurs(stream)) wait(stream, endOf(stream));
  }
  std::optional<Work> removal = retire(address);
  if (removal) (*removal)();
  return removal ? Success : InvalidValue;
}

// Within a capture these two would make memory of the graph's own, which is not imitated.
API cuMemAllocAsync(u64* address, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  if (!hasPools() || !isOurs(stream)) return InvalidValue;
  return spoilsCapture(stream) ? CaptureUnsupported : allocateOnDevice(address, bytes);
}

API cuMemFreeAsync(u64 address, Stream* stream) {
  IN_CONTEXT;
  if (!hasPools() || !isOurs(stream)) return InvalidValue;
  if (spoilsCapture(stream)) return CaptureUnsupported;
  std::optional<Work> removal = retire(address);
  return removal ? enqueue(stream, *removal) : InvalidValue;
}

API cuMemGetInfo_v2(size_t* free, size_t* total) {
  IN_CONTEXT;
  *total = capacity();
  *free = capacity() - current->bytes;
  return Success;
}

API cuMemHostAlloc(char** host, size_t bytes, unsigned flags) {
  IN_CONTEXT;
  constexpr unsigned deviceMap = 2;
  if (spoilsStrictCaptures()) return CaptureUnsupported;
  pinned.push_back(allocate(bytes, flags & deviceMap ? mapped : unmapped));
  *host = blockAt(pinned.back()).data;
  return Success;
}

API cuMemHostGetDevicePointer_v2(u64* address, char* host, unsigned flags) {
  IN_CONTEXT;
  *address = pinnedAddress(host, 1);
  return *address && !flags && blockAt(*address).device == mapped ? Success : InvalidValue;
}

API cuMemcpyHtoDAsync_v2(u64 to, char* from, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  return copyWithHost(to, from, bytes, stream, true);
}

API cuMemcpyDtoHAsync_v2(char* to, u64 from, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  counters["downloads"]++;
  return copyWithHost(from, to, bytes, stream, false);
}

API cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  return copyOnDevices(to, current, from, current, bytes, stream);
}

API cuMemcpyPeerAsync(u64 to, Context* target, u64 from, Context* source, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  return copyOnDevices(to, target, from, source, bytes, stream);
}

API cuDeviceCanAccessPeer(int* can, int device, int peer) {
  FOR_DEVICE(peer);
  *can = device != peer;
  return Success;
}

API cuDeviceGetDefaultMemPool(Context** pool, int device) {
  FOR_DEVICE(device);
  *pool = &contexts[device];
  return hasPools() ? Success : InvalidValue;
}

struct Access { int locationType, device, flags; };

API cuMemPoolSetAccess(Context*, const Access* access, size_t count) {
  FOR_DEVICE(access->device);
  return count == 1 && access->locationType == 1 && access->flags == 3 ? Success : InvalidValue;
}
