// One point's k neighbours in global memory, ascending by (reduced distance, row).
#pragma once
#include "search/nearest.cuh"

// A place that is not filled yet has the row -1.
struct SortedList {
  int* rows;
  double* reduced;
  int k;

  __device__ bool holds(int row) const {
    bool found = false;
    for (int place = 0; place < k; ++place) found |= rows[place] == row;
    return found;
  }

  // Enters a neighbour at or after `place`, unless it is there. Returns its place, or k if none.
  __device__ int enter(Neighbor entry, int place) const {
    while (place < k && rows[place] >= 0 && Neighbor{reduced[place], rows[place]} < entry) ++place;
    if (place == k || rows[place] == entry.row) return place;
    for (int later = k - 1; later > place; --later) {
      rows[later] = rows[later - 1];
      reduced[later] = reduced[later - 1];
    }
    rows[place] = entry.row;
    reduced[place] = entry.reduced;
    return place;
  }
};
