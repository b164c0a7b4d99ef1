// One step of OPTICS' ordering: takes the row of least reachability, and updates the others.
//
// Threads stride over the rows. Each block leaves its best waiting row for the next launch, in
// which every block finds the best of those by itself, so no block waits for another. Blocks count
// their own steps, which makes all launches alike: a graph of them can be replayed.
//
// Distances come from one of the Offers. A whole warp calls prepare() for 32 rows, and then some
// lanes call distance(), which may return any number above `enough` in place of one that is.
#include "search/nearest.cuh"
#include "search/sieve.cuh"
#include "sparse/inverted.cuh"

constexpr int kReachThreads = 256;

// Gives every thread the first of the block's entries. `scratch` has one for each warp.
template <int kWarps>
__device__ __forceinline__ Neighbor first_in_block(Neighbor own, Neighbor (&scratch)[kWarps]) {
  const double least = warp_least(own.reduced);
  const int row = warp_min(equal(own.reduced, least) ? own.row : kIntMax);
  if (lane_number() == 0) scratch[threadIdx.x / kWarp] = {least, row};
  __syncthreads();
  Neighbor first = scratch[0];
#pragma unroll
  for (int warp = 1; warp < kWarps; ++warp) {
    if (scratch[warp] < first) first = scratch[warp];
  }
  return first;
}

template <class Norm, class T>
struct DenseOffers {
  Norm norm;
  const T* values;   // by row: the points, or the matrix of distances
  const T* columns;  // the points transposed, so that loads coalesce
  bool is_matrix;
  int n;
  int width;

  static constexpr int kAhead = 16;

  __device__ double prepare(int, int, bool) const { return 0; }

  __device__ double distance(long long i, long long j, double, double enough) const {
    if (is_matrix) return values[i * width + j];
    double sum = 0;
#pragma unroll 1
    for (int first = 0; first < width && sum <= enough; first += kAhead) {
      T x[kAhead], y[kAhead];
#pragma unroll
      for (int c = 0; c < kAhead; ++c) {
        const long long k = first + c;
        x[c] = k < width ? values[i * width + k] : 0;
        y[c] = k < width ? columns[k * n + j] : 0;
      }
#pragma unroll
      for (int c = 0; c < kAhead; ++c) {
        if (first + c < width) sum = norm.add(sum, (double)x[c] - (double)y[c]);
      }
    }
    return sum;
  }
};

// Rules most pairs out in float32, on cards where float64 is slow.
template <class Norm, class Points>
struct SievedOffers {
  Norm norm;
  Points points;
  const float* columns;  // the points transposed, or their copy of search/float32_copy.cuh

  __device__ double prepare(int, int, bool) const { return 0; }

  __device__ auto slack_for(int i) const {
    if constexpr (sizeof(typename Points::Value) == sizeof(double)) {
      float length = 0;
      for (long long k = 0; k < points.width; ++k) length += fabsf(columns[k * points.n + i]);
      return slack_of(length);
    } else {
      return NoSlack{};
    }
  }

  __device__ double distance(int i, int j, double, double enough) const {
    const float most = Sieve<float>(norm, points.width, enough, slack_for(i)).maybe;
    float sum = 0;
    for (int first = 0; first < points.width && sum <= most; first += 16) {
#pragma unroll
      for (int c = 0; c < 16; ++c) {
        const float* column = columns + (long long)min(first + c, points.width - 1) * points.n;
        sum = norm.add(sum, first + c < points.width ? column[i] - column[j] : 0.f);
      }
    }
    return sum <= most ? exact_distance(norm, points[i], points[j], points.width) : infinity();
  }
};

template <class Pairs>
struct SparseOffers {
  Pairs sides;

  // Returns row i's overlap with this lane's row, if any lane wants one.
  __device__ double prepare(int i, int left, bool wanted) const {
    __shared__ double overlaps[kReachThreads];
    if (!__any_sync(kAllLanes, wanted)) return 0;
    const int count = min(sides.points.n - left, kWarp);
    sides.sum_overlaps(i, left, count, overlaps + threadIdx.x - lane_number());
    return wanted ? overlaps[threadIdx.x] : 0;
  }

  __device__ double distance(int i, int j, double overlap, double enough) const {
    if (sides.estimate(i, j, overlap).low() > enough) return infinity();
    return sides.exact(i, j, overlap, enough);
  }
};

// Stored distances. A pair without an entry is out of reach.
struct GraphOffers {
  Csr graph;

  __device__ double prepare(int, int, bool) const { return 0; }

  __device__ double distance(int i, int j, double, double) const {
    const long long stop = graph.bounds[i + 1], at = graph.first_from(graph.bounds[i], stop, j);
    return at < stop && graph.columns[at] == j ? graph.values[at] : infinity();
  }
};

template <class Offers>
struct ReachStep {
  Offers offers;
  int n;
  const double* core;
  double limit;
  int* steps;          // for each block
  double* best_reach;  // for each block, twice: a step reads one half and writes the other
  int* best_rows;
  double* waiting;  // each row's reachability so far; negative once it is taken
  int* rows;
  double* reach;
  int* predecessors;

  static constexpr int kThreads = 256;
  static_assert(kThreads == kReachThreads);

  __device__ void run() const {
    __shared__ Neighbor scratch[2][kThreads / kWarp];
    const int step = steps[blockIdx.x], blocks = gridDim.x;
    Neighbor best{infinity(), kIntMax};
    for (int b = threadIdx.x; b < blocks; b += kThreads) {
      const Neighbor entry{best_reach[step % 2 * blocks + b], best_rows[step % 2 * blocks + b]};
      if (entry < best) best = entry;
    }
    const Neighbor taken = first_in_block(best, scratch[0]);
    const double own_core = core[taken.row];

    best = {infinity(), kIntMax};
    for (long long j = thread_number(); j - lane_number() < n; j += thread_count()) {
      Neighbor entry{j < n ? waiting[j] : -1, (int)j};
      const bool wanted = j != taken.row && less(own_core, entry.reduced);
      const double prepared = offers.prepare(taken.row, j - lane_number(), wanted);
      if (j == taken.row) {
        rows[step] = j, reach[j] = entry.reduced, waiting[j] = entry.reduced = -1;
      } else if (wanted) {
        const double enough = lesser(entry.reduced, limit);
        const double offer = greater(own_core, offers.distance(taken.row, j, prepared, enough));
        if (less(offer, entry.reduced) && at_most(offer, limit)) {
          waiting[j] = entry.reduced = offer, predecessors[j] = taken.row;
        }
      }
      if (not_negative(entry.reduced) && entry < best) best = entry;
    }
    // Its barrier also proves that every thread has read `steps`.
    best = first_in_block(best, scratch[1]);
    if (threadIdx.x == 0) {
      const int slot = (step + 1) % 2 * blocks + blockIdx.x;
      best_reach[slot] = best.reduced, best_rows[slot] = best.row, steps[blockIdx.x] = step + 1;
    }
  }
};
