// Device memory. An address is a block's number and an offset, with a bit that no host pointer has.

// Pinned host memory has one of these in place of a device.
constexpr int mapped = -1, unmapped = -2;

struct Block {
  char* data;  // null once freed
  size_t size;
  int device;
};

inline std::vector<Block> blocks;
inline std::vector<u64> pinned;
inline int runningDevice;
inline const char* fault;
inline i64 bytesTouched;

constexpr int offsetBits = 36;
constexpr u64 deviceBit = 1ULL << 62;

inline u64 offsetIn(u64 address) { return address & ((1ULL << offsetBits) - 1); }
inline u64 numberOf(u64 address) { return (address ^ deviceBit) >> offsetBits; }
inline Block& blockAt(u64 address) { return blocks[numberOf(address)]; }

// New memory is NaN in every float dtype.
inline u64 allocate(size_t bytes, int device) {
  constexpr size_t alignment = 64;
  void* data = aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  blocks.push_back({static_cast<char*>(memset(data, 0xff, bytes)), bytes, device});
  return deviceBit | u64(blocks.size() - 1) << offsetBits;
}

inline const char* problem(u64 address, size_t bytes, size_t alignment, int device) {
  if (numberOf(address) >= blocks.size()) return "an address that is not the device's";
  const Block& block = blockAt(address);
  if (!block.data) return "a freed block";
  if (block.device != device && block.device != mapped) return "another device's block";
  if (offsetIn(address) + bytes > block.size) return "an overrun";
  return address & (alignment - 1) ? "a misaligned address" : nullptr;
}

// resolve notes a fault, and then gives harmless memory so that the kernel can end.
__attribute__((noinline)) inline char* resolve(u64 address, size_t bytes, size_t alignment) {
  alignas(64) static char sink[64];
  bytesTouched += bytes;
  if (const char* found = problem(address, bytes, alignment, runningDevice)) {
    fault = found;
    return sink;
  }
  return blockAt(address).data + offsetIn(address);
}

// pinnedAddress is zero unless the bytes lie in pinned memory.
inline u64 pinnedAddress(const char* host, size_t bytes) {
  for (u64 address : pinned) {
    const Block& block = blockAt(address);
    if (host >= block.data && host + bytes <= block.data + block.size) return address + (host - block.data);
  }
  return 0;
}

template <class T> T& at(u64 address, i64 i) {
  return *reinterpret_cast<T*>(resolve(address + i * sizeof(T), sizeof(T), alignof(T)));
}

// Dynamic shared memory has the size that the launch has asked for, and starts as NaN in each block. Its most is that
// of the smallest GPUs that have tensor cores.
constexpr size_t mostSharedBytes = 99 << 10, unaskedSharedBytes = 48 << 10;
alignas(64) inline char dynamicShared[2 * mostSharedBytes];
inline size_t sharedBytes;

template <class T> T& sharedAt(int i) {
  bool fits = (i + 1) * sizeof(T) <= sharedBytes;
  if (!fits) fault = "an overrun of shared memory";
  return reinterpret_cast<T*>(dynamicShared)[fits ? i : 0];
}

// checkSharedRun is for the 16 bytes that ldmatrix or cp.async takes at once.
inline bool checkSharedRun(const void* p) {
  size_t offset = static_cast<const char*>(p) - dynamicShared;
  bool isSound = offset % 16 == 0 && offset < sharedBytes;
  if (!isSound) fault = "a bad address in shared memory";
  return isSound;
}
