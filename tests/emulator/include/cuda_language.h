// CUDA's keywords, types and thread built-ins for g++. Included ahead of every kernel.
#pragma once
#include "services.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// g++ would keep a restricted value in a register while other threads change it at a barrier.
#define __restrict__
// Blocks run one after another, so one copy serves all. The launcher finds it as the .bss section.
#define __shared__ static

#define threadIdx (static_cast<const emulator::Index&>(emulator::thread_index))
#define blockIdx (static_cast<const emulator::Index&>(emulator::block_index))
#define blockDim (static_cast<const emulator::Index&>(emulator::block_size))
#define gridDim (static_cast<const emulator::Index&>(emulator::grid_size))
constexpr int warpSize = 32;
using size_t = decltype(sizeof 0);
extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t);
extern "C" void* memset(void*, int, size_t);

#define EMULATOR_VECTORS(name, T)                                                \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };  \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

#include "cuda_atomics.h"
#include "cuda_math.h"
#include "cuda_warp.h"
#include "ptx_twins.h"

#define __syncthreads() void(emulator::block_barrier(__LINE__, false))
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, vote);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, vote) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return emulator::block_barrier(line, !vote) == 0;
}
inline long long clock64() { return emulator::cycles(); }
[[noreturn]] inline void __trap() { emulator::fail("the kernel called __trap"); }

namespace emulator {
template <class Argument>
Argument argument_of(void (*)(Argument));
}

// Gives the launcher a function of one fixed type to call, and the size it must pass.
#define EMULATOR_EXPORT(entry)                                                                \
  extern "C" __attribute__((visibility("default"))) void entry##_thread(const void* bytes) {  \
    entry(*static_cast<const decltype(emulator::argument_of(entry))*>(bytes));                \
  }                                                                                           \
  extern "C" __attribute__((visibility("default"))) const int entry##_bytes =                 \
      sizeof(emulator::argument_of(entry));
