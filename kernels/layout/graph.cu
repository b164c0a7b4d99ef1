// The weights of UMAP's fuzzy graph, and edges drawn in proportion to them. A thread takes a row.
// gpuclust/backend/reference/layout.py has the formulas, which these follow to the bit.
#include "layout/scramble.cuh"

// Turns n ascending rows of k distances into memberships, by Newton's method on 1 / sigma.
struct Memberships : PlainKernel {
  const double* distances;
  int n;
  int k;
  double connectivity;
  double total;
  int steps;
  double tolerance;
  double steepest;
  double negligible;
  float* result;

  __device__ double decay(double x) const {
    if (x > negligible) return 0;
    const double y = x / 1024;
    double value = 1 - y * (1 - y * (0.5 - y * (1.0 / 6)));
    for (int i = 0; i < 10; ++i) value *= value;
    return value;
  }

  __device__ void run() const {
    const long long row = thread_number();
    if (row >= n) return;
    const double* own = distances + row * k;
    const int rank = (int)connectivity;
    int count = 0, positive = 0;
    double mean = 0, low = 0, high = 0, rate = 0;
    for (; count < k && own[count] < infinity(); ++count) {
      positive += own[count] > 0;
      mean += own[count];
      if (positive <= rank) low = own[count];
      if (positive <= rank + 1) high = own[count];
    }
    mean = mean / count > 0 ? mean / count : 1;
    const double rho = low + (connectivity - rank) * (high - low);
    for (int step = 1;; ++step) {
      double reached = 0, slope = 0;
      for (int j = 0; j < count; ++j) {
        const double gap = max(own[j] - rho, 0.0) / mean, value = decay(rate * gap);
        reached += value;
        slope += value * gap;
      }
      if (reached - total < tolerance || slope == 0 || rate == steepest || step == steps) break;
      rate = min(rate + (reached - total) / slope, steepest);
    }
    for (int j = 0; j < k; ++j) {
      result[row * k + j] = j < count ? (float)decay(rate * (max(own[j] - rho, 0.0) / mean)) : 0;
    }
  }
};

// Fills the (draws, n) matrix `edges` with evenly spaced samples of each row of a CSR graph.
struct DrawEdges : PlainKernel {
  const long long* offsets;
  const int* columns;
  const float* weights;
  int n;
  int draws;
  unsigned seed;
  int* edges;

  __device__ void run() const {
    const long long row = thread_number();
    if (row >= n) return;
    long long at = offsets[row];
    const long long end = offsets[row + 1];
    double total = 0, passed = 0;
    for (long long j = at; j < end; ++j) total += weights[j];
    const double phase = scramble(row, seed) / 4294967296.0, spacing = total / draws;
    for (int draw = 0; draw < draws; ++draw) {
      while (at + 1 < end && passed + weights[at] <= (draw + phase) * spacing) {
        passed += weights[at++];
      }
      edges[(long long)draw * n + row] = at < end ? columns[at] : (int)row;
    }
  }
};
