// Twins of the wrappers in kernels/common/ptx.cuh.
//
// The runtime knows the card, so nothing here depends on __CUDA_ARCH__ and most variants are
// compiled once for all cards.
#pragma once
#include "services.h"

#define GPUCLUST_PTX_PROVIDED

// The low bits are those of the real address, which is what alignment and swizzles depend on.
inline unsigned shared_address(const void* pointer) { return (unsigned long)pointer; }
inline unsigned char* dynamic_shared() { return emulator::dynamic_shared_memory(); }
inline unsigned short to_half(float value) { return emulator::float_to_half(value); }
inline float from_half(unsigned short bits) { return emulator::half_to_float(bits); }

inline void load_matrices(unsigned (&out)[4], const void* row) { emulator::ldmatrix(out, row); }
inline void warp_mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::mma(sums, a, b0, b1);
}

inline void prefetch(const void* global) { (void)*(const volatile char*)global; }
inline void warp_mma_double(double (&sums)[4], double a0, double a1, double b) {
  emulator::mma_double(sums, a0, a1, b);
}

inline void copy_async(void* shared, const void* global) { emulator::cp_async(shared, global); }
inline void commit_copies() { emulator::cp_async_commit(); }
template <int kPending>
void wait_copies() { emulator::cp_async_wait(kPending); }

inline void init_arrival(unsigned long long* barrier) { emulator::mbarrier_init(barrier); }
inline void end_arrival(unsigned long long* barrier) { emulator::mbarrier_inval(barrier); }
inline void expect_bytes(unsigned long long* barrier, unsigned bytes) {
  emulator::mbarrier_expect(barrier, bytes);
}
inline void copy_bulk(void* shared, const void* global, unsigned bytes,
                      unsigned long long* barrier) {
  emulator::cp_bulk(shared, global, bytes, barrier);
}
inline void wait_arrival(unsigned long long* barrier, unsigned parity) {
  emulator::mbarrier_wait(barrier, parity);
}

inline void begin_warpgroup_mma() { emulator::wgmma_fence(); }
inline void commit_warpgroup_mma() { emulator::wgmma_commit(); }
template <int kPending>
void wait_warpgroup_mma() { emulator::wgmma_wait(kPending); }
inline void pin_register(float&) {}

template <int kGroups>
void warpgroup_mma(float (&sums)[kGroups][4], const void* a, const void* b) {
  static_assert(kGroups == 8 || kGroups == 16, "64 or 128 columns");
  emulator::wgmma(sums[0], kGroups, a, b);
}
