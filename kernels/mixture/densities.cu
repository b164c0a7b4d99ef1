// Log-densities and responsibilities of mixture components, in float64.
//
// X is rows x columns. Results go to a tile with `stride` values for each row, of which the first
// `components` count. The stride is even, so that two neighbours move as one. In a product, lane l
// has the place (l / 4, l % 4) of warp_mma_double, called (line, slot) here.
#include "common/common.cuh"

// The terms of exp(x) from x^kPower / kFactorial on, divided by x^kPower.
template <int kPower, int kFactorial>
__device__ __forceinline__ double taylor_from(double x) {
  if constexpr (kPower == 12) return 1.0 / kFactorial;
  else return fma(taylor_from<kPower + 1, kFactorial*(kPower + 1)>(x), x, 1.0 / kFactorial);
}

// exp(gap), the density of a component relative to the row's largest, or 0 if it is negligible.
// With -708 <= negligible < gap <= 0 there are no special cases, whose branches would make the
// library's exp cost as much as the products.
__device__ __forceinline__ double relative_density(double gap, double negligible) {
  constexpr double kLog2High = 0.6931471805599453, kLog2Low = 2.3190468138462996e-17;
  constexpr double kRounder = 1.5 * (1ll << 52);  // adding it leaves a whole number in the low bits
  const double rounded = fma(gap, 1 / kLog2High, kRounder), doublings = rounded - kRounder;
  const double rest = fma(-doublings, kLog2Low, fma(-doublings, kLog2High, gap));
  // Taylor's series: with |rest| <= log(2) / 2, the terms after the twelfth are below 2e-16.
  const double sum = taylor_from<0, 1>(rest);
  const unsigned high = __double2hiint(sum) + ((unsigned)__double2loint(rounded) << 20);
  // Arithmetic, because a choice would become a branch, and then no two calls would interleave.
  const unsigned kept = gap > negligible;
  return __hiloint2double(min(high, kept << 30), __double2loint(sum) * kept);
}

// Cheaper than fmax, which has to treat NaN.
__device__ __forceinline__ double larger_of(double a, double b) { return a > b ? a : b; }

// Combines the values of the four lanes that share a line.
template <class Combine>
__device__ __forceinline__ double across_line(double value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

__device__ __forceinline__ double line_sum(double value) {
  return across_line(value, [](double a, double b) { return a + b; });
}

__device__ __forceinline__ double line_max(double value) {
  return across_line(value, [](double a, double b) { return larger_of(a, b); });
}

// constants + linear.y + squares.y^2 with y = x - origin. A warp takes 16 rows and one panel of
// 8 kGroups components. If one panel holds them all, it goes on to do what Normalize does.
//
// `coefficients` has the shape (panel, four columns, group, lane, linear or square), padded with
// zeros, and `constants` is padded with minus infinity.
template <class Real, int kGroups>
struct QuadraticDensities {
  static constexpr int kThreads = 128;
  static constexpr int kBlocks = 4;
  const Real* X;
  const double* weights;
  const double* origin;
  const double* coefficients;
  const double* constants;
  int rows;
  int columns;
  int panels;
  int stride;
  double negligible;
  double* tile;
  double* log_likelihoods;

  __device__ void run() const {
    const long long warp = thread_number() / kWarp;
    const int top = warp / panels * 16, panel = warp % panels;
    if (top >= rows) return;
    const int line = lane_number() / 4, slot = lane_number() % 4;
    const int first = 8 * kGroups * panel + 2 * slot;
    double logs[kGroups][4];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i) logs[group][i] = constants[first + 8 * group + i % 2];
    }
    add_terms(logs, top + line, slot, panel);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = top + line + 8 * half;
      if (panels == 1) normalize(logs, 2 * half, row, slot);
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        if (row < rows && first + 8 * group < stride) {
          *(double2*)(tile + (long long)row * stride + first + 8 * group) =
              double2{logs[group][2 * half], logs[group][2 * half + 1]};
        }
      }
    }
  }

  __device__ __forceinline__ void add_terms(double (&logs)[kGroups][4], int row, int slot,
                                            int panel) const {
    const Real* upper = X + (long long)min(row, rows - 1) * columns;
    const Real* lower = X + (long long)min(row + 8, rows - 1) * columns;
    const int steps = (columns + 3) / 4;
    const double2* pairs =
        (const double2*)coefficients + (long long)panel * steps * kGroups * kWarp + lane_number();
    int column = min(slot, columns - 1);
    Real above = upper[column], below = lower[column];
#pragma unroll 1
    for (int step = 1; step <= steps; ++step, pairs += kGroups * kWarp) {
      const double a = above - origin[column], b = below - origin[column];
      // The next coordinates travel while these are multiplied.
      column = min(4 * step + slot, columns - 1);
      above = upper[column], below = lower[column];
      double2 pair[kGroups];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) pair[group] = pairs[group * kWarp];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        warp_mma_double(logs[group], a, b, pair[group].x);
      }
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        warp_mma_double(logs[group], a * a, b * b, pair[group].y);
      }
    }
  }

  // The row's values are items `at` and `at` + 1 of each group, in the four lanes of its line.
  __device__ __forceinline__ void normalize(double (&logs)[kGroups][4], int at, int row,
                                            int slot) const {
    double largest = -infinity(), total = 0;
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) largest = larger_of(largest, logs[i / 2][at + i % 2]);
    largest = line_max(largest);
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      double& value = logs[i / 2][at + i % 2];
      total += value = relative_density(value - largest, negligible);
    }
    total = line_sum(total);
    const double weight = weights ? weights[min(row, rows - 1)] : 1.0, scale = weight / total;
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) logs[i / 2][at + i % 2] *= scale;
    if (slot == 0 && row < rows) log_likelihoods[row] = weight * (largest + log(total));
  }
};

