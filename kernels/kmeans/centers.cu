// The assignment step of k-means: each row's nearest centre, and its distance to that centre.
#include "common/staging.cuh"
#include "search/nearest.cuh"

// A reducer for a search among the centres. The row's tag holds the nearest one so far.
struct NearestLabel : Reducer {
  int* labels;

  static constexpr bool kNeedsDistance = true;
  static constexpr bool kNearestOnly = true;

  __device__ Row open(int i) const { return {i, kIntMax, infinity()}; }

  __device__ bool visit(Row& row, int j, double reduced) const {
    if (Neighbor{reduced, j} < Neighbor{row.limit, row.tag}) row.limit = reduced, row.tag = j;
    return false;
  }

  // Takes the only column left in the running without measuring it, if there is no rival.
  __device__ bool accept(Row& row, int j) const {
    const bool alone = row.tag == kIntMax;
    if (alone) row.tag = j;
    return alone;
  }

  __device__ void close(Row& row) const { labels[row.i] = row.tag; }
};

// A thread for each row. The lane that loads a coordinate squares its difference, so that the
// centres are read coalesced too.
template <class T>
struct OwnDistances {
  static constexpr int kThreads = 128;
  static constexpr int kBlocks = 4;
  const T* X;
  const double* centers;
  const int* labels;
  int rows;
  int columns;
  double* reduced;

  __device__ void run() const {
    const long long first = thread_number() - lane_number();
    if (first >= rows) return;
    double sum = 0;
    along_rows<kThreads, double>(
        min(kWarp, (int)(rows - first)), columns,
        [&](int lane, int column) {
          const long long row = first + lane;
          const double center = centers[(long long)labels[row] * columns + column];
          const double difference = difference_of(X[row * columns + column], center);
          return difference * difference;
        },
        [&](int, double square) { sum += square; });
    if (thread_number() < rows) reduced[thread_number()] = sum;
  }
};
