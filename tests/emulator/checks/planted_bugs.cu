// Small kernels, each correct when `bug` is 0 and wrong in one way for every other value.
// The numbers are named in test_planted_bugs.py.
#include "common/common.cuh"

// Reverses 128 values through shared memory.
struct Mirror {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    __shared__ int staged[kThreads];
    const int t = threadIdx.x;
    if (bug != 1 || t != 5) staged[t + (bug == 2)] = values[t];
    if (bug == 3 && t >= 64) {
      __syncthreads();
    } else if (bug != 4) {
      __syncthreads();
    }
    out[t] = staged[kThreads - 1 - t];
  }
};

// Copies 127 values, so that the array ends short of its guard page.
struct Overrun {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    const int t = threadIdx.x;
    if (t >= 127 + (bug == 1)) return;
    if (bug != 2 || t != 9) out[t] = values[t + (bug == 3 ? 1000 : 0)];
    if (bug == 4) out[-1] = 0;
    if (bug == 5) out[t] = ((const int4*)(values + 1))->x;
    if (bug == 6) out[t] = t * (bug << 28) / 4;
    if (bug == 7) out[t] = values[t] / t;
    if (bug == 8) dynamic_shared()[600] = 0;
    if (bug == 9) dynamic_shared()[5000] = 0;
    if (bug == 10) out[t] = 1u << (t + 1);
    if (bug == 11) out[t] = int(1e10f * t);
  }
};

// Sums the values of each warp, in every lane.
struct WarpTotal {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    unsigned total = values[threadIdx.x];
    const unsigned half = lane_number() < 16 ? 0xffffu : 0xffff0000u;
    const unsigned mask = bug == 1 ? half : bug == 2 ? 0xffffu : kAllLanes;
    if (bug == 3 && lane_number() == 7) __syncthreads();
    if (bug == 4 && lane_number() == 7) __syncwarp();
    for (int step = 16; step; step /= 2) total += __shfl_xor_sync(mask, total, step);
    out[threadIdx.x] = total;
  }
};

// Passes each value to the next lane through shared memory.
struct PassAlong {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    __shared__ int staged[kThreads];
    const int t = threadIdx.x;
    staged[t] = values[t];
    if (bug != 1) __syncwarp();
    out[t] = staged[lane_number() ? t - 1 : t];
  }
};

// Adds all values to out[0].
struct Tally {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    const int value = values[threadIdx.x];
    if (bug == 2) {
      *out += value;
      return;
    }
    int seen;
    do {
      seen = *(volatile int*)out;
    } while (atomicCAS(out, seen, seen + value) != seen && bug != 1);
  }
};

// Every block adds the values to out[0] in shared memory, which it must clear for itself.
struct BlockTally {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    __shared__ int total;
    if (threadIdx.x == 0 && (bug != 1 || blockIdx.x == 0)) total = 0;
    __syncthreads();
    atomicAdd(&total, values[threadIdx.x]);
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (bug == 2 && blockIdx.x == 0) *out = 0;
    atomicAdd(out, atomicExch(&total, 0));
  }
};

// Thread 0 spins until the last thread has stored values[1] in out[0].
struct Handshake {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    volatile int* flag = out;
    if (threadIdx.x == kThreads - 1 && bug != 1) *flag = values[1];
    while (threadIdx.x == 0 && *flag == 0) {
    }
  }
};

// Reverses 32 chunks of four values with copy_async.
struct AsyncMirror {
  static constexpr int kThreads = 32;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
    int4* staged = (int4*)dynamic_shared();
    const int t = threadIdx.x;
    copy_async(staged + t + (bug == 1), values + 4 * t + (bug == 2));
    if (bug != 3) commit_copies();
    if (bug == 4) __syncthreads();
    bug == 5 ? wait_copies<1>() : wait_copies<0>();
    if (bug != 4) __syncthreads();
    ((int4*)out)[t] = staged[31 - t];
  }
};

// Copies 128 values in bulk.
struct BulkTransfer {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  int* out;

  __device__ void run() const {
#if __CUDA_ARCH__ == 900
    __shared__ unsigned long long arrival;
    if (threadIdx.x == 0) init_arrival(&arrival);
    if (bug != 1) __syncthreads();
    if (threadIdx.x == 0) {
      expect_bytes(&arrival, bug == 2 ? 1024 : 512);
      copy_bulk(dynamic_shared(), values, 512, &arrival);
      if (bug == 3) expect_bytes(&arrival, 512);
    }
    if (bug == 4) wait_arrival(&arrival, 1);
    if (bug != 4 && bug != 5) wait_arrival(&arrival, 0);
    out[threadIdx.x] = ((int*)dynamic_shared())[threadIdx.x];
    if (bug == 4) wait_arrival(&arrival, 0);
#endif
  }
};

// Adds a product of all-ones matrices, which is 16, to each value.
struct WarpgroupOnes {
  static constexpr int kThreads = 128;
  int bug;
  const int* values;
  float* out;

  __device__ void run() const {
#if __CUDA_ARCH__ == 900
    __shared__ __align__(1024) unsigned short ones[64 * 64];
    for (int i = threadIdx.x; i < 64 * 64; i += kThreads) ones[i] = to_half(1);
    __syncthreads();
    float sums[8][4] = {{float(values[threadIdx.x])}};
    if (bug != 1) begin_warpgroup_mma();
    warpgroup_mma(sums, ones, ones);
    if (bug != 2) commit_warpgroup_mma();
    if (bug == 3) ones[0] = 0;
    if (bug == 4) sums[1][0] = 0;
    bug == 5 ? wait_warpgroup_mma<1>() : wait_warpgroup_mma<0>();
    out[threadIdx.x] = sums[0][0];
#endif
  }
};
