// The nearest centre of each row of up to four columns: float32 decides, float64 settles doubts.
//
// Rows and centres are taken from an origin o and rounded, so by search/float32_copy.cuh an
// estimated distance errs by at most 2 u |x - o| + 4 u |x - c|, with u = 2^-24. A row is decided
// if its two least estimates lie further apart than both their errors, with as much again to spare.
#include "common/norms.cuh"

// A thread takes kRows rows, which share its loads of the centres. kWidth is at least `width`.
template <class T, int kWidth>
struct NearestNarrowCenter {
  const T* X;
  const double* centers;
  const T* origin;
  int rows;
  int width;
  int k;
  int* labels;

  static constexpr int kThreads = 256;
  static constexpr int kRows = 4;
  static constexpr int kStaged = 1024;
  using Point = Vector<float, 4>;

  struct Contest {
    Point x;
    float best = __int_as_float(0x7f800000);
    float second = best;
    int label = 0;

    __device__ void offer(int j, const Point& center) {
      float sum = 0;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) sum = Euclidean{}.add(sum, x.at[c] - center.at[c]);
      if (sum < best) label = j;
      second = min(second, max(sum, best));
      best = min(best, sum);
    }

    // The last term of `reach` covers underflow, and its limit overflow.
    __device__ bool decided() const {
      float length = 0;
#pragma unroll
      for (int c = 0; c < kWidth; ++c) length += fabsf(x.at[c]);
      const float reach = sqrtf(best) * (1 + 0x1p-20f) + length * 0x1p-21f + 0x1p-58f;
      return reach < 1e18f && second > reach * reach;
    }
  };

  template <class Value>
  __device__ Point rounded(const Value* point) const {
    Point result = {};
#pragma unroll
    for (int c = 0; c < kWidth; ++c) result.at[c] = c < width ? (float)(point[c] - origin[c]) : 0;
    return result;
  }

  // The whole warp measures one row, a lane for each centre. Distances order like their bits.
  __device__ int settle(long long row) const {
    long long best = ~(1ull << 63);
    int label = min(lane_number(), k - 1);
#pragma unroll 1
    for (int j = lane_number(); j < k; j += kWarp) {
      double sum = 0;
#pragma unroll 1
      for (int c = 0; c < width; ++c) {
        sum = Euclidean{}.add(sum, X[row * width + c] - centers[(long long)j * width + c]);
      }
      if (__double_as_longlong(sum) < best) best = __double_as_longlong(sum), label = j;
    }
    return warp_min(warp_min(best) == best ? label : kIntMax);
  }

  __device__ void run() const {
    __shared__ Point staged[kStaged];
    const long long first = (long long)blockIdx.x * kThreads * kRows + threadIdx.x;
    Contest contests[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      contests[r].x = rounded(X + min(first + r * kThreads, rows - 1ll) * width);
    }
    for (int base = 0; base < k; base += kStaged) {
      const int count = min(k - base, kStaged);
      __syncthreads();  // the previous centres have been read
      for (int j = threadIdx.x; j < count; j += kThreads) {
        staged[j] = rounded(centers + (long long)(base + j) * width);
      }
      __syncthreads();
#pragma unroll 4
      for (int j = 0; j < count; ++j) {
        const Point center = staged[j];
#pragma unroll
        for (int r = 0; r < kRows; ++r) contests[r].offer(base + j, center);
      }
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const long long row = first + r * kThreads;
      int label = contests[r].label;
      unsigned doubts = __ballot_sync(kAllLanes, row < rows && !contests[r].decided());
      for (; doubts; doubts &= doubts - 1) {
        const int settled = settle(row - lane_number() + lowest_bit(doubts));
        if (lane_number() == lowest_bit(doubts)) label = settled;
      }
      if (row < rows) labels[row] = label;
    }
  }
};
