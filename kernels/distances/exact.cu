// The matrix of exact reduced distances, of shape (query, point). A block takes 32 queries and 128
// points. Threads own points, so that stores are coalesced.
#include "search/difference_tiles.cu"

template <class Norm, class Queries, class Points>
struct Distances {
  Norm norm;
  Queries queries;
  Points points;
  double* reduced;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    __shared__ Slabs<double> slabs;
    const int groups = (queries.n - 1) / kWarp + 1;
    const int first_query = blockIdx.x % groups * kWarp, first_point = blockIdx.x / groups * kTile;
    double sums[kWarp];
    sum_group(norm, points, first_point, queries, first_query, true, slabs, sums);
    const int j = first_point + threadIdx.x;
#pragma unroll
    for (int c = 0; c < kWarp; ++c) {
      const long long i = (long long)first_query + c;
      if (i < queries.n && j < points.n) reduced[i * points.n + j] = sums[c];
    }
  }
};
