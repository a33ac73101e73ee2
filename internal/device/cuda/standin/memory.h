// Device memory. An address is a block's number and an offset, with a bit that no host pointer has.

// Pinned host memory has one of these in place of a device.
constexpr int mapped = -1, unmapped = -2;

struct Block {
  char* data;  // null once freed
  size_t size;
  int device;
};

static std::vector<Block> blocks;
static std::vector<uint64_t> pinned;
static int runningDevice;
static const char* fault;

constexpr int offsetBits = 36;
constexpr uint64_t deviceBit = 1ULL << 62;

static uint64_t offsetIn(uint64_t address) { return address & ((1ULL << offsetBits) - 1); }
static uint64_t numberOf(uint64_t address) { return (address ^ deviceBit) >> offsetBits; }
static Block& blockAt(uint64_t address) { return blocks[numberOf(address)]; }

static uint64_t allocate(size_t bytes, int device) {
  blocks.push_back({static_cast<char*>(memset(malloc(bytes), 0xff, bytes)), bytes, device});
  return deviceBit | uint64_t(blocks.size() - 1) << offsetBits;
}

static inline const char* problem(uint64_t address, size_t bytes, size_t alignment, int device) {
  if (numberOf(address) >= blocks.size()) return "an address that is not the device's";
  const Block& block = blockAt(address);
  if (!block.data) return "a freed block";
  if (block.device != device && block.device != mapped) return "another device's block";
  if (offsetIn(address) + bytes > block.size) return "an overrun";
  return address % alignment ? "a misaligned address" : nullptr;
}

// resolve notes a fault, and then gives harmless memory so that the kernel can end.
static inline char* resolve(uint64_t address, size_t bytes, size_t alignment) {
  alignas(64) static char sink[64];
  if (const char* found = problem(address, bytes, alignment, runningDevice)) return fault = found, sink;
  return blockAt(address).data + offsetIn(address);
}

// pinnedAddress is zero unless the bytes lie in pinned memory.
static uint64_t pinnedAddress(const char* host, size_t bytes) {
  for (uint64_t address : pinned) {
    const Block& block = blockAt(address);
    if (host >= block.data && host + bytes <= block.data + block.size) return address + (host - block.data);
  }
  return 0;
}

template <class T> static inline T& at(uint64_t address, long long i) {
  return *reinterpret_cast<T*>(resolve(address + i * sizeof(T), sizeof(T), alignof(T)));
}