// constants - |(x - mean) factor|^2 / 2 for upper triangular factors, which are padded with zeros
// to `width`, a multiple of 8 kGroups. A block takes 128 rows through kShare components, and each
// of its warps multiplies 32 rows by one panel of 8 kGroups columns at a time.
template <class Real, int kGroups>
struct TriangularDensities {
  static constexpr int kThreads = 128;
  static constexpr int kBlocks = 3;
  static constexpr int kShare = 4;
  const Real* X;
  const double* means;
  const double* factors;
  const double* constants;
  int rows;
  int columns;
  int width;
  int components;
  int stride;
  double* tile;

  __device__ void run() const {
    const int shares = (components + kShare - 1) / kShare, first = blockIdx.x % shares * kShare;
    const int top = blockIdx.x / shares * kThreads + threadIdx.x / kWarp * kWarp;
    if (top >= rows) return;
    const int line = lane_number() / 4, slot = lane_number() % 4;
    const Real* points[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      points[i] = X + (long long)min(top + line + 8 * i, rows - 1) * columns;
    }
    for (int component = first; component < min(first + kShare, components); ++component) {
      double norms[4] = {};
      for (int left = 0; left < width; left += 8 * kGroups) {
        add_panel(norms, points, component, left, line, slot);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const double norm = line_sum(norms[i]);
        const long long row = top + line + 8 * i;
        if (slot != i || row >= rows) continue;
        tile[row * stride + component] = constants[component] - norm / 2;
      }
    }
  }

  __device__ __forceinline__ void add_panel(double (&norms)[4], const Real* (&points)[4],
                                            int component, int left, int line, int slot) const {
    const double* mean = means + (long long)component * columns;
    const double* factor = factors + ((long long)component * width + slot) * width + left + line;
    double whitened[2][kGroups][4] = {};
    const auto multiply = [&](int from, int first_group) {
      const int column = min(from + slot, columns - 1);
      double offsets[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) offsets[i] = points[i][column] - mean[column];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        if (group < first_group) continue;  // below the diagonal
        const double entry = factor[(long long)from * width + 8 * group];
        warp_mma_double(whitened[0][group], offsets[0], offsets[1], entry);
        warp_mma_double(whitened[1][group], offsets[2], offsets[3], entry);
      }
    };
#pragma unroll 2
    for (int from = 0; from < left; from += 4) multiply(from, 0);
#pragma unroll
    for (int step = 0; step < 2 * kGroups; ++step) multiply(left + 4 * step, step / 2);
#pragma unroll
    for (int i = 0; i < 8 * kGroups; ++i) {
      const double value = whitened[i / 4 % 2][i / 8][i % 4];
      norms[i % 8 / 2] = fma(value, value, norms[i % 8 / 2]);
    }
  }
};

// The same for diagonal factors. A thread takes one row and one component. Means and factors are
// transposed, columns x components, so that a warp reads them side by side.
template <class Real>
struct DiagonalDensities : PlainKernel {
  const Real* X;
  const double* means;
  const double* factors;
  const double* constants;
  int rows;
  int columns;
  int components;
  int stride;
  double* tile;

  __device__ void run() const {
    const long long row = thread_number() / components;
    const int component = thread_number() % components;
    if (row >= rows) return;
    double norm = 0;
    for (int column = 0; column < columns; ++column) {
      const long long at = (long long)column * components + component;
      const double value = (X[row * columns + column] - means[at]) * factors[at];
      norm = fma(value, value, norm);
    }
    tile[row * stride + component] = constants[component] - norm / 2;
  }
};

// Turns log-densities into responsibilities, in place, and writes the log-likelihoods. Both are
// multiplied by the row's weight. The four lanes of a line share a row.
struct Normalize : PlainKernel {
  const double* weights;
  int rows;
  int components;
  int stride;
  double negligible;
  double* tile;
  double* log_likelihoods;

  __device__ void run() const {
    const long long row = thread_number() / 4;
    // Lanes past the last row only take part in the shuffles.
    const int slot = threadIdx.x % 4, count = row < rows ? components : 0;
    double* values = tile + row * stride;
    double largest = -infinity(), total = 0;
    for (int j = slot; j < count; j += 4) largest = larger_of(largest, values[j]);
    largest = line_max(largest);
    for (int j = slot; j < count; j += 4) {
      total += values[j] = relative_density(values[j] - largest, negligible);
    }
    total = line_sum(total);
    if (row >= rows) return;
    const double weight = weights ? weights[row] : 1.0, scale = weight / total;
    for (int j = slot; j < count; j += 4) values[j] *= scale;
    if (slot == 0) log_likelihoods[row] = weight * (largest + log(total));
  }
};
