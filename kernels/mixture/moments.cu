// Weighted sums of offsets and of their products, for each mixture component, in float64.
//
// The rows are cut into spans. Each span has its own record for each component, in which every sum
// belongs to one thread, so there are no atomics and the order of additions is fixed. A record is
// the count, then the first moments, then the second. In a product, lane l has the place
// (l / 4, l % 4) of warp_mma_double, called (line, slot) here; the slots are four rows.
#include "mixture/densities.cu"

// X is rows x columns, and `tile` holds the weighted responsibilities as in mixture/densities.cu.
template <class Real>
struct Spans {
  const Real* X;
  const double* tile;
  const double* anchors;
  int rows;
  int columns;
  int components;
  int stride;
  int span_rows;
  int record_size;
  double* records;

  __device__ int begin(long long span) const { return min(span * span_rows, (long long)rows); }

  __device__ double* record(long long span, int component) const {
    return records + (span * components + component) * record_size;
  }
};

// Sums of y and y^2 about one anchor for all. A warp takes a span, 32 components and 16 columns.
template <class Input>
struct SharedAnchorMoments {
  static constexpr int kThreads = 128;
  static constexpr int kBlocks = __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 1200 ? 4 : 3;  // or spills
  static constexpr int kInFlight = 2;  // chosen on mixture/embeddings-1Mx64/k64-diag
  Input spans;

  __device__ void run() const {
    const int across = (spans.columns + 15) / 16, down = (spans.components + 31) / 32;
    const long long warp = thread_number() / kWarp, span = warp / across / down;
    const int left = warp % across * 16, first = warp / across % down * 32;
    const int begin = spans.begin(span), end = spans.begin(span + 1);
    if (begin == end) return;
    const int line = lane_number() / 4, slot = lane_number() % 4;
    // Lines l and l + 8 of a product stand for the neighbouring components 2 l and 2 l + 1.
    const double* pairs[2];
    decltype(spans.X) points[2];
    double anchor[2], sums[2][4][4] = {}, counts[2][2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const long long row = begin + slot;
      const int column = min(left + 8 * i + line, spans.columns - 1);
      pairs[i] = spans.tile + row * spans.stride + min(first + 16 * i + 2 * line, spans.stride - 2);
      points[i] = spans.X + row * spans.columns + column;
      anchor[i] = spans.anchors[column];
    }
    // A ring of loads: each place is refilled as soon as it is read. Rows past the end weigh 0.
    double2 shares[kInFlight][2];
    decltype(+*spans.X) values[kInFlight][2] = {};
    int unread = end - begin - slot;
    const auto refill = [&](int step) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        shares[step][i] = unread > 0 ? *(const double2*)pairs[i] : double2{0, 0};
        if (unread > 0) values[step][i] = *points[i];
        pairs[i] += 4 * spans.stride, points[i] += 4 * spans.columns;
      }
      unread -= 4;
    };
#pragma unroll
    for (int step = 0; step < kInFlight; ++step) refill(step);
#pragma unroll 1
    for (int top = begin; top < end; top += 4 * kInFlight) {
#pragma unroll
      for (int step = 0; step < kInFlight; ++step) {
        const double a = values[step][0] - anchor[0], b = values[step][1] - anchor[1];
        const double powers[4] = {a, b, a * a, b * b};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const double2 share = shares[step][half];
          counts[half][0] += share.x, counts[half][1] += share.y;
#pragma unroll
          for (int i = 0; i < 4; ++i) warp_mma_double(sums[half][i], share.x, share.y, powers[i]);
        }
        refill(step);
      }
    }
#pragma unroll
    for (int which = 0; which < 4; ++which) {
      const int half = which / 2, odd = which % 2, component = first + 16 * half + 2 * line + odd;
      const double count = line_sum(counts[half][odd]);
      if (component >= spans.components) continue;
      double* record = spans.record(span, component);
      if (left == 0 && slot == 0) record[0] += count;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int column = left + i / 2 % 2 * 8 + 2 * slot + i % 2;
        if (column >= spans.columns) continue;
        record[1 + i / 4 * spans.columns + column] += sums[half][i / 2][2 * odd + i % 2];
      }
    }
  }
};

// The same about each component's own anchor. A thread takes a span, a component and a column.
template <class Input>
struct DiagonalMoments : PlainKernel {
  Input spans;

  __device__ void run() const {
    const long long task = thread_number() / spans.columns, span = task / spans.components;
    const int column = thread_number() % spans.columns, component = task % spans.components;
    const int begin = spans.begin(span), end = spans.begin(span + 1);
    if (begin == end) return;
    const double anchor = spans.anchors[(long long)component * spans.columns + column];
    double count = 0, first = 0, second = 0;
#pragma unroll 4
    for (long long row = begin; row < end; ++row) {
      const double share = spans.tile[row * spans.stride + component];
      const double offset = spans.X[row * spans.columns + column] - anchor;
      const double weighed = share * offset;
      count += share, first += weighed, second = fma(weighed, offset, second);
    }
    double* record = spans.record(span, component);
    if (column == 0) record[0] += count;
    record[1 + column] += first;
    record[1 + spans.columns + column] += second;
  }
};

// Sums of y and of the symmetric matrix y y^T about each component's own anchor. A warp takes a
// span, a component and a square of 16 kHalves columns on or above the diagonal, and visits only
// the rows that the component weighs.
template <class Input, int kHalves>
struct FullMoments {
  static constexpr int kThreads = 128;
  static constexpr int kBlocks = 3;
  static constexpr int kGroups = 2 * kHalves;
  Input spans;

