// The exact reduced Euclidean distances from some points to those on their lists.
// One thread for each entry of a list. The entry -1 is infinitely far.
#include "common/norms.cuh"

template <class Points>
struct ListedDistances : PlainKernel {
  Points points;
  const int* rows;
  const int* listed;  // n x count
  int n;
  int count;
  double* reduced;

  __device__ void run() const {
    const long long at = thread_number(), query = at / count;
    if (query >= n) return;
    const int other = listed[at];
    reduced[at] = other < 0
                      ? infinity()
                      : exact_distance(Euclidean{}, points[rows[query]], points[other], points.width);
  }
};
