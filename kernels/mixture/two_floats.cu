// The products of a mixture's pass in two floats, for cards where float64 is slow.
//
// Their factors are made of a row's y: its offset from the origin or from a mean, with each column
// times a power of two. A block makes 64 x 64 sums, from slabs of 16 terms.
// With S the sum of its terms' magnitudes, a sum of m slabs errs by under (2^-39 + m 2^-45) S, and
// by what underflows. The host checks the moments against that bound.
//
// Tiles and records are those of mixture/moments.cu, with a TwoFloat in the place of each double of
// a coefficient, and of the tile of quadratic densities. A `frame` holds each column's power of two,
// then its origin times that.
#include "common/blocks.cuh"
#include "common/norms.cuh"
#include "common/two_floats.cuh"
#include "mixture/moments.cu"

constexpr int kSide = 64, kSlabTerms = 16, kProductThreads = 256;
// Moments go to the records after this many slabs, or at most twice as many.
constexpr int kFlushedSlabs = 64;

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

  // Leaves out the j that are not `wanted`, which should be the same for a whole warp.
  __device__ __forceinline__ void add(const Slabs& slabs, int terms, unsigned wanted = 15) {
    TwoFloat parts[4][4];
#pragma unroll 1
    for (int t = 0; t < terms; ++t) {
      const auto lines = load_vector<4>(&slabs.lines[t][4 * down()]);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (!(wanted >> j & 1)) continue;
        const TwoFloat component = loaded(slabs.components[t][across() + 16 * j]);
#pragma unroll
        for (int i = 0; i < 4; ++i) parts[i][j].add_product(loaded(lines.at[i]), component);
      }
    }
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      if (!(wanted >> at % 4 & 1)) continue;
      const TwoFloat part = parts[at / 4][at % 4];
      sums[at / 4][at % 4] = sums[at / 4][at % 4] + TwoFloat::sum_of(part.high, part.low);
    }
  }
};

// The `wanted` of the first components of a product.
__device__ __forceinline__ unsigned groups_within(int count) {
  return (2u << (min(count, kSide) - 1) / 16) - 1;
}

template <class Term>
__device__ __forceinline__ TwoFloat sum_terms(int count, Term term) {
  TwoFloat sum;
#pragma unroll 1
  for (int t = 0; t < count; ++t) sum = sum + BlockProduct::loaded(term(t));
  return sum;
}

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

// As TriangularDensities, to a tile of doubles. A block takes 64 rows and one component, which has
// a frame of its own. The columns of its factor stand in the place of a product's components.
template <class Real>
struct TwoFloatTriangles {
  static constexpr int kThreads = 256;
  const Real* X;
  const double* frames;
  const double* triangles;
  const double* constants;
  int rows;
  int columns;
  int components;
  int stride;
  double* tile;

  __device__ void run() const {
    const long long component = blockIdx.x % components;
    const long long top = (long long)(blockIdx.x / components) * kSide;
    TwoFloat norms[4];
    for (int first = 0; first < columns; first += kSide) add_panel(norms, top, component, first);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      TwoFloat norm = norms[i];
#pragma unroll
      for (int step = 1; step < 16; step *= 2) {
        norm = norm + TwoFloat{__shfl_xor_sync(kAllLanes, norm.high, step),
                               __shfl_xor_sync(kAllLanes, norm.low, step)};
      }
      const long long row = top + 4 * BlockProduct::down() + i;
      if (BlockProduct::across() != i || row >= rows) continue;
      // After an overflow, any component that had none is nearer.
      tile[row * stride + component] =
          norm.high < 3e38f ? fma(norm.value(), -0.5, constants[component]) : -infinity();
    }
  }

  __device__ void add_panel(TwoFloat (&norms)[4], long long top, long long component,
                            int first) const {
    __shared__ BlockProduct::Slabs slabs;
    const double* frame = frames + 2 * component * columns;
    const int stop = min(first + kSide, columns);
    const unsigned present = groups_within(stop - first);
    BlockProduct product;
    for (int left = 0; left < stop; left += kSlabTerms) {
      const int terms = min(stop - left, kSlabTerms), c = product.across();
      __syncthreads();  // the previous slabs have been read
      for (int r = product.down(); r < kSide && c < terms; r += kThreads / 16) {
        const Real* row = X + min(top + r, rows - 1ll) * columns;
        slabs.lines[c][r] = product.stored(framed(row, frame, left + c, columns));
      }
      const double* entries = triangles + (component * columns + left) * columns;
      product.stage(slabs, entries, columns, terms, first, columns);
      __syncthreads();
      product.add(slabs, terms, present & (~0u << max(left - first, 0) / 16));  // to the diagonal
    }
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const TwoFloat whitened = product.sums[at / 4][at % 4];
      if (present >> at % 4 & 1) norms[at / 4] = norms[at / 4] + whitened * whitened;
    }
  }
};

