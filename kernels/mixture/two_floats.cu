// A pass of diagonal, spherical or tied components in two floats, for cards where float64 is slow.
//
// Log-densities and moments are both products with the features y and y^2 of a row, where y is its
// offset from the origin times a power of two. A block makes 64 x 64 sums, from slabs of 16 terms.
// With S the sum of its terms' magnitudes, a sum of m slabs errs by under (2^-39 + m 2^-45) S, and
// by 2^-147 for each term that underflows. The host checks the moments against that bound.
//
// Tiles and records are those of mixture/moments.cu, with a TwoFloat in the place of each double of
// a tile or a coefficient. A `frame` holds each column's factor, then its origin times that.
#include "common/norms.cuh"
#include "common/two_floats.cuh"
#include "mixture/moments.cu"

constexpr int kSide = 64, kSlabTerms = 16, kProductThreads = 256;

// The sums of one thread: those of lines 4 down() + i and components across() + 16 j.
struct BlockProduct {
  TwoFloat sums[4][4];

  // The padding spreads the transposing stores over the banks.
  struct alignas(16) Slabs {
    float2 lines[kSlabTerms][kSide + 2];
    float2 components[kSlabTerms][kSide];
  };

  __device__ static int down() { return threadIdx.x / 16; }
  __device__ static int across() { return threadIdx.x % 16; }
  __device__ static float2 stored(TwoFloat x) { return {x.high, x.low}; }
  __device__ static TwoFloat loaded(float2 x) { return {x.x, x.y}; }

  // Takes 64 components from `first` on of `terms` rows of a matrix. Any beyond them are zero.
  __device__ static void stage(Slabs& slabs, const double* matrix, long long pitch, int terms,
                               int first, int components) {
#pragma unroll
    for (int at = threadIdx.x; at < kSlabTerms * kSide; at += kProductThreads) {
      const int t = at / kSide, j = first + at % kSide;
      const float2* pair = reinterpret_cast<const float2*>(matrix) + t * pitch + j;
      slabs.components[t][at % kSide] = t < terms && j < components ? *pair : float2{0, 0};
    }
  }

  __device__ __forceinline__ void add(const Slabs& slabs, int terms) {
    TwoFloat parts[4][4];
#pragma unroll 1
    for (int t = 0; t < terms; ++t) {
      const auto lines = load_vector<4>(&slabs.lines[t][4 * down()]);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const TwoFloat component = loaded(slabs.components[t][across() + 16 * j]);
#pragma unroll
        for (int i = 0; i < 4; ++i) parts[i][j].add_product(loaded(lines.at[i]), component);
      }
    }
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const TwoFloat part = parts[at / 4][at % 4];
      sums[at / 4][at % 4] = sums[at / 4][at % 4] + TwoFloat::sum_of(part.high, part.low);
    }
  }
};

template <class Real>
__device__ __forceinline__ TwoFloat framed(const Real* row, const double* frame, int column,
                                           int columns) {
  return TwoFloat::of(fma((double)row[column], frame[column], -frame[columns + column]));
}

// A block takes 64 rows and 64 components. `terms` has the shape (1 + 2 columns, component): the
// constants, then for each column the coefficients of y and of y^2.
template <class Real>
struct TwoFloatDensities {
  static constexpr int kThreads = 256;
  static constexpr int kBlocks = 2;
  const Real* X;
  const double* frame;
  const double* terms;
  int rows;
  int columns;
  int components;
  int stride;
  double* tile;

  __device__ void run() const {
    __shared__ BlockProduct::Slabs slabs;
    const int panels = (components - 1) / kSide + 1, first = blockIdx.x % panels * kSide;
    const long long top = (long long)(blockIdx.x / panels) * kSide;
    BlockProduct product;
    for (int left = 0; left < columns; left += kSlabTerms / 2) {
      const int count = min(columns - left, kSlabTerms / 2), c = threadIdx.x % (kSlabTerms / 2);
      __syncthreads();  // the previous slabs have been read
      for (int r = threadIdx.x / (kSlabTerms / 2); r < kSide && c < count; r += kSide / 2) {
        const TwoFloat y = framed(X + min(top + r, rows - 1ll) * columns, frame, left + c, columns);
        slabs.lines[2 * c][r] = product.stored(y);
        slabs.lines[2 * c + 1][r] = product.stored(y * y);
      }
      const double* coefficients = terms + (1 + 2ll * left) * components;
      product.stage(slabs, coefficients, components, 2 * count, first, components);
      __syncthreads();
      product.add(slabs, 2 * count);
    }
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const long long row = top + 4 * product.down() + at / 4;
      const int j = first + product.across() + 16 * (at % 4);
      if (row >= rows || j >= components) continue;
      reinterpret_cast<TwoFloat*>(tile)[row * stride + j] =
          product.sums[at / 4][at % 4] + reinterpret_cast<const TwoFloat*>(terms)[j];
    }
  }
};

