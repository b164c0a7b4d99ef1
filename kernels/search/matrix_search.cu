// Searches a precomputed matrix of distances. One thread reads one row, 32 entries at a time.
#include "search/sieve.cuh"

template <class Matrix, class Reducer>
struct MatrixSearch {
  Matrix matrix;
  bool include_diagonal;  // a point is its own neighbour, whatever the matrix says
  Reducer reducer;

  static constexpr int kThreads = 64;
  using Row = typename Reducer::Row;

  __device__ void run() const {
    __shared__ GroupTags tags[kThreads / kWarp];
    const int i = thread_number();
    Row row = i < matrix.n ? reducer.open(i) : Row{};
    const auto* entries = matrix[min(i, matrix.n - 1)];
    for (int first = 0; first < matrix.width; first += kWarp) {
      if (!__any_sync(kAllLanes, row.limit >= 0)) break;
      const auto entry = [&](int c) -> double {
        return include_diagonal && first + c == i ? 0 : entries[min(first + c, matrix.width - 1)];
      };
      const Sieve<double> sieve(Manhattan{}, 1, row.limit);
      Hits hits;
#pragma unroll
      for (int c = kWarp - 1; c >= 0; --c) sieve.shift_in(hits, entry(c));
      offer_group(reducer, row, first, matrix.width, hits, tags[threadIdx.x / kWarp], entry);
    }
    if (i < matrix.n) reducer.close(row);
  }
};
