// Counts the least that a metered launch can move: each 32-byte sector of device memory that it
// reads, and each that it writes, once. meter.py turns ThreadSanitizer's calls into these.
#include <unordered_set>

#include "runtime.h"

namespace emulator {
namespace {

constexpr uintptr_t kSectorBytes = 32, kRecent = 1 << 14;
// Twice the sector's number, plus 1 if it was written.
std::unordered_set<uintptr_t> touched;
uintptr_t recent[kRecent];

}  // namespace

void touch(const void* address, size_t bytes, bool writes) {
  const uintptr_t first = uintptr_t(address), frame = uintptr_t(__builtin_frame_address(0));
  // A guard of a megabyte follows each stack.
  if (first - frame < (1 << 20) || static_shared.holds(address) || dynamic_shared.holds(address)) {
    return;
  }
  for (uintptr_t sector = first / kSectorBytes; sector * kSectorBytes < first + bytes; ++sector) {
    const uintptr_t key = 2 * sector + writes;
    if (recent[key % kRecent] != key) touched.insert(recent[key % kRecent] = key);
  }
}

EMULATOR_API int64_t emulator_take_traffic() {
  int64_t bytes = 0;
  for (const uintptr_t key : touched) {
    // Arguments and constants lie in no allocation.
    char* start = reinterpret_cast<char*>(key / 2 * kSectorBytes);
    bytes += kSectorBytes * (is_allocated(start) || is_allocated(start + kSectorBytes - 1));
  }
  touched = {};
  std::fill_n(recent, kRecent, 0);
  return bytes;
}

#define DEFINE_METERS(size)                                                          \
  EMULATOR_API void meter_read##size(void* address) { touch(address, size, false); } \
  EMULATOR_API void meter_write##size(void* address) { touch(address, size, true); }
DEFINE_METERS(1)
DEFINE_METERS(2)
DEFINE_METERS(4)
DEFINE_METERS(8)
DEFINE_METERS(16)
EMULATOR_API void meter_read_range(void* address, size_t size) { touch(address, size, false); }
EMULATOR_API void meter_write_range(void* address, size_t size) { touch(address, size, true); }

}  // namespace emulator
