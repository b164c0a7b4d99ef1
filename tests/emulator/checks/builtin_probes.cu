// Kernels that report what CUDA's built-ins return. Result i of thread t is out[i][t].
#include "common/common.cuh"

struct WarpBuiltins {
  static constexpr int kThreads = 32;
  const long long* values;
  long long* out;

  __device__ void run() const {
    const long long value = values[threadIdx.x];
    const unsigned own_parity = 0x55555555u << threadIdx.x % 2;
    const long long results[] = {
        __shfl_sync(kAllLanes, value, 37),
        __shfl_sync(kAllLanes, int(value), 3, 8),
        __shfl_up_sync(kAllLanes, value, 3, 16),
        __shfl_down_sync(kAllLanes, value, 3, 16),
        __shfl_xor_sync(kAllLanes, value, 9, 8),
        __ballot_sync(own_parity, value % 3 == 0),
        __any_sync(own_parity, threadIdx.x == 4),
        __all_sync(own_parity, threadIdx.x != 4),
        __match_any_sync(kAllLanes, value % 3),
#if __CUDA_ARCH__ >= 800
        __reduce_min_sync(kAllLanes, int(value)),
        __reduce_max_sync(kAllLanes, unsigned(value)),
        __reduce_add_sync(kAllLanes, unsigned(value)),
        __reduce_or_sync(own_parity, 1u << threadIdx.x),
#endif
    };
    for (int i = 0; i < sizeof results / 8; ++i) out[i * kThreads + threadIdx.x] = results[i];
  }
};

// The last 28 threads leave first, and are not waited for.
struct BlockVotes {
  static constexpr int kThreads = 128;
  int* out;

  __device__ void run() const {
    const int t = threadIdx.x;
    if (t >= 100) return;
    out[t] = __syncthreads_count(t % 10 == 0);
    out[100 + t] = __syncthreads_or(t == 99) + 2 * __syncthreads_or(0);
    out[200 + t] = __syncthreads_and(t != 99);
    out[300 + t] = __popc(__ballot_sync(kAllLanes, 1));
  }
};

struct BitBuiltins {
  static constexpr int kThreads = 32;
  const unsigned long long* values;
  unsigned long long* out;

  __device__ void run() const {
    const unsigned long long value = values[threadIdx.x];
    const unsigned low = value, high = value >> 32;
    const unsigned long long results[] = {
        unsigned(__popcll(value)),
        unsigned(__ffsll(value)),
        unsigned(__clz(low)),
        __brev(low),
        __funnelshift_l(low, high, 37),
        __funnelshift_r(low, high, 5),
        __byte_perm(low, high, 0x0527),
        __umulhi(low, high),
        __umul64hi(value, value),
    };
    for (int i = 0; i < sizeof results / 8; ++i) out[i * kThreads + threadIdx.x] = results[i];
  }
};

// Each operation is rounded down, then up.
struct DirectedRounding {
  static constexpr int kThreads = 32;
  const double* values;
  double* out;

  __device__ void run() const {
    const double value = values[threadIdx.x];
    const float x = value;
    const double results[] = {
        __double2float_rd(value),       __double2float_ru(value),
        __fadd_rd(x, 0x1p-20f),         __fadd_ru(x, 0x1p-20f),
        __fmul_rd(x, x),                __fmul_ru(x, x),
        __fmaf_rd(x, x, x),             __fmaf_ru(x, x, x),
        __fsqrt_rd(fabsf(x)),           __fsqrt_ru(fabsf(x)),
        double(__double2ll_rd(value)),  double(__double2ll_ru(value)),
    };
    for (int i = 0; i < sizeof results / 8; ++i) out[i * kThreads + threadIdx.x] = results[i];
  }
};

struct Atomics {
  static constexpr int kThreads = 64;
  const long long* values;
  long long* extremes;
  unsigned* bits;
  double* sums;

  __device__ void run() const {
    const long long value = values[thread_number()];
    atomicMin(extremes, value);
    atomicMax(extremes + 1, value);
    atomicOr(bits, 1u << threadIdx.x % 7);
    atomicAnd(bits + 1, ~(1u << threadIdx.x % 7));
    atomicAdd(sums, double(value));
    atomicAdd(sums + 1, min(0.5, __longlong_as_double(-1)));  // a NaN loses
  }
};

// Lists the threads of the grid in the order in which they took a ticket.
struct Tickets {
  static constexpr int kThreads = 64;
  int* taken;
  int* out;

  __device__ void run() const { out[atomicAdd(taken, 1)] = thread_number(); }
};

// Adds 16 equal products to 1.
struct SmallProducts {
  static constexpr int kThreads = 32;
  float a;
  float b;
  float* out;

  __device__ void run() const {
    const unsigned left = to_half(a) * 0x10001u, right = to_half(b) * 0x10001u;
    const unsigned fragment[4] = {left, left, left, left};
    float sums[4] = {1, 1, 1, 1};
    warp_mma(sums, fragment, right, right);
    if (threadIdx.x == 0) *out = sums[0];
  }
};