// As for a double, with one term less.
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
// columns.
template <class Input>
struct TwoFloatMoments {
  static constexpr int kThreads = 256;
  static constexpr int kFlushedRows = kFlushedSlabs * kSlabTerms;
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
      count = count + sum_terms(terms, [&](int t) { return slabs.components[t][threadIdx.x]; });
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

// As FullMoments, from a tile of doubles and with frames for anchors. A block takes a span, a
// component and a square of 64 columns on or above the diagonal. It lists the rows that the
// component weighs, and multiplies r y by y for those alone.
template <class Input>
struct TwoFloatFullMoments {
  static constexpr int kThreads = 256;
  static constexpr int kOwnRows = 4, kListed = kOwnRows * kThreads;
  Input spans;

  struct Weighed {
    int rows[kListed];
    float2 shares[kListed];
  };

  __device__ void run() const {
    __shared__ Weighed weighed;
    const int panels = (spans.columns - 1) / kSide + 1, squares = panels * (panels + 1) / 2;
    const int span = blockIdx.x / squares / spans.components;
    const int component = blockIdx.x / squares % spans.components, end = spans.begin(span + 1);
    int top = blockIdx.x % squares, left = 0;
    while (top > left) top -= ++left;
    top *= kSide, left *= kSide;
    for (int next = spans.begin(span); next < end;) {
      BlockProduct product;
      TwoFloat total;  // of line threadIdx.x, or in thread kSide of the shares
      for (int slabs = 0; next < end && slabs < kFlushedSlabs; next += min(kListed, end - next)) {
        const int count = list(weighed, next, end, component);
        for (int at = 0; at < count; at += kSlabTerms, ++slabs) {
          add_slab(product, total, weighed, at, min(count - at, kSlabTerms), component, top, left);
        }
      }
      flush(product, total, spans.record(span, component), top, left);
    }
  }

  __device__ int list(Weighed& weighed, long long first, int end, int component) const {
    first += kOwnRows * threadIdx.x;
    double shares[kOwnRows];
    int own = 0, count;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      shares[r] = first + r < end ? spans.tile[(first + r) * spans.stride + component] : 0;
      own += !equal(shares[r], 0.0);
    }
    int at = sum_before<kThreads>(own, count);  // whose barriers follow the last list's reads
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      if (equal(shares[r], 0.0)) continue;
      weighed.rows[at] = first + r;
      weighed.shares[at++] = BlockProduct::stored(TwoFloat::of(shares[r]));
    }
    return count;
  }

  __device__ __forceinline__ void add_slab(BlockProduct& product, TwoFloat& total,
                                           const Weighed& weighed, int at, int terms, int component,
                                           int top, int left) const {
    __shared__ BlockProduct::Slabs slabs;
    const int columns = spans.columns, c = threadIdx.x % kSide;
    const double* frame = spans.anchors + 2ll * component * columns;
    __syncthreads();  // the list is complete, and the previous slabs have been read
#pragma unroll 1
    for (int t = threadIdx.x / kSide; t < terms; t += kThreads / kSide) {
      const auto* row = spans.X + (long long)weighed.rows[at + t] * columns;
      TwoFloat y = left + c < columns ? framed(row, frame, left + c, columns) : TwoFloat{};
      slabs.components[t][c] = product.stored(y);
      if (top != left) y = framed(row, frame, top + c, columns);
      slabs.lines[t][c] = product.stored(y * product.loaded(weighed.shares[at + t]));
    }
    __syncthreads();
    const int line = top + 4 * product.down();
    const unsigned wanted = groups_within(columns - left) & (~0u << max(line - left, 0) / 16);
    if (line < columns) product.add(slabs, terms, wanted);
    if (top != left || threadIdx.x > kSide) return;
    const bool counts = threadIdx.x == kSide;
    total = total + sum_terms(terms, [&](int t) {
              return counts ? weighed.shares[at + t] : slabs.lines[t][threadIdx.x];
            });
  }

  __device__ __forceinline__ void flush(const BlockProduct& product, TwoFloat total, double* record,
                                        int top, int left) const {
    const int columns = spans.columns, own = threadIdx.x;
    if (left == 0 && own == kSide) record[0] += total.value();
    if (top == left && own < min(kSide, columns - top)) record[1 + top + own] += total.value();
    double* second = record + 1 + columns;
#pragma unroll
    for (int at = 0; at < 16; ++at) {
      const long long a = top + 4 * product.down() + at / 4;
      const long long b = left + product.across() + 16 * (at % 4);
      if (a > b || b >= columns) continue;
      second[b * columns + a] = second[a * columns + b] += product.sums[at / 4][at % 4].value();
    }
  }
};
