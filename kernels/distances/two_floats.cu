// Euclidean distances that are only reported, from sums held in two floats. A coordinate takes 16
// float32 operations, which on most cards is a twelfth of the time of three in float64.
//
// Each difference, square and sum is split without error into its rounded value and a rest, and the
// rests add up in the second float. With u = 2^-24, a slab of 16 coordinates then loses under
// 2^10 u^2 of the sum. float64 points are first split into two floats about an origin. That makes
// the rests as large as 4 u r D, for a distance D between points whose lengths add up to r, and
// their sum loses 48 u of that. A pair with D^2 below 2^-26 of the squared lengths is therefore
// measured in float64, and so is one near underflow or overflow. The others are within 2e-8.
#include "distances/segments.cuh"
#include "search/difference_tiles.cu"

constexpr float kLeastSum = 0x1p-70f, kGreatestSum = 1e30f;

// float32 points are their own high parts, and have neither low parts nor floors.
template <class Exact, class Parts>
struct TwoFloats {
  Exact exact;
  Parts high;
  Parts low;
  const float* floors;  // a pair's sum must exceed the sum of these

  static constexpr bool kSplit = sizeof(typename Exact::Value) == sizeof(double);

  __device__ float floor_of(int i) const {
    return kSplit ? floors[min(i, exact.n - 1)] : kLeastSum;
  }
};

// A warp for each point.
struct SplitInTwo : PlainKernel {
  const double* values;
  const double* origin;
  int n;
  int width;
  float* high;
  float* low;
  float* floors;

  __device__ void run() const {
    const long long i = thread_number() / kWarp;
    if (i >= n) return;
    float square = 0;
    for (int k = lane_number(); k < width; k += kWarp) {
      const double value = values[i * width + k] - origin[k];
      const float rounded = __double2float_rn(value);
      high[i * width + k] = rounded;
      low[i * width + k] = __double2float_rn(value - rounded);
      square = fmaf(rounded, rounded, square);
    }
    square = warp_sum(square);
    if (lane_number() == 0) floors[i] = square * 0x1p-26f + kLeastSum;
  }
};

struct TwoFloatSum {
  float high = 0;
  float low = 0;

  // Adds the square of x - y + lows. Swapping the points changes no bit.
  template <bool kSplit>
  __device__ __forceinline__ void add(float x, float y, float lows) {
    // Knuth's two-sum, and for the sum Dekker's, which needs the larger term first.
    const float difference = x - y, from_y = x - difference;
    float rest = (x - (difference + from_y)) + (from_y - y);
    if (kSplit) rest += lows;
    const float square = difference * difference, sum = high + square;
    low += min(high, square) - (sum - max(high, square));
    low += fmaf(difference, difference, -square);
    low = fmaf(fmaf(2.f, difference, rest), rest, low);
    high = sum;
  }

  // Makes `high` the nearest float to the sum.
  __device__ void carry() {
    const float sum = high + low;
    low -= sum - high;
    high = sum;
  }
};

// As sum_group(). Returns the mask of the columns that must be measured in float64.
template <class Points>
__device__ __forceinline__ unsigned sum_in_two_floats(const Points& rows, int first_row,
                                                      const Points& columns, int first_column,
                                                      bool fresh, TwoFloatSum (&sums)[kWarp]) {
  constexpr int kDepth = Slabs<float>::kDepth;
  constexpr bool kSplit = Points::kSplit;
  __shared__ Slabs<float> parts[1 + kSplit];
  Slabs<float>&high = parts[0], &low = parts[kSplit];
  const int width = rows.exact.width;
  for (int k0 = 0; k0 < width; k0 += kDepth) {
    const int depth = min(kDepth, width - k0);
    __syncthreads();  // the previous slabs have been read
    if (fresh || width > kDepth) {
      stage(high.rows, rows.high, first_row, kTile, k0, depth);
      if (kSplit) stage(low.rows, rows.low, first_row, kTile, k0, depth);
    }
    stage(high.columns, columns.high, first_column, kWarp, k0, depth);
    if (kSplit) stage(low.columns, columns.low, first_column, kWarp, k0, depth);
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < depth; ++k) {
      const float x = high.rows[k][threadIdx.x], x_low = low.rows[k][threadIdx.x];
#pragma unroll
      for (int c = 0; c < kWarp; c += 4) {
        const auto y = load_vector<4>(&high.columns[k][c]);
        const auto y_low = load_vector<4>(&low.columns[k][c]);
#pragma unroll
        for (int e = 0; e < 4; ++e) sums[c + e].add<kSplit>(x, y.at[e], x_low - y_low.at[e]);
      }
    }
#pragma unroll
    for (int c = 0; c < kWarp; ++c) sums[c].carry();
  }
  const float own = rows.floor_of(first_row + threadIdx.x);
  unsigned doubts = 0;
