// Lets a traversal of float64 points compare in float32, on cards where float64 is slow.
//
// The copy holds the points less an origin o. Rounding moves a point y by at most u |y - o| in any
// norm, with u = 2^-24, and |y - o| <= |x - o| + |x - y|. So the distance of two copies differs
// from |x - y| by at most 2 u |x - o| + u |x - y|: a slack for each query, and one more rounding.
#pragma once
#include "common/float64.cuh"

// The copy, as `Rows` or `Leaves`, with the points themselves in the same order.
template <class Base, class Exact>
struct Float32Copy : Base {
  Exact exact;
  const double* exact_boxes;  // of a tree, or null
};

template <class Points>
constexpr bool kIsCopy = false;
template <class Base, class Exact>
constexpr bool kIsCopy<Float32Copy<Base, Exact>> = true;

template <class Points>
__device__ __forceinline__ const auto& exact_points(const Points& points) {
  if constexpr (kIsCopy<Points>) return points.exact;
  else return points;
}

// Coordinates are clamped to ten times this, so that no difference is NaN. That only shortens the
// distances from a query within this length, and leaves them above it.
constexpr float kFarthestCopy = 1e29f;

// The slack of points that are not copies.
struct NoSlack {};

// Twice a query's slack, from the sum of its copy's absolute coordinates, which no norm exceeds.
__device__ __forceinline__ float slack_of(float length) {
  return length < kFarthestCopy ? length * 0x1p-22f + 0x1p-100f : __int_as_float(0x7f800000);
}

// One thread for each value. Each `run_length` values belong to one coordinate.
struct CopyToFloat32 : PlainKernel {
  const double* values;
  const double* origin;
  long long size;
  int width;
  int run_length;
  float* copy;

  __device__ void run() const {
    const long long at = thread_number();
    if (at >= size) return;
    const float value = __double2float_rn(values[at] - origin[at / run_length % width]);
    copy[at] = min(max(value, -10 * kFarthestCopy), 10 * kFarthestCopy);
  }
};

// Thread t reads values t, t + stride, ..., which lie in one column. The atomics find maxima.
struct MeasureColumns : PlainKernel {
  const double* values;
  const double* origin;
  long long size;
  int width;
  int stride;
  unsigned long long* report;  // the bits of each column's extent, then whether it has a fraction

  __device__ void run() const {
    if (thread_number() >= stride) return;
    const int column = thread_number() % width;
    double extent = 0;
    bool whole = true;
#pragma unroll 8
    for (long long at = thread_number(); at < size; at += stride) {
      extent = greater(extent, fabs(values[at] - origin[column]));
      whole &= equal(values[at], rint(values[at]));
    }
    atomicMax(report + column, (unsigned long long)__double_as_longlong(extent));
    if (!whole) atomicMax(report + width + column, 1ull);
  }
};
