// Blocks of true distances, their sums or maxima over runs, and each point's span in its group.
#include "linkage/dissimilarities.cuh"

// The matrix from `positions` to all points. A thread takes one point and kRows of the positions.
template <class Dissimilarities>
struct DistanceRows {
  Dissimilarities pairs;
  const int* positions;
  int count;
  double* out;

  static constexpr int kThreads = 256;
  static constexpr int kRows = 32;

  __device__ void run() const {
    const int groups = (count - 1) / kRows + 1, first = blockIdx.x % groups * kRows;
    const long long i = (long long)(blockIdx.x / groups) * kThreads + threadIdx.x;
    if (i >= pairs.n) return;
    const auto store = [&](int s, double length) {
      out[(long long)(first + s) * pairs.n + i] = length;
      return true;
    };
    const int rows = count - first < kRows ? count - first : kRows;
    for_each_length(pairs, i, rows, [&](int s) { return positions[first + s]; }, store);
  }
};

// `values` has the shape (outer, length, inner). One thread folds one run of the middle axis.
struct ReduceSegments {
  const double* values;
  const int* starts;
  int runs;
  long long length;
  long long inner;
  long long size;
  bool greatest;
  double* folded;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long at = thread_number();
    if (at >= size) return;
    const int run = at / inner % runs;
    const double* line = values + at / inner / runs * length * inner + at % inner;
    double result = 0;
    for (int k = starts[run]; k < starts[run + 1]; ++k) {
      result = greatest ? max(result, line[k * inner]) : result + line[k * inner];
    }
    folded[at] = result;
  }
};

// One thread for each position from `first` to `stop`, which walks its whole group in order.
template <class Dissimilarities>
struct MeasureWithinClusters {
  Dissimilarities pairs;
  const int* groups;
  const int* starts;
  int first;
  int stop;
  double* totals;
  double* least;
  double* greatest;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const long long i = first + thread_number();
    if (i >= stop) return;
    const int start = starts[groups[i]], size = starts[groups[i] + 1] - start;
    double total = 0, low = infinity(), high = 0;
    const auto add = [&](int s, double length) {
      total += length;
      high = max(high, length);
      if (start + s != i) low = min(low, length);
      return true;
    };
    for_each_length(pairs, i, size, [&](int s) { return start + s; }, add);
    totals[i] = total;
    least[i] = low;
    greatest[i] = high;
  }
};
