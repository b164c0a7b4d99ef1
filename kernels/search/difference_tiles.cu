// Distance tiles from coordinate differences: any norm, any width, any scale.
//
// A block takes 128 rows, one to a thread, against 32 columns at a time. Coordinates pass through
// shared memory in slabs, and each thread keeps its 32 sums in registers.
#include "search/schedule.cuh"
#include "search/sieve.cuh"

template <class Real>
struct alignas(16) Slabs {
  static constexpr int kDepth = 16;
  // The padding spreads the transposing stores over the banks.
  Real columns[kDepth][kWarp + 4];
  Real rows[kDepth][kTile + 1];
};

// Copies `depth` coordinates of `count` points, transposed. Points past the end repeat the last.
template <int kDepth, class Real, int kPitch, class Points>
__device__ __forceinline__ void stage(Real (&slab)[kDepth][kPitch], const Points& points, int first,
                                      int count, int k0, int depth) {
  const int k = threadIdx.x % kDepth;
  if (k >= depth) return;
#pragma unroll 4
  for (int r = threadIdx.x / kDepth; r < count; r += kTile / kDepth) {
    slab[k][r] = points[first + min(r, points.n - 1 - first)][k0 + k];
  }
}

// Sums for this thread's row against 32 columns. The whole block must call it. Narrow rows stay in
// shared memory from the call for which `fresh` was set.
template <class Real, class Norm, class Queries, class Points>
__device__ __forceinline__ void sum_group(Norm norm, const Queries& queries, int first_row,
                                          const Points& points, int first_column, bool fresh,
                                          Slabs<Real>& slabs, Real (&sums)[kWarp]) {
  constexpr int kDepth = Slabs<Real>::kDepth;
#pragma unroll
  for (int c = 0; c < kWarp; ++c) sums[c] = 0;
  for (int k0 = 0; k0 < points.width; k0 += kDepth) {
    const int depth = min(kDepth, points.width - k0);
    __syncthreads();  // the previous slabs have been read
    if (fresh || points.width > kDepth) stage(slabs.rows, queries, first_row, kTile, k0, depth);
    stage(slabs.columns, points, first_column, kWarp, k0, depth);
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < depth; ++k) {
      const Real x = slabs.rows[k][threadIdx.x];
      const auto column = column_of(norm, k0 + k);
#pragma unroll
      for (int c = 0; c < kWarp; c += 4) {
        const auto y = load_vector<4>(&slabs.columns[k][c]);
#pragma unroll
        for (int e = 0; e < 4; ++e) sums[c + e] = column.add(sums[c + e], x - y.at[e]);
      }
    }
  }
}

template <class Norm, class Queries, class Points, class Reducer>
struct DifferenceSearch {
  Norm norm;
  Queries queries;
  Points points;
  Schedule schedule;
  Reducer reducer;

  static constexpr int kThreads = 128;
  using Real = typename Working<Norm, typename Queries::Value, typename Points::Value>::Real;
  using Row = typename Reducer::Row;
  // Left alone, the compiler takes a few registers more than four blocks leave.
  static constexpr int kMostBlocks = Reducer::kNearestOnly || sizeof(Real) == sizeof(float) ? 4 : 1;
  static constexpr int kBlocks = kBlocksWith<Reducer, kMostBlocks>;

  // The limit of a row's hits in a group. If only the nearest matters, all hits lie exactly at it.
  __device__ double limit_for(const Row& row, const Real (&sums)[kWarp]) const {
    double limit = row.limit;
    if constexpr (Reducer::kNearestOnly) {
      static_assert(sizeof(Real) == sizeof(double), "the sums must be exact");
#pragma unroll
      for (int c = 0; c < kWarp; ++c) limit = min(limit, sums[c]);
    }
    return limit;
  }

  __device__ auto slack_for(int i) const {
    if constexpr (kIsCopy<Queries>) {
      float length = 0;
      for (int k = 0; k < queries.width && i < queries.n; ++k) length += fabsf(queries[i][k]);
      return slack_of(length);
    } else {
      return NoSlack{};
    }
  }

  template <class Slack>
  __device__ Hits sift(double limit, Slack slack, const Real (&sums)[kWarp]) const {
    const Sieve<Real> sieve(norm, points.width, limit, slack);
    Hits hits;
#pragma unroll
    for (int c = kWarp - 1; c >= 0; --c) sieve.shift_in(hits, sums[c]);
    return hits;
  }

  __device__ void run() const { work_on_tasks<kThreads>(*this); }

  template <class Task>
  __device__ __forceinline__ bool work_on(const Task& task) const {
    __shared__ Slabs<Real> slabs;
    __shared__ GroupTags tags[kThreads / kWarp];
    Sweep sweep = schedule.sweep<Reducer>(task.number);
    const int first_row = sweep.row_tile * kTile, i = first_row + threadIdx.x;
    Row row;
    if (!task.restore(row, sweep)) row = i < queries.n ? reducer.open(i) : Row{};
    const auto slack = slack_for(i);

    for (int step = 0; step < sweep.steps; ++step, sweep.advance()) {
      if (!__syncthreads_or(not_negative(row.limit))) break;
      if (step > 0 && task.must_pause()) {
        sweep.steps -= step;
        task.save(row, sweep);
        return false;
      }
      const int base = sweep.column_tile * kTile;
      for (int offset = 0; offset < min(kTile, points.n - base); offset += kWarp) {
        const int first = base + offset;
        Real sums[kWarp];
        sum_group(norm, queries, first_row, points, first, step + offset == 0, slabs, sums);
        const double limit = limit_for(row, sums);
        Hits hits = sift(limit, slack, sums);
        if (Reducer::kSymmetric && base == first_row && i - first < kWarp) {
          hits.maybe &= i > first ? (1u << (i - first)) - 1 : 0;
        }
        offer_group(reducer, row, first, points.n, hits, tags[threadIdx.x / kWarp], [&](int c) {
          if constexpr (Reducer::kNearestOnly) return limit;
          return exact_distance(norm, exact_points(queries)[i], exact_points(points)[first + c],
                                points.width);
        });
      }
    }
    if (i < queries.n) reducer.close(row);
    return true;
  }
};
