// Comparisons of float64 numbers that spare a slow float64 unit.
//
// On most cards one comparison costs as much as 32 integer operations, so there it is made on the
// bits. Cards with fast float64, those of `Device.fast_float64`, compare as usual. No operand may
// be NaN.
#pragma once
#include "common/common.cuh"

#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr bool kFastFloat64 = true;
#else
constexpr bool kFastFloat64 = false;
#endif

template <class T>
constexpr bool kByBits = !kFastFloat64 && sizeof(T) == sizeof(double);

// An integer that orders as the number does. Both zeros give 0.
__device__ __forceinline__ long long order_of(double x) {
  const long long bits = __double_as_longlong(x);
  return bits < 0 ? -(bits & 0x7fffffffffffffffll) : bits;
}

template <class T>
__device__ __forceinline__ auto comparable(T x) {
  if constexpr (kByBits<T>) return order_of(x);
  else return x;
}

template <class T>
__device__ __forceinline__ bool less(T a, T b) {
  return comparable(a) < comparable(b);
}

template <class T>
__device__ __forceinline__ bool at_most(T a, T b) {
  return comparable(a) <= comparable(b);
}

template <class T>
__device__ __forceinline__ bool equal(T a, T b) {
  return comparable(a) == comparable(b);
}

template <class T>
__device__ __forceinline__ T lesser(T a, T b) {
  if constexpr (kByBits<T>) return less(b, a) ? b : a;
  else return min(a, b);
}

template <class T>
__device__ __forceinline__ T greater(T a, T b) {
  if constexpr (kByBits<T>) return less(a, b) ? b : a;
  else return max(a, b);
}

template <class T>
__device__ __forceinline__ T warp_least(T value) {
  return across_warp(value, [](T a, T b) { return lesser(a, b); });
}

template <class T>
__device__ __forceinline__ T warp_greatest(T value) {
  return across_warp(value, [](T a, T b) { return greater(a, b); });
}

__device__ __forceinline__ bool not_negative(double x) {
  return kFastFloat64 ? x >= 0 : (unsigned long long)__double_as_longlong(x) <= 1ull << 63;
}

__device__ __forceinline__ bool negative(double x) {
  return kFastFloat64 ? x < 0 : !not_negative(x);
}
