// What the parts of the runtime share. They are compiled as one translation unit.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "../include/services.h"

#define EMULATOR_API extern "C"

namespace emulator {

constexpr int kLanes = 32;
constexpr int kMaxWarps = 32;
constexpr int kMaxThreads = kLanes * kMaxWarps;
constexpr unsigned kEveryLane = ~0u;

enum class Order : int64_t { kForward, kReverse, kRandom };

// Mirrored by `_Launch` in kernels.py. Offsets count from the start of the kernel's library.
struct Launch {
  void (*thread)(const void*);
  const void* argument;
  int64_t argument_bytes;
  int64_t blocks, threads;
  int64_t code_offset, code_bytes;
  int64_t static_offset, static_bytes, dynamic_bytes;
  int64_t capability;
  Order order;
  int64_t seed;
  int64_t patience_ms;
  const int64_t* metered;  // the counters of meter.py, or null
  int64_t tiles, rechecks, longest_chain;  // out: see `Counters` in card.py
  int64_t fault_offset;  // out: the instruction that faulted, or 0
  char message[512];     // out
};

struct Span {
  char* start;
  size_t bytes;
  bool holds(const void* address, size_t count = 1) const {
    const size_t offset = uintptr_t(address) - uintptr_t(start);
    return offset <= bytes && count <= bytes - offset;
  }
};

#pragma GCC visibility push(hidden)

inline Launch* launch;
inline Span kernel_code, static_shared, dynamic_shared;

// ---- fibers.cpp
void* new_fiber(int thread, void (*start)());
extern "C" void switch_fiber(void** save, void* resume);

// ---- scheduler.cpp
inline int current;  // the running thread
inline unsigned long warp_changes;
uint32_t random_bits();
void seed_schedule(uint64_t seed);
// Returns false if the block failed.
bool run_block();
void run_any_thread();
void sleep_until_woken();
void wake_sleepers();

// An instruction that the lanes of a mask execute together. The last lane to arrive runs `finish`
// on every lane's operands, which live on the stacks of the waiting fibers.
struct Collective {
  const char* name;
  void (*finish)(void* const* operands, unsigned lanes);
};
void join(const Collective& collective, unsigned mask, void* operands);

// ---- memory.cpp
void poison(void* start, size_t bytes);
bool is_poisoned(const void* start, size_t bytes);
Span allocate(size_t bytes, size_t alignment);
void release(Span span);
bool canaries_intact(Span span);
bool is_allocated(char* address);
// Returns a complaint about the allocation that a pointer leads to, or null.
const char* inspect_allocation(const void* pointer);
void require_shared(const void* address, size_t bytes, size_t alignment, const char* instruction);

// ---- traffic.cpp
void touch(const void* address, size_t bytes, bool writes);

// ---- watchdog.cpp
void start_watching();
void stop_watching();

// ---- copies.cpp and matrices.cpp
void reset_copies();
bool bulk_copies_in_flight();
void reset_warpgroups();

#pragma GCC visibility pop

#define FOR_EACH_LANE(lane, mask)                                                    \
  for (unsigned lane##_rest = (mask), lane;                                          \
       lane##_rest && (lane = __builtin_ctz(lane##_rest), true); lane##_rest &= lane##_rest - 1)

}  // namespace emulator