// The terms of exp(x) from x^kPower / kFactorial on, divided by x^kPower.
template <int kPower, int kFactorial>
__device__ __forceinline__ TwoFloat taylor_from(TwoFloat x) {
  constexpr float kHigh = 1.0 / kFactorial, kLow = 1.0 / kFactorial - kHigh;
  if constexpr (kPower == 11) return {kHigh, kLow};
  else return taylor_from<kPower + 1, kFactorial*(kPower + 1)>(x) * x + TwoFloat{kHigh, kLow};
}

// exp(gap) within 2^-40, for -80 < gap < 1, in the steps of relative_density().
__device__ __forceinline__ TwoFloat exp_of(TwoFloat gap) {
  constexpr double kLog2 = 0.6931471805599453;
  constexpr float kLog2High = kLog2, kLog2Low = kLog2 - kLog2High, kRounder = 1.5 * (1 << 23);
  const float rounded = fmaf(gap.high, 1 / kLog2High, kRounder);
  const TwoFloat rest = gap + TwoFloat{kRounder - rounded} * TwoFloat{kLog2High, kLog2Low};
  const TwoFloat sum = taylor_from<0, 1>(rest);
  const float power = __uint_as_float((__float_as_uint(rounded) + 127) << 23);
  return {sum.high * power, sum.low * power};
}

// As Normalize. A row too far from all components for two floats gets an infinite likelihood.
struct TwoFloatNormalize : PlainKernel {
  const double* weights;
  int rows;
  int components;
  int stride;
  float negligible;
  double* tile;
  double* log_likelihoods;

  __device__ void run() const {
    const long long row = thread_number() / 4;
    const int slot = threadIdx.x % 4, count = row < rows ? components : 0;
    TwoFloat* values = reinterpret_cast<TwoFloat*>(tile) + row * stride;
    float largest = -3e38f;
    for (int j = slot; j < count; j += 4) largest = max(largest, values[j].high);
    largest = max(largest, __shfl_xor_sync(kAllLanes, largest, 1));
    largest = max(largest, __shfl_xor_sync(kAllLanes, largest, 2));
    TwoFloat sum;
    for (int j = slot; j < count; j += 4) {
      const TwoFloat gap = values[j] + TwoFloat{-largest};
      // After an overflow the gap is NaN, which must reach the host.
      sum = sum + (values[j] = gap.high <= negligible ? TwoFloat{} : exp_of(gap));
    }
    const double total = line_sum(sum.value());
    if (row >= rows) return;
    const double weight = weights ? weights[row] : 1.0;
    const TwoFloat scale = TwoFloat::of(weight / total);
    for (int j = slot; j < count; j += 4) values[j] = values[j] * scale;
    if (slot > 0) return;
    log_likelihoods[row] = largest > -0x1p20f ? weight * (largest + log(total)) : infinity();
  }
};

// As SharedAnchorMoments, with the frame for anchors. A block takes a span, 64 components and 32
// columns, and adds its sums to the records after at most kFlushedRows.
template <class Input>
struct TwoFloatMoments {
  static constexpr int kThreads = 256;
  static constexpr int kFlushedRows = 64 * kSlabTerms;
  Input spans;

  __device__ void run() const {
    const int across = (spans.columns - 1) / (kSide / 2) + 1;
    const int down = (spans.components - 1) / kSide + 1, span = blockIdx.x / across / down;
    const int left = blockIdx.x % across * (kSide / 2), first = blockIdx.x / across % down * kSide;
    const int end = spans.begin(span + 1);
    for (int top = spans.begin(span); top < end; top += kFlushedRows) {
      add_rows(span, top, min(top + kFlushedRows, end), left, first);
    }
  }

  __device__ void add_rows(int span, int begin, int end, int left, int first) const {
    __shared__ BlockProduct::Slabs slabs;
    BlockProduct product;
    TwoFloat count;
    const bool counts = left == 0 && threadIdx.x < min(kSide, spans.components - first);
    for (long long top = begin; top < end; top += kSlabTerms) {
      const int terms = min(end - (int)top, kSlabTerms), c = lane_number();
      __syncthreads();  // the previous slabs have been read
#pragma unroll 1
      for (int t = threadIdx.x / kWarp; t < terms; t += kThreads / kWarp) {
        const TwoFloat y = framed(spans.X + (top + t) * spans.columns, spans.anchors,
                                  min(left + c, spans.columns - 1), spans.columns);
        slabs.lines[t][2 * c] = product.stored(y);
        slabs.lines[t][2 * c + 1] = product.stored(y * y);
      }
      const double* shares = spans.tile + top * spans.stride;
      product.stage(slabs, shares, spans.stride, terms, first, spans.components);
      __syncthreads();
      product.add(slabs, terms);
      if (!counts) continue;
      TwoFloat part;
#pragma unroll 1
      for (int t = 0; t < terms; ++t) {
        part = part + product.loaded(slabs.components[t][threadIdx.x]);
      }
      count = count + part;
    }
    if (counts) *spans.record(span, first + threadIdx.x) += count.value();
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const int column = left + 2 * product.down() + at / 8, power = at / 4 % 2;
      const int j = first + product.across() + 16 * (at % 4);
      if (column >= spans.columns || j >= spans.components) continue;
      spans.record(span, j)[1 + power * spans.columns + column] +=
          product.sums[at / 4][at % 4].value();
    }
  }
};
