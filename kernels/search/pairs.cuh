// The reducer that lists the pairs within one limit, in the order in which threads find them.
#pragma once
#include "search/reducer.cuh"

// With kOwn the queries are the points, and a pair is listed once, its lower row first.
// `places` and `originals` give the original numbers of rows and columns; null is the identity.
template <bool kOwn>
struct ListPairs : Reducer {
  double limit;
  unsigned span;  // a power of two: aligned runs of so many points offer their pairs both ways
  const int* places;
  const int* originals;
  unsigned long long capacity;
  unsigned long long* claimed;  // passes `capacity` if the pairs do not fit
  int* first;
  int* second;
  double* distances;

  static constexpr bool kNeedsDistance = true;
  static constexpr bool kSymmetric = kOwn;

  // `claimed` only grows, so an old value merely delays giving up.
  __device__ Row open(int i) const {
    return {i, kNoTag, __ldcg(claimed) > capacity ? -1 : limit};
  }

  __device__ bool visit(Row& row, int j, double reduced) const {
    if (kOwn && j >= row.i && (unsigned)(row.i ^ j) < span) return false;
    // The atomic gives each pair a slot of its own.
    const unsigned long long slot = atomicAdd(claimed, 1ull);
    if (slot >= capacity) {
      row.limit = -1;
      return false;
    }
    const int a = places ? places[row.i] : row.i, b = originals ? originals[j] : j;
    first[slot] = kOwn ? min(a, b) : a;
    second[slot] = kOwn ? max(a, b) : b;
    distances[slot] = reduced;
    return false;
  }
};
