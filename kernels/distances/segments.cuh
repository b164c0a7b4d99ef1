// Reduces each row's distances to runs of consecutive columns, however the distances were produced.
//
// Columns are cut into chunks of whole tiles, and no run crosses a chunk. A block takes one tile of
// rows along one chunk, so each entry of the result has a single thread and one order of summation.
#pragma once
#include "search/schedule.cuh"

struct Span {
  double sum = 0;
  double least = infinity();
  double most = 0;

  __device__ void add(double distance) { add(Span{distance, distance, distance}); }
  __device__ void add(const Span& other) {
    sum += other.sum;
    least = min(least, other.least);
    most = max(most, other.most);
  }
};

// Results of shape (run, row) for `rows` rows from `first_row` on. The extremes may be null.
struct Segments {
  const int* bounds;
  const int* run_of_column;
  int columns;
  int chunk_tiles;
  int first_row;
  int rows;
  double* sums;
  double* least;
  double* most;

  // Blocks that run together cover this many row tiles, so rows and columns both stay in cache.
  static constexpr int kStripe = 16;

  __device__ int column_tiles() const { return (columns - 1) / kTile + 1; }

  // Row tiles count from `first_row`. A block past the last of them gets no steps.
  __device__ Sweep sweep() const {
    const int tiles = column_tiles(), chunks = (tiles - 1) / chunk_tiles + 1;
    const int row_tile = blockIdx.x / kStripe / chunks * kStripe + blockIdx.x % kStripe;
    const int first = blockIdx.x / kStripe % chunks * chunk_tiles;
    const int steps = row_tile <= (rows - 1) / kTile ? min(chunk_tiles, tiles - first) : 0;
    return {row_tile, steps, first, 1, tiles, -1, 0};
  }

  __device__ void merge(int run, int row, const Span& span) const {
    if (run < 0 || row >= rows) return;
    const long long at = (long long)run * rows + row;
    sums[at] += span.sum;
    if (least) least[at] = min(least[at], span.least), most[at] = max(most[at], span.most);
  }
};

// One row's walk from left to right. It keeps the current run in registers.
class RunWalk {
 public:
  __device__ RunWalk(const Segments& runs, int row) : runs_(runs), row_(row) {}

  // Adds part(low, high) for each run's share of `count` columns, counted from `first`.
  template <class Part>
  __device__ __forceinline__ void take(int first, int count, Part part) {
    count = min(count, runs_.columns - first);
#pragma unroll 1
    for (int low = 0; low < count;) {
      if (first + low >= stop_) {
        close();
        run_ = runs_.run_of_column[first + low];
        stop_ = runs_.bounds[run_ + 1];
        span_ = {};
      }
      const int high = min(stop_ - first, count);
      span_.add(part(low, high));
      low = high;
    }
  }

  __device__ void close() const { runs_.merge(run_, row_, span_); }

 private:
  const Segments& runs_;
  int row_;
  int run_ = -1;
  int stop_ = 0;
  Span span_;
};

// The ways in which a reduced distance becomes a distance.
struct SquareRoot {
  __device__ double operator()(double reduced) const { return sqrt(reduced); }
  // For a positive normal number. One Newton step removes the bias of the fast instruction.
  __device__ float operator()(float reduced) const {
    const float inverse = rsqrtf(reduced), root = reduced * inverse;
    return fmaf(fmaf(-root, root, reduced), 0.5f * inverse, root);
  }
};

struct Multiple {
  float factor;

  template <class Real>
  __device__ Real operator()(Real reduced) const { return factor * reduced; }
};

struct OtherRoot {
  double exponent;

  __device__ __noinline__ static double raise(double base, double to) { return pow(base, to); }
  __device__ double operator()(double reduced) const { return raise(reduced, exponent); }
};

struct Arc {
  __device__ __noinline__ static double angle(double reduced) {
    return 2 * asin(min(sqrt(reduced) / 2, 1.0));
  }
  __device__ double operator()(double reduced) const { return angle(reduced); }
};
