// Merges the result of a search among some points into the lists of neighbours so far.
// One thread for each query of that search. No two queries are the same row, so none share a list.
#include "search/sorted_list.cuh"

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
    const SortedList list{neighbors + askers[query] * k, distances + askers[query] * k, k};
    int place = 0;
    for (long long at = query * n_new; at < (query + 1) * n_new && place < k; ++at) {
      place = list.enter({new_distances[at], (int)offered[new_places[at]]}, place);
    }
  }
};
