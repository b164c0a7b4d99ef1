// Searches and distance matrices of sparse rows, by the steps of sparse/inverted.cuh.
#include "search/reducer.cuh"
#include "search/tasks.cuh"
#include "sparse/inverted.cuh"

constexpr int kSparseChunk = 1024;

// A warp for each query from `first` to `stop`. Lane 0 is the thread that owns the reducer's row.
// A symmetric reducer gets each pair from its later end.
template <class Pairs, class Reducer>
struct SparseSearch {
  Pairs sides;
  int first;
  int stop;
  Reducer reducer;

  static constexpr int kThreads = 128;
  using Row = typename Reducer::Row;
  using Real = typename Pairs::Searched;

  __device__ void run() const { work_on_tasks<kWarp>(*this); }

  template <class Task>
  __device__ __forceinline__ bool work_on(const Task& task) const {
    __shared__ Real of_warps[kThreads / kWarp][kSparseChunk];
    Real* overlaps = of_warps[threadIdx.x / kWarp];
    if (task.number >= stop - first) return true;
    const int i = first + task.number, lane = lane_number();
    const int n = Reducer::kSymmetric ? i : sides.points.n;
    Row row;
    long long start = 0;
    if (!task.restore(row, start)) row = lane == 0 ? reducer.open(i) : Row{};
    share(row);
    for (long long left = start; left < n && not_negative(row.limit); left += kSparseChunk) {
      if (left > start && task.must_pause()) {
        task.save(row, left);
        return false;
      }
      const int count = min(n - left, (long long)kSparseChunk);
      sides.sum_overlaps(i, left, count, overlaps);
      for (int base = 0; base < count && not_negative(row.limit); base += kWarp) {
        double reduced = 0;
        const int at = base + lane;
        const bool hit = at < count && reaches(row, i, left + at, overlaps[at], reduced);
        unsigned hits = __ballot_sync(kAllLanes, hit);
        if (!hits) continue;
        for (; hits; hits &= hits - 1) {
          const double found = __shfl_sync(kAllLanes, reduced, lowest_bit(hits));
          const int j = left + base + lowest_bit(hits);
          if (lane == 0 && at_most(found, row.limit)) reducer.visit(row, j, found);
        }
        share(row);
      }
    }
    if (lane == 0) reducer.close(row);
    return true;
  }

  __device__ static void share(Row& row) {
    row.limit = __shfl_sync(kAllLanes, row.limit, 0);
    row.tag = __shfl_sync(kAllLanes, row.tag, 0);
  }

  // Tells whether the row wants point j, and sets `reduced` if the reducer reads it.
  __device__ bool reaches(const Row& row, int i, int j, Real overlap, double& reduced) const {
    const auto estimate = sides.estimate(i, j, overlap);
    if (estimate.exceeds(row.limit)) return false;
    const int tag = reducer.tag(j);
    if (tag < 0 || !Reducer::wants(row.tag, reducer.refresh(tag))) return false;
    const bool sure = equal(sides.empty_distance, 0.0) && estimate.is_below(row.limit);
    if (sure && !Reducer::kNeedsDistance) return true;
    reduced = sides.exact(i, j, overlap, row.limit);
    return at_most(reduced, row.limit);
  }
};

// A warp for each query from `first` to `stop` and each chunk of points. `reduced` has the shape
// (query, point).
template <class Pairs>
struct SparseDistances {
  Pairs sides;
  int first;
  int stop;
  double tolerance;
  const double* caps;  // may be null
  double* reduced;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    __shared__ double of_warps[kThreads / kWarp][kSparseChunk];
    double* overlaps = of_warps[threadIdx.x / kWarp];
    const long long warp = thread_number() / kWarp, left = warp / (stop - first) * kSparseChunk;
    const int i = first + warp % (stop - first), n = sides.points.n;
    if (left >= n) return;
    const int count = min(n - left, (long long)kSparseChunk);
    sides.sum_overlaps(i, left, count, overlaps);
    for (int at = lane_number(); at < count; at += kWarp) {
      const int j = left + at;
      const double cap = caps ? caps[j] : infinity();
      const SparseEstimate estimate = sides.estimate(i, j, overlaps[at]);
      double found = estimate.value;
      if (estimate.low() >= cap) {
        found = cap;
      } else if (sides.empty_distance > 0 || !(estimate.slack < tolerance * found)) {
        found = sides.exact(i, j, overlaps[at], cap);
      }
      reduced[(long long)i * n + j] = min(found, cap);
    }
  }
};
