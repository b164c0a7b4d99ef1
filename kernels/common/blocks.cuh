// Sums and other reductions over a whole block. Every thread of the block must call them.
#pragma once
#include "common/common.cuh"

// Combines one value from each thread in a fixed order, and gives every thread the result.
template <int kThreads, class T, class Combine>
__device__ __forceinline__ T across_block(T value, Combine combine) {
  __shared__ T of_warp[kThreads / kWarp];
  value = across_warp(value, combine);
  __syncthreads();  // an earlier call may still be reading
  if (lane_number() == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < kThreads / kWarp; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

template <int kThreads, class T>
__device__ __forceinline__ T block_sum(T value) {
  return across_block<kThreads>(value, [](T a, T b) { return a + b; });
}

// Returns the sum of the integers of all lower threads, and sets `total` to that of all threads.
template <int kThreads, class T>
__device__ __forceinline__ T sum_before(T value, T& total) {
  __shared__ T of_warp[kThreads / kWarp];
  T running = value;
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const T lower = __shfl_up_sync(kAllLanes, running, step);
    if (lane_number() >= step) running += lower;
  }
  __syncthreads();  // an earlier call may still be reading
  if (lane_number() == kWarp - 1) of_warp[threadIdx.x / kWarp] = running;
  __syncthreads();
  total = 0;
  for (int warp = 0; warp < kThreads / kWarp; ++warp) {
    if (warp < (int)threadIdx.x / kWarp) running += of_warp[warp];
    total += of_warp[warp];
  }
  return running - value;
}
