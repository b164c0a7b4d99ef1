// A tree of boxes over points in the order of a Hilbert curve.
//
// A leaf is 32 consecutive points and a node is 32 consecutive nodes of the level below, so the
// shape is implicit and a warp handles one node, a lane for each child. Nodes are stored level by
// level, leaves first. kWidth is the points' width rounded up; the extra coordinates are zero.
#pragma once
#include "common/float64.cuh"
#include "common/norms.cuh"

constexpr int kLevelBits = 5;
// The tag of a node whose columns have different tags.
constexpr int kMixedTags = kIntMax;

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth % 8 ? 8 : 16) Box {
  T low[kWidth];
  T high[kWidth];

  // Wider boxes would spill registers if they were compared by bits.
  static constexpr bool kNarrow = kWidth <= 8;

  // The box around the boxes of all lanes.
  __device__ Box around_warp() const {
    Box all;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if constexpr (kNarrow) all.low[k] = warp_least(low[k]), all.high[k] = warp_greatest(high[k]);
      else all.low[k] = warp_min(low[k]), all.high[k] = warp_max(high[k]);
    }
    return all;
  }

  // Rounding is monotone, so in double this is at most the exact distance of any two points in the
  // boxes, and in float it is an estimate of that bound.
  template <class Real, class Norm>
  __device__ Real gap(Norm norm, const Box& other) const {
    Real sum = 0;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if constexpr (kByBits<Real> && kNarrow) {  // the same number by one subtraction
        const T above = greater(low[k], other.low[k]), below = lesser(high[k], other.high[k]);
        sum = column_of(norm, k).add(sum, less(below, above) ? difference_of(above, below) : 0);
      } else {
        const Real apart = max((Real)low[k] - other.high[k], (Real)other.low[k] - high[k]);
        sum = column_of(norm, k).add(sum, max(apart, (Real)0));
      }
    }
    return sum;
  }
};

// Coordinates as [leaf][coordinate][point]. The last leaf is filled up with its last point.
template <class T, int kWidth>
struct Leaves {
  const T* coordinates;
  int n;

  using Value = T;
  using Bounds = Box<T, kWidth>;
  static constexpr int kDimensions = kWidth;

  __device__ const T* values(int leaf, int k) const {
    return coordinates + ((long long)leaf * kWidth + k) * kWarp;
  }

  __device__ Bounds point(int leaf, int place) const {
    Bounds box;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) box.low[k] = box.high[k] = values(leaf, k)[place];
    return box;
  }

  __device__ int nodes_at(int level) const { return ((n - 1) / kWarp >> kLevelBits * level) + 1; }
};
