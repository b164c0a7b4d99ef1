// Single passes over the rows of a matrix: checks, normalisation, duplicates and reordering.
#include "common/norms.cuh"

// Lowers `first` to the position of each value that is NaN, or not zero and of a magnitude outside
// [least, most]. Both bounds are finite as a T. Threads stride the grid.
template <class T>
struct FirstOutside {
  const T* values;
  long long size;
  double least;
  double most;
  unsigned long long* first;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const T low = (T)least, high = (T)most;
    unsigned long long found = ~0ull;
#pragma unroll 8
    for (long long at = thread_number(); at < size; at += thread_count()) {
      const T magnitude = values[at] < 0 ? -values[at] : values[at];
      const bool inside = magnitude <= high && (magnitude >= low || magnitude == 0);
      if (!inside) found = min(found, (unsigned long long)at);
    }
    if (found != ~0ull) atomicMin(first, found);
  }
};

// A warp takes 32 rows. Each lane sums one, in order, and then the warp writes them all together.
template <class Points>
struct UnitRows {
  Points points;
  double* units;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const long long first = thread_number() - lane_number();
    if (first >= points.n) return;
    const auto* row = points[min(thread_number(), points.n - 1ll)];
    double largest = 0, square = 0;
    for (int k = 0; k < points.width; ++k) largest = max(largest, fabs((double)row[k]));
    for (int k = 0; k < points.width; ++k) square = Euclidean{}.add(square, row[k] / largest);
    const double length = sqrt(square);
    for (int r = 0; r < min(points.n - first, (long long)kWarp); ++r) {
      const double peak = __shfl_sync(kAllLanes, largest, r);
      const double rest = __shfl_sync(kAllLanes, length, r);
      for (int k = lane_number(); k < points.width; k += kWarp) {
        units[(first + r) * points.width + k] = points[first + r][k] / peak / rest;
      }
    }
  }
};

// One thread for each row. Identical rows get the same hash.
template <class Points>
struct HashRows {
  Points points;
  unsigned* hashes;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= points.n) return;
    unsigned long long hash = 0;
    for (int k = 0; k < points.width; ++k) {
      hash = (hash ^ hash >> 32 ^ __double_as_longlong(points[i][k])) * 0x9e3779b97f4a7c15ull;
    }
    hashes[i] = hash >> 32 ^ hash;
  }
};

// One thread for each place in `order`, the rows sorted stably by hash. Flags the places whose row
// differs from the one before, so that a collision can only split a pile of duplicates.
template <class Points>
struct PileStarts {
  Points points;
  const unsigned* hashes;
  const long long* order;
  int* starts;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long place = thread_number();
    if (place >= points.n) return;
    const int i = order[place], before = order[max(place - 1, 0ll)];
    bool same = place > 0 && hashes[i] == hashes[before];
    for (int k = 0; same && k < points.width; ++k) same = points[i][k] == points[before][k];
    starts[place] = !same;
  }
};

// Marks the rows that follow at least k others in their pile. `piles` are the running sums of
// those flags.
struct MarkSurplus {
  const int* piles;
  const long long* order;
  int n;
  int k;
  bool* surplus;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long place = thread_number();
    if (place < n) surplus[order[place]] = place >= k && piles[place - k] == piles[place];
  }
};

// Gives each row an identical lower one, or -1.
struct LinkCopies {
  const long long* order;
  const int* piles;
  int n;
  int* earlier;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long place = thread_number();
    if (place >= n) return;
    earlier[order[place]] = place > 0 && piles[place] == piles[place - 1] ? order[place - 1] : -1;
  }
};

// Moves values from the caller's order to the places of `originals`.
template <class T>
struct Reorder {
  const T* values;
  const int* originals;
  int n;
  T* moved;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long place = thread_number();
    if (place < n) moved[place] = values[originals[place]];
  }
};