  __device__ void run() const {
    const int panels = (spans.columns + 8 * kGroups - 1) / (8 * kGroups);
    const int squares = panels * (panels + 1) / 2;
    const long long warp = thread_number() / kWarp, span = warp / squares / spans.components;
    const int component = warp / squares % spans.components;
    const int begin = spans.begin(span), end = spans.begin(span + 1);
    if (begin == end) return;
    int top = warp % squares, left = 0;
    while (top > left) top -= ++left;
    top *= 8 * kGroups, left *= 8 * kGroups;

    const int line = lane_number() / 4, slot = lane_number() % 4;
    const auto column = [&](int from, int i) {
      return min(from + 8 * i + line, spans.columns - 1);
    };
    const double* anchor = spans.anchors + (long long)component * spans.columns;
    double anchor_down[kGroups], anchor_across[kGroups];
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      anchor_down[i] = anchor[column(top, i)], anchor_across[i] = anchor[column(left, i)];
    }
    double sums[kHalves][kGroups][4] = {}, first[kGroups] = {}, count = 0;
    each_four_weighed(component, begin, end, [&](long long row, double share) {
      const auto* point = spans.X + row * spans.columns;
      double down[kGroups], across[kGroups];
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        first[i] += down[i] = share * (point[column(top, i)] - anchor_down[i]);
        across[i] = point[column(left, i)] - anchor_across[i];
      }
      count += share;
#pragma unroll
      for (int i = 0; i < kHalves * kGroups; ++i) {
        const int half = i / kGroups, group = i % kGroups;
        warp_mma_double(sums[half][group], down[2 * half], down[2 * half + 1], across[group]);
      }
    });

    double* record = spans.record(span, component);
    double* second = record + 1 + spans.columns;
    count = line_sum(count);
    if (left == 0 && lane_number() == 0) record[0] += count;
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      const long long a = top + 8 * i + line;
      const double sum = line_sum(first[i]);
      if (top == left && slot == 0 && a < spans.columns) record[1 + a] += sum;
#pragma unroll
      for (int j = 0; j < 2 * kGroups; ++j) {
        const long long b = left + j / 2 * 8 + 2 * slot + j % 2;
        if (a > b || b >= spans.columns) continue;
        second[a * spans.columns + b] += sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        second[b * spans.columns + a] = second[a * spans.columns + b];
      }
    }
  }

  // The whole warp calls visit(row, share), with another row in each slot. Spare slots weigh 0.
  template <class Visit>
  __device__ __forceinline__ void each_four_weighed(int component, int begin, int end,
                                                    Visit visit) const {
    const auto share_of = [&](long long row) {
      return row < end ? spans.tile[row * spans.stride + component] : 0.0;
    };
    double following = share_of(begin + lane_number());
    for (int top = begin; top < end; top += kWarp) {
      const double share = following;
      following = share_of(top + kWarp + lane_number());
      unsigned waiting = __ballot_sync(kAllLanes, share != 0);
      while (waiting) {
        unsigned mine = 0;
#pragma unroll
        for (int slot = 0; slot < 4; ++slot, waiting &= waiting - 1) {
          if (slot == lane_number() % 4) mine = waiting;
        }
        const int source = mine ? lowest_bit(mine) : 0;
        const double taken = __shfl_sync(kAllLanes, share, source);
        visit(top + source, mine ? taken : 0.0);
      }
    }
  }
};

// Ends a pass. `report`, in the host's memory, gets the sum over the spans of their `span_size`
// values, and then `subtotals` partial sums of the log-likelihoods. The records are left at 0 for
// the next pass. A block makes one sum for each lane, and its warps take turns at the terms.
struct FoldMoments {
  static constexpr int kThreads = 512;
  static constexpr int kWarps = kThreads / kWarp;
  const double* log_likelihoods;
  int rows;
  int subtotals;
  int spans;
  long long span_size;
  double* records;
  double* report;

  __device__ void run() const {
    const long long left = (long long)blockIdx.x * kWarp;
    const long long past = left - (span_size + kWarp - 1) / kWarp * kWarp;
    if (past >= 0) {
      sum_columns(log_likelihoods, rows, subtotals, past, report + span_size);
      return;
    }
    const long long size = spans * span_size;
    sum_columns(records, size, span_size, left, report);
    // Each thread clears what it read itself.
    for (long long at = first_term(size, span_size, left); at < size; at += kWarps * span_size) {
      records[at] = 0;
    }
  }

  // Takes `size` values as rows of `width`, and sums the block's columns, which begin at `left`.
  __device__ static void sum_columns(const double* values, long long size, long long width,
                                     long long left, double* sums) {
    __shared__ double of_warps[kWarps][kWarp];
    double sum = 0;
#pragma unroll 8
    for (long long at = first_term(size, width, left); at < size; at += kWarps * width) {
      sum += values[at];
    }
    of_warps[threadIdx.x / kWarp][lane_number()] = sum;
    __syncthreads();
    if (threadIdx.x >= kWarp || left + lane_number() >= width) return;
    for (int warp = 1; warp < kWarps; ++warp) sum += of_warps[warp][lane_number()];
    sums[left + lane_number()] = sum;
  }

  // A thread without a column starts at the end.
  __device__ static long long first_term(long long size, long long width, long long left) {
    const long long column = left + lane_number();
    return column < width ? threadIdx.x / kWarp * width + column : size;
  }
};