#pragma unroll
  for (int c = 0; c < kWarp; ++c) {
    const float floor = own + columns.floor_of(first_column + c);
    doubts |= (unsigned)!(sums[c].high > floor && sums[c].high < kGreatestSum) << c;
  }
  return doubts;
}

// As Distances.
template <class Points>
struct TwoFloatDistances {
  Points queries;
  Points points;
  double* reduced;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const int n = points.exact.n, groups = (queries.exact.n - 1) / kWarp + 1;
    const int first_query = blockIdx.x % groups * kWarp, first_point = blockIdx.x / groups * kTile;
    TwoFloatSum sums[kWarp];
    unsigned doubts = sum_in_two_floats(points, first_point, queries, first_query, true, sums);
    const int j = first_point + threadIdx.x, count = queries.exact.n - first_query;
    if (j >= n) return;
    double* column = reduced + (long long)first_query * n + j;
#pragma unroll
    for (int c = 0; c < kWarp; ++c) {
      if (c < count) column[(long long)c * n] = (double)sums[c].high + sums[c].low;
    }
    for (; doubts && lowest_bit(doubts) < count; doubts &= doubts - 1) {
      const int c = lowest_bit(doubts);
      column[(long long)c * n] = exact_distance(Euclidean{}, queries.exact[first_query + c],
                                                points.exact[j], points.exact.width);
    }
  }
};

// As DifferenceSegments. A distance in float32 errs by under 2 u, and the sum of 32 by 5 u more.
template <class ToDistance, class Points>
struct TwoFloatSegments {
  ToDistance to_distance;
  Points points;
  const bool* wanted;
  Segments segments;

  static constexpr int kThreads = 128;

  // Adds in pairs, so that each distance meets five roundings.
  template <int kCount>
  __device__ __forceinline__ static float add_up(const float* distances, unsigned mask) {
    if constexpr (kCount == 1) {
      return mask & 1 ? *distances : 0;
    } else {
      constexpr int kHalf = kCount / 2;
      return add_up<kHalf>(distances, mask) + add_up<kHalf>(distances + kHalf, mask >> kHalf);
    }
  }

  __device__ __forceinline__ static Summary summarize(const float (&distances)[kWarp],
                                                      unsigned mask) {
    float least = kGreatestSum, most = 0;
#pragma unroll
    for (int c = 0; c < kWarp; ++c) {
      if (mask >> c & 1) least = min(least, distances[c]), most = max(most, distances[c]);
    }
    return mask ? Summary{add_up<kWarp>(distances, mask), least, most} : Summary{};
  }

  __device__ void run() const {
    Sweep sweep = segments.sweep();
    const int row = sweep.row_tile * kTile + threadIdx.x, i = segments.first_row + row;
    SegmentWalk walk(segments, row);
    bool fresh = true;
    for (int step = 0; step < sweep.steps; ++step, sweep.advance()) {
      const long long tile = (long long)sweep.row_tile * sweep.column_tiles + sweep.column_tile;
      if (wanted && !wanted[tile]) continue;
      const int base = sweep.column_tile * kTile;
      for (int offset = 0; offset < min(kTile, points.exact.n - base); offset += kWarp) {
        const int first = base + offset;
        TwoFloatSum sums[kWarp];
        const unsigned doubts =
            sum_in_two_floats(points, i - threadIdx.x, points, first, fresh, sums);
        fresh = false;
        float distances[kWarp];
#pragma unroll
        for (int c = 0; c < kWarp; ++c) distances[c] = to_distance(sums[c].high);
        walk.take(first, kWarp, [&](int low, int high) {
          const unsigned mask = row < segments.rows ? (1ull << high) - (1ull << low) : 0;
          Summary summary = summarize(distances, mask & ~doubts);
          for (unsigned left = mask & doubts; left; left &= left - 1) {
            const auto *x = points.exact[i], *y = points.exact[first + lowest_bit(left)];
            summary.add(to_distance(exact_distance(Euclidean{}, x, y, points.exact.width)));
          }
          return summary;
        });
      }
    }
    walk.close();
  }
};
