// Improves each point's list of neighbours by the points within two links of it.
// One warp for each point. Its lanes measure 32 candidates, and lane 0 enters those that count.
#include "common/norms.cuh"
#include "search/sorted_list.cuh"

template <class Points>
struct NearestLinked : PlainKernel {
  Points points;
  const int* links;  // n x n_links
  const int* queries;  // near points follow each other, so warps share candidates in the cache
  int n_queries;
  int n_links;
  int k;
  int* neighbors;  // n x k, full. A warp touches only its own point's list
  double* distances;

  // Rules a pair out in float. Each difference is off by a rounding of itself, and from double
  // points by one of each coordinate too, which over all columns is a share of the rows' lengths.
  __device__ bool may_be_within(int i, int j, double limit) const {
    float sum = 0, squares = 0;
    for (int column = 0; column < points.width; ++column) {
      const float x = (float)points[i][column], y = (float)points[j][column];
      sum = Euclidean{}.add(sum, x - y);
      if (sizeof(typename Points::Value) > 4) squares = fmaf(x, x, fmaf(y, y, squares));
    }
    // The last term covers what is flushed to 0. After an overflow, the pair is measured.
    const float reach = sqrtf((float)limit) + sqrtf(squares) * 0x1p-22f + 1e-15f;
    return !(sum < 1e38f && sum > reach * reach * (1 + (points.width + 8) * 0x1p-22f));
  }

  __device__ void run() const {
    const long long warp = thread_number() / kWarp;
    if (warp >= n_queries) return;
    const int i = queries[warp];
    const SortedList list{neighbors + (long long)i * k, distances + (long long)i * k, k};
    for (int first = 0; first < n_links * (n_links + 1); first += kWarp) {
      const int step = (first + lane_number()) / n_links, slot = (first + lane_number()) % n_links;
      Neighbor entry{infinity(), -1};
      if (step <= n_links) {
        const long long via = step == 0 ? i : links[(long long)i * n_links + step - 1];
        const int j = links[via * n_links + slot];
        if (!list.holds(j) && may_be_within(i, j, list.reduced[k - 1])) {
          entry = {exact_distance(Euclidean{}, points[i], points[j], points.width), j};
        }
      }
      __syncwarp();  // every lane has read the list before lane 0 changes it
      for (unsigned left = __ballot_sync(kAllLanes, entry.row >= 0); left; left &= left - 1) {
        const Neighbor offered{__shfl_sync(kAllLanes, entry.reduced, lowest_bit(left)),
                               __shfl_sync(kAllLanes, entry.row, lowest_bit(left))};
        if (lane_number() == 0) list.enter(offered, 0);
      }
      __syncwarp();  // and the changes are visible before the next round reads them
    }
  }
};
