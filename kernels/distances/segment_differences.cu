// Segmented reductions (distances/segments.cuh) of distances from float64 coordinate differences or
// from a matrix, and the sums of segments by cluster.
#include "search/difference_tiles.cu"
#include "distances/segments.cuh"

// Threads own rows. With `wanted`, of shape (row tile, column tile), only marked tiles are done.
template <class Norm, class ToDistance, class Points>
struct DifferenceSegments {
  Norm norm;
  ToDistance to_distance;
  Points points;
  const bool* wanted;
  Segments segments;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    __shared__ Slabs<double> slabs;
    Sweep sweep = segments.sweep();
    SegmentWalk walk(segments, sweep.row_tile * kTile + threadIdx.x);
    bool fresh = true;
    for (int step = 0; step < sweep.steps; ++step, sweep.advance()) {
      const long long tile = (long long)sweep.row_tile * sweep.column_tiles + sweep.column_tile;
      if (wanted && !wanted[tile]) continue;
      const int base = sweep.column_tile * kTile;
      for (int offset = 0; offset < min(kTile, points.n - base); offset += kWarp) {
        double distances[kWarp];
        sum_group(norm, points, segments.first_row + sweep.row_tile * kTile, points, base + offset,
                  fresh, slabs, distances);
        fresh = false;
#pragma unroll
        for (int c = 0; c < kWarp; ++c) distances[c] = to_distance(distances[c]);
        walk.take(base + offset, kWarp, [&](int low, int high) {
          Summary summary;
#pragma unroll
          for (int c = 0; c < kWarp; ++c) {
            if (c >= low && c < high) summary.add(distances[c]);
          }
          return summary;
        });
      }
    }
    walk.close();
  }
};

// Threads own rows. Place i stands for row and column order[i] of the matrix.
template <class Matrix>
struct MatrixSegments {
  Matrix matrix;
  const long long* order;
  Segments segments;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const Sweep sweep = segments.sweep();
    const int row = sweep.row_tile * kTile + threadIdx.x, first = sweep.column_tile * kTile;
    if (row >= segments.rows) return;
    const auto* distances = matrix[order[segments.first_row + row]];
    SegmentWalk walk(segments, row);
    walk.take(first, sweep.steps * kTile, [&](int low, int high) {
      Summary summary;
      for (int c = low; c < high; ++c) summary.add(distances[order[first + c]]);
      return summary;
    });
    walk.close();
  }
};

// One thread for each entry of `sums`, of shape (segment, width), adds its members in order.
struct SumSegments : PlainKernel {
  const double* values;
  int width;
  const long long* members;
  const long long* bounds;
  int segments;
  double* sums;

  __device__ void run() const {
    const long long segment = thread_number() / width, column = thread_number() % width;
    if (segment >= segments) return;
    double sum = 0;
    for (long long at = bounds[segment]; at < bounds[segment + 1]; ++at) {
      sum += values[members[at] * width + column];
    }
    sums[thread_number()] = sum;
  }
};
