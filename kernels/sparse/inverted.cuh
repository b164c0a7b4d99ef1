// Distances between sparse rows; gpuclust/backend/sparse/loops.py defines the estimate.
//
// A warp takes one query to a chunk of points. It walks the query's columns from left to right, and
// its lanes add each column's postings to the points' overlaps in shared memory. Then each lane
// looks at one point at a time, and merges the two rows only if the estimate cannot decide.
#pragma once
#include "sparse/csr.cuh"

template <class Norm>
__device__ __forceinline__ double overlap_of(Norm norm, double a, double b) {
  return (norm.add(norm.add(0.0, a), b) - norm.add(0.0, a - b)) / 2;
}
__device__ __forceinline__ double overlap_of(Euclidean, double a, double b) { return a * b; }

// The type in which a search sums overlaps.
template <class Norm, bool kFast = kFastFloat64>
struct Overlaps {
  using Real = double;
};
template <>
struct Overlaps<Euclidean, false> {
  using Real = float;
};

// After an overflow, every comparison of the two members is false.
struct SparseEstimate {
  double value;
  double slack;

  __device__ double low() const { return value > slack ? value - slack : 0; }
  __device__ bool exceeds(double limit) const { return low() > limit; }
  __device__ bool is_below(double limit) const { return value + slack < limit; }
};

// Likewise, for limits that are not negative.
struct SparseFloatEstimate {
  float value;
  float slack;

  __device__ bool exceeds(double limit) const {
    return value - slack > truncated(limit) * (1 + 0x1p-22f);
  }
  __device__ bool is_below(double limit) const { return value + slack < truncated(limit); }
};

template <class Norm>
struct Sides {
  Norm norm;
  Csr queries;
  const double* query_powers;
  Csr points;
  const double* point_powers;
  Csr postings;
  double error;
  double empty_distance;  // the distance of a zero row if rows are angular, else 0
  bool own;               // whether the queries are the points

  using Searched = typename Overlaps<Norm>::Real;
  static constexpr double kUnderflow = 1e-300;
  static constexpr double kNear = 0x1p-26;

  // Sums query i's overlaps with `count` points from `left` on. The whole warp must call it.
  // A float stays at -0 unless the rows share a column in which their product is not tiny.
  template <class Real>
  __device__ void sum_overlaps(int i, int left, int count, Real* overlaps) const {
    constexpr bool kRounds = sizeof(Real) == sizeof(float);
    const int lane = lane_number();
    for (int j = lane; j < count; j += kWarp) overlaps[j] = kRounds ? -0.f : 0.f;
    const long long stop = less(error, infinity()) ? queries.bounds[i + 1] : 0;
    for (long long base = queries.bounds[i]; base < stop; base += kWarp) {
      long long start = 0;
      int length = 0;
      double value = 0;
      if (base + lane < stop) {
        const int column = queries.columns[base + lane];
        const long long end = postings.bounds[column + 1];
        start = postings.first_from(postings.bounds[column], end, left);
        length = postings.first_from(start, min(end, start + count), left + count) - start;
        value = queries.values[base + lane];
      }
      for (unsigned todo = __ballot_sync(kAllLanes, length > 0); todo; todo &= todo - 1) {
        const int source = lowest_bit(todo), size = __shfl_sync(kAllLanes, length, source);
        const long long first = __shfl_sync(kAllLanes, start, source);
        const double a = __shfl_sync(kAllLanes, value, source);
        // A column lists a point once, so lanes meet only across columns, and those take turns.
        __syncwarp();
        for (long long at = first + lane; at < first + size; at += kWarp) {
          Real& sum = overlaps[postings.columns[at] - left];
          if constexpr (kRounds) sum = fmaf(truncated(a), truncated(postings.values[at]), sum);
          else sum += overlap_of(norm, a, postings.values[at]);
        }
      }
    }
    __syncwarp();
  }

  __device__ SparseEstimate estimate(int i, int j, double overlap) const {
    const double both = query_powers[i] + point_powers[j], value = both - 2 * overlap;
    return {value, error * (fabs(value) + both) + kUnderflow};
  }

  // The magnitudes of an overlap's terms add up to at most half of both powers.
  __device__ SparseFloatEstimate estimate(int i, int j, float overlap) const {
    const float both = truncated(query_powers[i]) + truncated(point_powers[j]);
    const float share = (int)(queries.bounds[i + 1] - queries.bounds[i]) * 0x1p-22f + 0x1p-18f;
    return {both - 2 * overlap, share < 1 ? share * both + 0x1p-100f : __int_as_float(0x7f800000)};
  }

  // Only angular rows need the float64 overlap.
  __device__ double exact(int i, int j, float rounded, double limit) const {
    double overlap = 0;
    if (less(0.0, empty_distance) && __float_as_uint(rounded) != 0x80000000u) {
      long long a = queries.bounds[i], b = points.bounds[j];
      for (const long long a_stop = queries.bounds[i + 1], b_stop = points.bounds[j + 1];
           a < a_stop && b < b_stop;) {
        const int of_a = queries.columns[a], of_b = points.columns[b];
        if (of_a == of_b) overlap += queries.values[a] * points.values[b];
        a += of_a <= of_b, b += of_b <= of_a;
      }
    }
    return exact(i, j, overlap, limit);
  }

  // The reduced distance, or something above `limit` if it is.
  __device__ double exact(int i, int j, double overlap, double limit) const {
    if (empty_distance > 0) {
      if (query_powers[i] == 0 || point_powers[j] == 0) return own && i == j ? 0 : empty_distance;
      if (2 - 2 * overlap >= kNear) return min(2 - 2 * overlap, 4.0);
    }
    long long a = queries.bounds[i], b = points.bounds[j];
    const long long a_stop = queries.bounds[i + 1], b_stop = points.bounds[j + 1];
    if (a == a_stop) return point_powers[j];
    double sum = 0;
    while ((a < a_stop || b < b_stop) && at_most(sum, limit)) {
      const int of_a = a < a_stop ? queries.columns[a] : kIntMax;
      const int of_b = b < b_stop ? points.columns[b] : kIntMax;
      const double x = of_a <= of_b ? queries.values[a++] : 0;
      const double y = of_b <= of_a ? points.values[b++] : 0;
      sum = norm.add(sum, x - y);
    }
    return sum;
  }
};
