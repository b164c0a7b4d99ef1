// Asynchronous copies to shared memory.
//
// A copy may land at any time between its start and the wait for it. Here the destination is
// poison for all that time, which spoils both a read that is early and a copy that is.
#include "runtime.h"

namespace emulator {
namespace {

struct SmallCopy {
  void* shared;
  char bytes[16];
  int group;
};

struct CopyQueue {
  std::vector<SmallCopy> copies;
  int open_group;
};

struct BulkCopy {
  void* shared;
  std::vector<char> bytes;
};

// An mbarrier that expects one arrival. Its phase ends when the first thread waits for it.
struct Arrival {
  void* address;
  unsigned parity = 0;
  bool arrived = false;
  long bytes_missing = 0;
  std::vector<BulkCopy> copies = {};

  bool can_end() const { return arrived && bytes_missing == 0; }

  void end_phase() {
    for (const BulkCopy& copy : copies) memcpy(copy.shared, copy.bytes.data(), copy.bytes.size());
    copies.clear();
    arrived = false;
    parity ^= 1;
  }
};

CopyQueue queues[kMaxThreads];
std::vector<Arrival> arrivals;

void check_copy(void* shared, const void* global, size_t bytes, const char* instruction) {
  require_shared(shared, bytes, 16, instruction);
  if (uintptr_t(global) % 16) fail("%s: misaligned global address", instruction);
  if (dynamic_shared.holds(global) || static_shared.holds(global)) {
    fail("%s: the source is in shared memory", instruction);
  }
}

Arrival* find_arrival(void* address) {
  for (Arrival& arrival : arrivals) {
    if (arrival.address == address) return &arrival;
  }
  return nullptr;
}

Arrival& arrival_at(void* address) {
  Arrival* arrival = find_arrival(address);
  if (!arrival) fail("the barrier is used before init_arrival");
  if (!is_poisoned(address, 8)) fail("the barrier was overwritten");
  return *arrival;
}

}  // namespace

void reset_copies() {
  for (int thread = 0; thread < launch->threads; ++thread) queues[thread].copies.clear();
  arrivals.clear();
}

void cp_async(void* shared, const void* global) {
  check_copy(shared, global, 16, "copy_async");
  if (launch->metered) touch(global, 16, false);
  if (launch->capability < 80) {
    memcpy(shared, global, 16);
    return;
  }
  SmallCopy copy{shared, {}, queues[current].open_group};
  memcpy(copy.bytes, global, 16);
  queues[current].copies.push_back(copy);
  poison(shared, 16);
}

void cp_async_commit() { ++queues[current].open_group; }

void cp_async_wait(int pending) {
  auto& [copies, open_group] = queues[current];
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < open_group - pending; ++copy) {
    memcpy(copy->shared, copy->bytes, 16);
  }
  copies.erase(copies.begin(), copy);
}

void mbarrier_init(void* barrier) {
  require_capability(90, 90, "init_arrival");
  require_shared(barrier, 8, 8, "init_arrival");
  poison(barrier, 8);
  if (find_arrival(barrier)) fail("init_arrival: the barrier's last use had no end_arrival");
  arrivals.push_back({barrier});
}

void mbarrier_inval(void* barrier) {
  Arrival& arrival = arrival_at(barrier);
  if (arrival.arrived) fail("end_arrival: nobody has waited for the last phase");
  arrivals.erase(arrivals.begin() + (&arrival - arrivals.data()));
}

void mbarrier_expect(void* barrier, unsigned bytes) {
  Arrival& arrival = arrival_at(barrier);
  if (arrival.arrived) fail("expect_bytes: nobody has waited for the previous phase");
  if (bytes >= 1 << 20) fail("expect_bytes: a barrier counts fewer than 2^20 bytes");
  arrival.arrived = true;
  arrival.bytes_missing += bytes;
  if (!arrival.can_end()) return;
  if (arrival.copies.empty()) arrival.end_phase();
  wake_sleepers();
}

void cp_bulk(void* shared, const void* global, unsigned bytes, void* barrier) {
  Arrival& arrival = arrival_at(barrier);
  check_copy(shared, global, bytes, "copy_bulk");
  if (launch->metered) touch(global, bytes, false);
  if (bytes % 16) fail("copy_bulk: %u bytes are no multiple of 16", bytes);
  if (arrival.can_end()) fail("copy_bulk: more bytes than expect_bytes announced");
  arrival.copies.push_back({shared, std::vector<char>(bytes)});
  memcpy(arrival.copies.back().bytes.data(), global, bytes);
  poison(shared, bytes);
  arrival.bytes_missing -= bytes;
  if (arrival.can_end()) wake_sleepers();
}

void mbarrier_wait(void* barrier, unsigned parity) {
  if (parity > 1) fail("wait_arrival: the parity is %u", parity);
  for (;;) {
    Arrival& arrival = arrival_at(barrier);
    if (arrival.parity != parity) return;
    if (arrival.can_end()) return arrival.end_phase();
    sleep_until_woken();
  }
}

bool bulk_copies_in_flight() {
  return std::any_of(arrivals.begin(), arrivals.end(),
                     [](const Arrival& arrival) { return !arrival.copies.empty(); });
}

}  // namespace emulator
