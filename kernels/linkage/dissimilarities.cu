// Rows of the distance matrix, their sums or maxima over segments, and each point's distances
// within its cluster.
#include "linkage/dissimilarities.cuh"

// The matrix from `positions` to all points. A thread takes one point and kRows of the positions.
//
// `mirrored` is null, or the matrix of all points, of which `out` are consecutive rows. Points
// before a thread's rows are then left out, since an earlier thread has written both entries.
template <class Dissimilarities>
struct DistanceRows {
  Dissimilarities points;
  const int* positions;
  int count;
  double* out;
  double* mirrored;

  static constexpr int kThreads = 256;
  static constexpr int kRows = 32;

  __device__ void run() const {
    const int groups = (count - 1) / kRows + 1, first = blockIdx.x % groups * kRows;
    const long long i = (long long)(blockIdx.x / groups) * kThreads + threadIdx.x;
    const int rows = count - first < kRows ? count - first : kRows, top = positions[first];
    const bool mirrors = !kFastFloat64 && mirrored;
    if (i >= points.n || (mirrors && i < top)) return;
    const auto store = [&](int s, double distance) {
      out[(long long)(first + s) * points.n + i] = distance;
      if (mirrors && i >= top + rows) mirrored[i * points.n + top + s] = distance;
      return true;
    };
    for_each_distance(points, i, rows, [&](int s) { return positions[first + s]; }, store);
  }
};

// `values` has the shape (outer, middle, inner). A thread reduces one segment of the middle axis.
struct ReduceSegments : PlainKernel {
  const double* values;
  const int* starts;
  int segments;
  long long middle;
  long long inner;
  long long size;
  bool greatest;
  double* folded;

  __device__ void run() const {
    const long long at = thread_number();
    if (at >= size) return;
    const int segment = at / inner % segments;
    const double* line = values + at / inner / segments * middle * inner + at % inner;
    double result = 0;
    for (int k = starts[segment]; k < starts[segment + 1]; ++k) {
      result = greatest ? max(result, line[k * inner]) : result + line[k * inner];
    }
    folded[at] = result;
  }
};

// One thread for each position, which walks the members `first` to `stop` of its cluster in order,
// and goes on from the results of the members before them.
template <class Dissimilarities>
struct MeasureWithinClusters {
  Dissimilarities points;
  const int* clusters;
  const int* starts;
  int first;
  int stop;
  double* totals;
  double* least;
  double* greatest;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= points.n) return;
    const int size = min(starts[clusters[i] + 1] - starts[clusters[i]], stop) - first;
    if (size <= 0) return;
    const int start = starts[clusters[i]] + first;
    double total = 0, low = infinity(), high = 0;
    if (first > 0) total = totals[i], low = least[i], high = greatest[i];
    const auto add = [&](int s, double distance) {
      total += distance;
      high = max(high, distance);
      if (start + s != i) low = min(low, distance);
      return true;
    };
    for_each_distance(points, i, size, [&](int s) { return start + s; }, add);
    totals[i] = total;
    least[i] = low;
    greatest[i] = high;
  }
};
