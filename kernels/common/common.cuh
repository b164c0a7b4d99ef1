// Constants and thread arithmetic shared by all kernels.
//
// A kernel is a struct: its data members are the arguments, kThreads is the block size and run()
// is the body. The launcher reads the members from this source, so declare each on its own line,
// indented by two spaces. Grids and blocks have one dimension.
#pragma once
#include "common/ptx.cuh"

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kIntMax = 0x7fffffff;

// The base of kernels whose warps work independently, and so need no particular block size.
struct PlainKernel {
  static constexpr int kThreads = 256;
};

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ffll << 52); }

__device__ __forceinline__ long long thread_number() {
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ long long thread_count() { return (long long)gridDim.x * blockDim.x; }

__device__ __forceinline__ int lane_number() { return threadIdx.x % kWarp; }

// The position of the lowest set bit of a mask that is not zero.
__device__ __forceinline__ int lowest_bit(unsigned mask) { return __ffs(mask) - 1; }

// Combines one value from each lane in a fixed order, and gives every lane the result.
template <class T, class Combine>
__device__ __forceinline__ T across_warp(T value, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  return across_warp(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ __forceinline__ T warp_min(T value) {
  return across_warp(value, [](T a, T b) { return min(a, b); });
}

template <class T>
__device__ __forceinline__ T warp_max(T value) {
  return across_warp(value, [](T a, T b) { return max(a, b); });
}

// Blocks that must fit on a multiprocessor, which caps registers: a kernel's kBlocks, or 1.
template <class Kernel, class = void>
constexpr int kMinBlocks = 1;
template <class Kernel>
constexpr int kMinBlocks<Kernel, decltype(void(Kernel::kBlocks))> = Kernel::kBlocks;
