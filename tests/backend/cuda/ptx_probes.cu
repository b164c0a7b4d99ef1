// One small kernel for each group of wrappers in common/ptx.cuh. Each runs as a single block.
#include "common/common.cuh"

struct ConvertHalves {
  static constexpr int kThreads = 256;
  const float* values;
  int count;
  unsigned short* halves;
  float* restored;

  __device__ void run() const {
    for (int i = threadIdx.x; i < count; i += kThreads) {
      halves[i] = to_half(values[i]);
      restored[i] = from_half(halves[i]);
    }
  }
};

// Lane l names row rows[l] of a 32x8 matrix, and reports its four registers.
struct LoadMatrices {
  static constexpr int kThreads = 32;
  const unsigned short* matrix;
  const int* rows;
  unsigned* registers;

  __device__ void run() const {
    __shared__ uint4 staged[32];
    staged[threadIdx.x] = ((const uint4*)matrix)[threadIdx.x];
    __syncwarp();
    unsigned out[4];
    load_matrices(out, &staged[rows[threadIdx.x]]);
    for (int i = 0; i < 4; ++i) registers[4 * threadIdx.x + i] = out[i];
  }
};

// sums (16x8) += a (16x16) * transpose of b (8x16).
struct WarpProduct {
  static constexpr int kThreads = 32;
  const unsigned short* a;
  const unsigned short* b;
  float* sums;

  __device__ void run() const {
    const int row = threadIdx.x / 4, pair = threadIdx.x % 4;
    const unsigned* left = (const unsigned*)a + 8 * row + pair;
    const unsigned* right = (const unsigned*)b + 8 * row + pair;
    const unsigned fragment[4] = {left[0], left[64], left[4], left[68]};
    float* mine = sums + 8 * row + 2 * pair;
    float tile[4] = {mine[0], mine[1], mine[64], mine[65]};
    warp_mma(tile, fragment, right[0], right[4]);
    for (int i = 0; i < 4; ++i) mine[i / 2 * 64 + i % 2] = tile[i];
  }
};

// sums (16x8) += a (16x4) * transpose of b (8x4).
struct DoubleProduct {
  static constexpr int kThreads = 32;
  const double* a;
  const double* b;
  double* sums;

  __device__ void run() const {
    double* mine = sums + 2 * threadIdx.x;
    double tile[4] = {mine[0], mine[1], mine[64], mine[65]};
    warp_mma_double(tile, a[threadIdx.x], a[threadIdx.x + 32], b[threadIdx.x]);
    for (int i = 0; i < 4; ++i) mine[i / 2 * 64 + i % 2] = tile[i];
  }
};

// Reverses each of two runs of 64 chunks of 16 bytes, reading one while the other is in flight.
struct StagedCopy {
  static constexpr int kThreads = 64;
  const unsigned* source;
  unsigned* target;
  unsigned* misalignment;

  __device__ void run() const {
    uint4* staged = (uint4*)dynamic_shared();
    const int t = threadIdx.x;
    for (int stage = 0; stage < 2; ++stage) {
      copy_async(staged + 64 * stage + t, (const uint4*)source + 64 * stage + t);
      commit_copies();
    }
    wait_copies<1>();
    __syncthreads();
    ((uint4*)target)[t] = staged[63 - t];
    wait_copies<0>();
    __syncthreads();
    ((uint4*)target)[64 + t] = staged[127 - t];
    if (t == 0) *misalignment = shared_address(staged) % 1024;
  }
};

// Copies three runs of 128 words through one buffer, each in two pieces.
struct BulkCopy {
  static constexpr int kThreads = 128;
  const unsigned* source;
  unsigned* target;

  __device__ void run() const {
#if __CUDA_ARCH__ == 900
    __shared__ unsigned long long arrival;
    unsigned* staged = (unsigned*)dynamic_shared();
    if (threadIdx.x == 0) init_arrival(&arrival);
    for (int phase = 0; phase < 3; ++phase) {
      __syncthreads();  // the barrier exists, and the buffer has been read
      if (threadIdx.x == 0) {
        expect_bytes(&arrival, 512);
        copy_bulk(staged, source + 128 * phase, 128, &arrival);
        copy_bulk(staged + 32, source + 128 * phase + 32, 384, &arrival);
      }
      wait_arrival(&arrival, phase % 2);
      target[128 * phase + threadIdx.x] = staged[threadIdx.x];
    }
#endif
  }
};

// sums (128 x 8 kGroups) += a (128x64) * transpose of b (8 kGroups x 64), on two warpgroups.
// `operands` holds a and then b, already swizzled.
template <int kGroups>
struct WarpgroupProduct {
  static constexpr int kThreads = 256;
  const unsigned short* operands;
  float* sums;

  __device__ void run() const {
#if __CUDA_ARCH__ == 900
    constexpr int kColumns = 8 * kGroups, kBytes = 128 * (128 + kColumns);
    unsigned char* staged = dynamic_shared();
    unsigned long long* arrival = (unsigned long long*)(staged + kBytes);
    if (threadIdx.x == 0) {
      init_arrival(arrival);
      expect_bytes(arrival, kBytes);
      copy_bulk(staged, operands, kBytes, arrival);
    }
    __syncthreads();
    wait_arrival(arrival, 0);

    const int row = threadIdx.x / kWarp * 16 + lane_number() / 4;
    float* mine = sums + row * kColumns + lane_number() % 4 * 2;
    float tile[kGroups][4];
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      tile[i / 4][i % 4] = mine[i % 4 / 2 * 8 * kColumns + i / 4 * 8 + i % 2];
      pin_register(tile[i / 4][i % 4]);
    }
    const unsigned char* a = staged + threadIdx.x / 128 * 64 * 128;
    begin_warpgroup_mma();
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      warpgroup_mma(tile, a + 32 * step, staged + 128 * 128 + 32 * step);
      commit_warpgroup_mma();
      wait_warpgroup_mma<1>();
    }
    wait_warpgroup_mma<0>();
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      pin_register(tile[i / 4][i % 4]);
      mine[i % 4 / 2 * 8 * kColumns + i / 4 * 8 + i % 2] = tile[i / 4][i % 4];
    }
#endif
  }
};
