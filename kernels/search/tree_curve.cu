// Keys that order points along a Hilbert curve. They affect a tree's speed, never an answer.
//
// Each coordinate first goes through a piecewise linear map onto [0, 1], held in a table of the
// shape [coordinate][knot, its image, slope][kKnots].
#include "common/blocks.cuh"
#include "common/float64.cuh"

constexpr int kKnots = 128;

// How many of `count` values sort before the one at `own`, with ties in order.
template <class T>
__device__ __forceinline__ int rank_among(const T* values, int count, int own) {
  int rank = 0;
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    rank += i < own ? at_most(values[i], values[own]) : less(values[i], values[own]);
  }
  return rank;
}

// One block. Knots are a sample's quantiles, and a margin beyond each end. The map keeps the data's
// proportions, except that it narrows very wide gaps and widens very narrow ones. So an outlier, or
// groups far apart, cannot crowd everything else into one cell.
template <class T>
struct FitKnots {
  const T* values;
  int n;
  int width;
  T* knots;

  static constexpr int kThreads = 256;
  static constexpr int kQuantiles = kKnots - 1;

  __device__ T* table(int k) const { return knots + k * 3 * kKnots; }

  // Writes a coordinate's quantiles, and returns the largest median gap between them so far, or
  // minus the largest gap while all medians are zero.
  __device__ T sort_sample(int k, T typical) const {
    __shared__ T sample[2 * kQuantiles], gaps[kQuantiles - 1];
    const int t = threadIdx.x;
    const long long row = (unsigned long long)(t * 0x9e3779b9u) * n >> 32;
    if (t < 2 * kQuantiles) sample[t] = values[row * width + k];
    __syncthreads();
    if (t < 2 * kQuantiles) {
      const int rank = rank_among(sample, 2 * kQuantiles, t);
      // Towards the middle, which leaves out the most extreme value at each end.
      if (rank % 2 == (rank < kQuantiles - 1)) table(k)[1 + rank / 2] = sample[t];
    }
    __syncthreads();
    const bool has_gap = t < kQuantiles - 1;
    if (has_gap) gaps[t] = table(k)[t + 2] - table(k)[t + 1];
    __syncthreads();
    T mine = 0;
    if (has_gap) mine = rank_among(gaps, kQuantiles - 1, t) == kKnots / 2 ? gaps[t] : -gaps[t];
    const auto better = [](T a, T b) { return max(a, b) > 0 ? max(a, b) : min(a, b); };
    return better(typical, across_block<kThreads>(mine, better));
  }

  __device__ void run() const {
    T typical = 0;
    for (int k = 0; k < width; ++k) typical = sort_sample(k, typical);
    const double unit = typical == 0 ? 1 : fabs((double)typical);
    if (threadIdx.x < width) table(threadIdx.x)[0] = table(threadIdx.x)[1] - 16 * unit;
    __syncthreads();

    // Widths are whole 64ths of the typical gap.
    const int t = threadIdx.x;
    int longest = 0;
    for (int k = 0; k < width; ++k) {
      double gap = 0;
      if (t < kKnots) gap = t < kQuantiles ? (double)table(k)[t + 1] - table(k)[t] : 16 * unit;
      const int steps = gap > 0 ? (int)min(max(64 * gap / unit, 1.0), 1024.0) : 0;
      int total;
      const int before = sum_before<kThreads>(steps, total);
      longest = max(longest, total);
      if (t >= kKnots) continue;
      table(k)[kKnots + t] = before;
      table(k)[2 * kKnots + t] = steps ? steps / gap : 0;
    }
    __syncthreads();
    for (int k = 0; k < width; ++k) table(k)[kKnots + t] /= longest;  // images, then slopes
  }
};

// The place along a Hilbert curve of a cell of kBits bits a side (Skilling 2004). Unlike the
// Morton curve it never jumps, so consecutive points have a small box.
template <class Key, int kWidth, int kBits>
__device__ __forceinline__ Key hilbert_place(unsigned (&cell)[kWidth]) {
  Key gray = 0;
#pragma unroll
  for (int bit = kBits - 1; bit >= 0; --bit) {
    const unsigned below = (1u << bit) - 1;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      // Reflect or exchange the finer bits, which turns the sub-cube into standard position.
      const bool upper = cell[k] >> bit & 1;
      const unsigned exchanged = upper ? 0 : (cell[0] ^ cell[k]) & below;
      cell[0] ^= upper ? below : exchanged;
      cell[k] ^= exchanged;
      gray = gray << 1 | upper;
    }
  }
#pragma unroll
  for (int shift = 1; shift < 8 * (int)sizeof(Key); shift *= 2) gray ^= gray >> shift;
  return gray;
}

// One thread for each point.
template <class T, class Key, int kWidth>
struct CurveKeys : PlainKernel {
  const T* values;
  int n;
  int width;
  const T* knots;
  Key* keys;

  static constexpr int kBits = 8 * sizeof(Key) / kWidth < 24 ? 8 * sizeof(Key) / kWidth : 24;

  __device__ unsigned cell_of(T x, const T* table) const {
    int knot = 0;
#pragma unroll
    for (int step = kKnots / 2; step > 0; step /= 2) {
      knot += at_most(table[knot + step], x) ? step : 0;
    }
    const T image = table[kKnots + knot] + (x - table[knot]) * table[2 * kKnots + knot];
    // In this order a NaN from an overflow becomes 0.
    using Real = decltype(comparable(x) * 1.f);  // float, unless T is a fast double
    return (unsigned)min(max((Real)image * (1 << kBits), (Real)0), (Real)((1 << kBits) - 1));
  }

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= n) return;
    unsigned cell[kWidth];
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      cell[k] = k < width ? cell_of(values[i * width + k], knots + k * 3 * kKnots) : 0;
    }
    keys[i] = hilbert_place<Key, kWidth, kBits>(cell);
  }
};
