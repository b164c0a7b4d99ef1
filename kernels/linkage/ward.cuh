// Ward's cost, and the reducer that keeps each cluster's k nearest partners under it.
#pragma once
#include "search/nearest.cuh"

// Ward's cost of merging clusters of sizes a and b is this weight times the squared distance of
// their centroids. It is the square of SciPy's merge height.
__device__ __forceinline__ double ward_weight(double a, double b) { return 2 * a * b / (a + b); }

// Each row's stretch of `costs` and `partners` is sorted, and may hold an earlier search's result.
// `places` and `originals` give the original numbers of rows and columns; null is the identity.
struct WardPartners : Reducer {
  int k;
  const double* smallest;  // the least size of any column
  const double* sizes;
  const int* query_slots;
  const int* point_slots;
  const int* places;
  const int* originals;
  double* costs;
  int* partners;

  static constexpr bool kNeedsDistance = true;

  // The row's tag is its slot. The slack covers the roundings of both weights, and underflow.
  __device__ void narrow(Row& row) const {
    const double worst = costs[(long long)row.i * k + k - 1];
    row.limit = worst / ward_weight(sizes[row.tag], *smallest) * (1 + 0x1p-48) + 0x1p-1020;
  }

  __device__ Row open(int i) const {
    Row row{places ? places[i] : i};
    row.tag = query_slots[row.i];
    narrow(row);
    return row;
  }

  __device__ bool visit(Row& row, int j, double reduced) const {
    const int slot = point_slots[originals ? originals[j] : j];
    const Neighbor entry{reduced * ward_weight(sizes[row.tag], sizes[slot]), slot};
    const long long first = (long long)row.i * k;
    long long at = first + k - 1;
    if (slot == row.tag || !(entry < Neighbor{costs[at], partners[at]})) return false;
    for (; at > first && entry < Neighbor{costs[at - 1], partners[at - 1]}; --at) {
      costs[at] = costs[at - 1];
      partners[at] = partners[at - 1];
    }
    costs[at] = entry.reduced;
    partners[at] = slot;
    narrow(row);
    return false;
  }
};
