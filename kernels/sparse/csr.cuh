// Compressed sparse rows, as gpuclust/backend/sparse/rows.py lays them out.
#pragma once
#include "common/norms.cuh"

struct Csr {
  const double* values;
  const int* columns;  // ascending within a row
  const long long* bounds;
  int n;

  // The first entry from `low` to `high` whose column is at least `column`, or `high`.
  __device__ long long first_from(long long low, long long high, long long column) const {
    while (low < high) {
      const long long middle = (low + high) / 2;
      if (columns[middle] < column) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};
