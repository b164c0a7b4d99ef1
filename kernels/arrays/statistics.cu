// The extreme magnitudes and the variance of a matrix, and the total of a vector. Every sum has a
// fixed order; see gpuclust/backend/summation.py.
#include "common/blocks.cuh"

// Thread t reads elements t, t + stride, ... of X. The stride is a multiple of the width, so a
// thread stays in one column and sums its offsets from the first row.
template <class T, bool kMoments>
struct MeasureSpread : PlainKernel {
  static constexpr int kBlocks = 4;
  static constexpr int kInFlight = 64 / sizeof(T);
  const T* X;
  long long size;
  int columns;
  int stride;
  double* of_threads;  // (stride): sums of offsets
  double* of_warps;    // (warps, 3): smallest and largest magnitude, sum of squared offsets

  __device__ void run() const {
    const long long thread = thread_number();
    T smallest = (T)infinity(), largest = 0;
    double sum = 0, squares = 0;
    if (thread < stride) {
      const T origin = X[thread % columns];
      for (long long first = thread; first < size; first += (long long)kInFlight * stride) {
        T values[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const long long at = first + (long long)i * stride;
          values[i] = at < size ? X[at] : origin;  // which changes no result
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const T magnitude = values[i] < 0 ? -values[i] : values[i];
          if (magnitude > 0) smallest = min(smallest, magnitude);
          largest = max(largest, min(magnitude, (T)infinity()));  // which NaN becomes
          if (kMoments) {
            const double offset = (double)values[i] - (double)origin;
            sum += offset;
            squares += offset * offset;
          }
        }
      }
      if (kMoments) of_threads[thread] = sum;
    }
    smallest = warp_min(smallest);
    largest = warp_max(largest);
    squares = warp_sum(squares);
    if (lane_number() == 0) {
      double* out = of_warps + thread / kWarp * 3;
      out[0] = smallest;
      out[1] = largest;
      out[2] = squares;
    }
  }
};

// Finishes MeasureSpread: block 0 folds the warps' results, and block 1 + c the sums of column c.
struct FoldSpread {
  static constexpr int kThreads = 512;
  const double* of_threads;
  const double* of_warps;
  int columns;
  int stride;
  int warps;
  double* result;  // the three numbers of a warp, then the columns' sums

  __device__ void run() const {
    double sum = 0;
    if (blockIdx.x == 0) {
      double smallest = infinity(), largest = 0;
      for (int warp = threadIdx.x; warp < warps; warp += kThreads) {
        smallest = min(smallest, of_warps[3 * warp]);
        largest = max(largest, of_warps[3 * warp + 1]);
        sum += of_warps[3 * warp + 2];
      }
      smallest = across_block<kThreads>(smallest, [](double a, double b) { return min(a, b); });
      largest = across_block<kThreads>(largest, [](double a, double b) { return max(a, b); });
      if (threadIdx.x == 0) result[0] = smallest, result[1] = largest;
    } else {
      for (long long i = threadIdx.x; i < stride / columns; i += kThreads) {
        sum += of_threads[i * columns + blockIdx.x - 1];
      }
    }
    sum = block_sum<kThreads>(sum);
    if (threadIdx.x == 0) result[2 + blockIdx.x] = sum;
  }
};

// A thread for each slot, of which there are a multiple of 32, and a result for each warp.
struct SlotTotals {
  static constexpr int kThreads = 128;
  const double* values;
  const double* weights;  // may be null
  int size;
  int slots;
  double* totals;

  __device__ void run() const {
    if (thread_number() >= slots) return;
    double sum = 0;
#pragma unroll 8
    for (long long i = thread_number(); i < size; i += slots) {
      sum += values[i] * (weights ? weights[i] : 1.0);
    }
    sum = warp_sum(sum);
    if (lane_number() == 0) totals[thread_number() / kWarp] = sum;
  }
};
