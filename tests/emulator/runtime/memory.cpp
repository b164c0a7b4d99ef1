// Guarded allocations, for device arrays, dynamic shared memory and stacks.
//
//   | no access | unused | canary | data | canary | no access |
//
// The data ends as near to the second guard as its alignment allows, and canaries fill the gap.
// Small mappings are reused, which keeps system calls out of most allocations.
#include <sys/mman.h>

#include <map>

#include "runtime.h"

namespace emulator {
namespace {

// Repeated, this is NaN as fp16, fp32 and fp64, and huge as an integer. All ones would not do:
// -1 means "no row" to the kernels, and would pass for a result.
constexpr uint16_t kPoison = 0x7ffb;
constexpr char kCanary = 0xa5;
constexpr size_t kCanaryBytes = 256;
constexpr size_t kGuardBytes = 1 << 20;
constexpr size_t kGranule = 64 << 10;  // a multiple of every page size
constexpr size_t kLargestReused = 1 << 20;

struct Mapping {
  size_t bytes;
  Span data;
  bool in_use;
};

std::map<char*, Mapping> mappings;  // by their ends
std::vector<char*> spare_ends[kLargestReused / kGranule + 1];

char* map_with_guards(size_t bytes) {
  const size_t total = bytes + 2 * kGuardBytes;
  void* whole = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED) return nullptr;
  char* start = static_cast<char*>(whole) + kGuardBytes;
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0) return start + bytes;
  munmap(whole, total);
  return nullptr;
}

bool is_canary(const char* start, const char* end) {
  return std::count(start, end, kCanary) == end - start;
}

}  // namespace

void poison(void* start, size_t bytes) {
  std::fill_n(static_cast<uint16_t*>(start), bytes / 2, kPoison);
  if (bytes % 2) static_cast<uint8_t*>(start)[bytes - 1] = uint8_t(kPoison);
}

bool is_poisoned(const void* start, size_t bytes) {
  const uint16_t* pairs = static_cast<const uint16_t*>(start);
  return size_t(std::count(pairs, pairs + bytes / 2, kPoison)) == bytes / 2;
}

Span allocate(size_t bytes, size_t alignment) {
  const size_t padded = (bytes + alignment - 1) & -alignment;
  const size_t mapped = (padded + kCanaryBytes + kGranule - 1) & -kGranule;
  char* end;
  if (mapped <= kLargestReused && !spare_ends[mapped / kGranule].empty()) {
    end = spare_ends[mapped / kGranule].back();
    spare_ends[mapped / kGranule].pop_back();
  } else if (!(end = map_with_guards(mapped))) {
    return {};
  }
  const Span data{end - padded, bytes};
  memset(data.start - kCanaryBytes, kCanary, kCanaryBytes);
  memset(data.start + bytes, kCanary, padded - bytes);
  mappings[end] = {mapped, data, true};
  return data;
}

void release(Span span) {
  const auto found = mappings.lower_bound(span.start);
  auto& [end, mapping] = *found;
  if (mapping.bytes <= kLargestReused) {
    mapping.in_use = false;
    spare_ends[mapping.bytes / kGranule].push_back(end);
  } else {
    munmap(end - mapping.bytes - kGuardBytes, mapping.bytes + 2 * kGuardBytes);
    mappings.erase(found);
  }
}

bool canaries_intact(Span span) {
  return is_canary(span.start - kCanaryBytes, span.start) &&
         is_canary(span.start + span.bytes, mappings.lower_bound(span.start)->first);
}

bool is_allocated(char* address) {
  const auto found = mappings.lower_bound(address);
  return found != mappings.end() && found->second.data.holds(address);
}

const char* inspect_allocation(const void* pointer) {
  const auto found = mappings.lower_bound(static_cast<char*>(const_cast<void*>(pointer)));
  if (found == mappings.end() || !found->second.data.holds(pointer, 0)) return nullptr;
  if (!found->second.in_use) return "an array that was already freed";
  return canaries_intact(found->second.data) ? nullptr : "an array with a write just outside it";
}

unsigned char* dynamic_shared_memory() {
  return reinterpret_cast<unsigned char*>(dynamic_shared.start);
}

void require_shared(const void* address, size_t bytes, size_t alignment, const char* instruction) {
  if (uintptr_t(address) & (alignment - 1)) fail("%s: misaligned shared address", instruction);
  if (!dynamic_shared.holds(address, bytes) && !static_shared.holds(address, bytes)) {
    fail("%s: the address is outside shared memory", instruction);
  }
}

// CUDA aligns to 256 bytes. No kernel may rely on more than 16, because arrays can be views.
EMULATOR_API void* emulator_allocate(size_t bytes) {
  const Span span = allocate(bytes, 16);
  if (span.start) poison(span.start, bytes);
  return span.start;
}

EMULATOR_API void emulator_release(char* start) { release({start, 0}); }

}  // namespace emulator
