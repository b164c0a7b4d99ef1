// Merges the result of a search among some points into the lists of neighbours so far.
// One thread for each query of that search. No two queries are the same row, so none share a list.
#include "search/nearest.cuh"

// All lists ascend by (distance, row), and a place that is not filled yet has the row -1.
struct MergeNeighbors : PlainKernel {
  const long long* askers;   // the row of each query
  const long long* offered;  // the row of each point that was searched
  const int* new_places;     // n x n_new, as numbers into `offered`
  const double* new_distances;
  int n;
  int n_new;
  int k;
  int* neighbors;
  double* distances;

  __device__ void run() const {
    const long long query = thread_number();
    if (query >= n) return;
    int* rows = neighbors + askers[query] * k;
    double* reduced = distances + askers[query] * k;
    int place = 0;
    for (long long at = query * n_new; at < (query + 1) * n_new; ++at) {
      const Neighbor entry{new_distances[at], (int)offered[new_places[at]]};
      while (place < k && rows[place] >= 0 && Neighbor{reduced[place], rows[place]} < entry) ++place;
      if (place == k) return;
      if (rows[place] == entry.row) continue;
      for (int later = k - 1; later > place; --later) {
        rows[later] = rows[later - 1];
        reduced[later] = reduced[later - 1];
      }
      rows[place] = entry.row;
      reduced[place] = entry.reduced;
    }
  }
};
