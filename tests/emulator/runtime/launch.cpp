// Runs the blocks of a grid one after another, and checks the memory they leave behind.
#include <dlfcn.h>

#include <cstdio>

#include "runtime.h"

namespace emulator {
namespace {

int64_t rechecks_of[kMaxThreads];
int64_t clock_readings;

std::vector<unsigned> block_order() {
  std::vector<unsigned> blocks(launch->blocks);
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = launch->order == Order::kReverse ? blocks.size() - 1 - i : i;
    if (launch->order == Order::kRandom) std::swap(blocks[i], blocks[random_bits() % (i + 1)]);
  }
  return blocks;
}

// The argument's type is unknown here, so every word that leads into an array counts as a pointer.
bool arrays_are_sound() {
  const void* const* words = static_cast<const void* const*>(launch->argument);
  for (int word = 0; word < launch->argument_bytes / 8; ++word) {
    if (const char* complaint = inspect_allocation(words[word])) {
      snprintf(launch->message, sizeof launch->message, "byte %d of the argument points to %s",
               8 * word, complaint);
      return false;
    }
  }
  return true;
}

void run_grid() {
  for (unsigned block : block_order()) {
    block_index.x = block;
    poison(static_shared.start, static_shared.bytes);
    poison(dynamic_shared.start, dynamic_shared.bytes);
    std::fill_n(rechecks_of, launch->threads, 0);
    reset_copies();
    reset_warpgroups();
    if (!run_block()) return;
    if (!canaries_intact(dynamic_shared)) {
      snprintf(launch->message, sizeof launch->message,
               "block %u: a write just outside dynamic shared memory", block);
      return;
    }
  }
}

}  // namespace

void count_tile() { ++launch->tiles; }

void count_recheck() {
  ++launch->rechecks;
  launch->longest_chain = std::max(launch->longest_chain, ++rechecks_of[thread_index.x]);
}

// A warp's look at the clock takes a cycle. Metered arithmetic takes what it would on two
// multiprocessors with slow float64, however few threads are at work.
long long cycles() {
  const int64_t* done = launch->metered;
  return ++clock_readings / 32 + (done ? done[0] / 4 + done[1] / 256 + done[2] / 512 : 0);
}

void require_capability(int lowest, int highest, const char* instruction) {
  if (launch->capability < lowest || launch->capability > highest) {
    fail("sm_%d has no %s", int(launch->capability), instruction);
  }
}

// Leaves a message in the request if the kernel failed.
EMULATOR_API void emulator_launch(Launch* request) {
  launch = request;
  if (!arrays_are_sound()) return;
  Dl_info library;
  dladdr(reinterpret_cast<void*>(launch->thread), &library);
  char* base = static_cast<char*>(library.dli_fbase);
  kernel_code = {base + launch->code_offset, size_t(launch->code_bytes)};
  static_shared = {base + launch->static_offset, size_t(launch->static_bytes)};
  dynamic_shared = allocate(launch->dynamic_bytes, 1024);
  grid_size = {unsigned(launch->blocks), 1, 1};
  block_size = {unsigned(launch->threads), 1, 1};
  seed_schedule(launch->seed);
  clock_readings = 0;

  start_watching();
  run_grid();
  stop_watching();

  release(dynamic_shared);
  fflush(stdout);  // for printf in a kernel
  if (!launch->message[0]) arrays_are_sound();
}

}  // namespace emulator
