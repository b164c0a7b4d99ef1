// Dot products of fp16 points on tensor cores, for one tile of 128 rows against a sweep of tiles.
//
// Points are stored in panels of 128 points by 64 coordinates, already in the swizzled layout that
// the matrix instructions read, so that a panel reaches shared memory by one linear copy. A block
// has four warps. Lane l of warp w holds sums[m][g][2 h + e] for row 64 m + 16 w + 8 h + l / 4 and
// column 8 g + 2 (l % 4) + e, with either engine.
#pragma once
#include "search/schedule.cuh"

constexpr int kPanelWidth = 64;
constexpr int kPointBytes = 2 * kPanelWidth;
constexpr int kPanelBytes = kTile * kPointBytes;

// Where in a panel a point's 16-byte word of eight coordinates lies.
__device__ __forceinline__ int panel_offset(int point, int word) {
  return point * kPointBytes + (word ^ (point & 7)) * 16;
}

// The row, within the tile, of this lane's sums[slot / 2][g][2 (slot % 2) + e].
__device__ __forceinline__ int row_of_slot(int slot) {
  return 64 * (slot / 2) + 16 * (threadIdx.x / kWarp) + 8 * (slot % 2) + lane_number() / 4;
}

// kColumns is 128, or 64 when there are no more points than that. Panels pass through a ring of
// kStages. With kResident the rows' panels are copied once and stay. kWarpgroups selects Hopper's
// bulk copies and wgmma in place of cp.async and mma.sync.
template <int kColumns, int kStages, bool kResident, bool kWarpgroups>
class ProductPipeline {
 public:
  using Sums = float[2][kColumns / 8][4];

  // The whole block must call every method. A block barrier must precede each call of multiply().
  __device__ ProductPipeline(const unsigned char* queries, const unsigned char* points, int panels,
                             const Sweep& sweep)
      : rows_(queries + (long long)sweep.row_tile * panels * kPanelBytes),
        points_(points),
        panels_(panels),
        ahead_(sweep) {
    if constexpr (kWarpgroups) {
      if (threadIdx.x == 0) {
        for (int stage = 0; stage < kStages; ++stage) init_arrival(arrival(stage));
      }
    }
    // Hopper refills a stage after its use, and starts a tile by refilling the last one.
    for (int stage = 0; stage < kStages - 1; ++stage) fetch();
  }

  // The shared memory that follows the pipeline's own.
  __device__ unsigned char* spare() const { return stage_base(kStages) + 128; }

  // Adds the products with the sweep's next tile to `sums`.
  __device__ __forceinline__ void multiply(Sums& sums) {
    if constexpr (kWarpgroups) {
      multiply_by_warpgroup(sums);
    } else {
      multiply_by_warps(sums);
    }
  }

  // Waits for what was fetched of the tiles that are left, so that another pipeline can follow.
  __device__ void close(int tiles_left) {
    if constexpr (kWarpgroups) {
      const int fetched = min(min(tiles_left, kStages) * panels_, kStages - 1);
      for (int panel = 0; panel < fetched; ++panel, next_stage()) {
        wait_arrival(arrival(stage_), parity_);
      }
      __syncthreads();  // nobody waits any more
      if (threadIdx.x == 0) {
        for (int stage = 0; stage < kStages; ++stage) end_arrival(arrival(stage));
      }
    } else {
      wait_copies<0>();
    }
  }

 private:
  static constexpr int kColumnBytes = kColumns * kPointBytes;
  static constexpr int kStageBytes = kColumnBytes + (kResident ? 0 : kPanelBytes);

  __device__ unsigned char* stage_base(int stage) const {
    return dynamic_shared() + (kResident ? panels_ * kPanelBytes : 0) + stage * kStageBytes;
  }

  __device__ unsigned char* row_panel(int stage, int panel) const {
    return kResident ? dynamic_shared() + panel * kPanelBytes : stage_base(stage) + kColumnBytes;
  }

  __device__ unsigned long long* arrival(int stage) const {
    return reinterpret_cast<unsigned long long*>(stage_base(kStages)) + stage;
  }

  template <int kBytes>
  __device__ static void copy(unsigned char* shared, const unsigned char* global) {
#pragma unroll 4
    for (int at = 0; at < kBytes; at += kTile * 16) {
      copy_async(shared + at + threadIdx.x * 16, global + at + threadIdx.x * 16);
    }
  }

  // Starts copying the next panel into the next stage, which nobody may be reading.
  __device__ __forceinline__ void fetch() {
    if (ahead_.steps > 0) {
      const bool with_rows = !kResident || first_tile_;
      const auto* rows = rows_ + (long long)fetch_panel_ * kPanelBytes;
      const auto* columns =
          points_ + ((long long)ahead_.column_tile * panels_ + fetch_panel_) * kPanelBytes;
      unsigned char* row_target = row_panel(fetch_stage_, fetch_panel_);
      if constexpr (kWarpgroups) {
        if (threadIdx.x == 0) {
          unsigned long long* barrier = arrival(fetch_stage_);
          expect_bytes(barrier, kColumnBytes + (with_rows ? kPanelBytes : 0));
          copy_bulk(stage_base(fetch_stage_), columns, kColumnBytes, barrier);
          if (with_rows) copy_bulk(row_target, rows, kPanelBytes, barrier);
        }
        __syncwarp();
      } else {
        copy<kColumnBytes>(stage_base(fetch_stage_), columns);
        if (with_rows) copy<kPanelBytes>(row_target, rows);
      }
      if (++fetch_stage_ == kStages) fetch_stage_ = 0;
      if (++fetch_panel_ == panels_) {
        fetch_panel_ = 0;
        first_tile_ = false;
        --ahead_.steps;
        ahead_.advance();
      }
    }
    // Empty groups keep the count that wait_copies relies on.
    if constexpr (!kWarpgroups) commit_copies();
  }

  __device__ void next_stage() {
    if (++stage_ == kStages) stage_ = 0, parity_ ^= 1;
  }

  __device__ __forceinline__ void multiply_by_warps(Sums& sums) {
    constexpr int kUnrolled = __CUDA_ARCH__ < 800 ? 1 : 2;  // more would spill registers
    const int lane = lane_number(), warp = threadIdx.x / kWarp;
    for (int panel = 0; panel < panels_; ++panel, next_stage()) {
      if constexpr (kStages == 1) {
        __syncthreads();  // the only stage has been read
        fetch();
      }
      wait_copies<kStages == 1 ? 0 : kStages - 2>();
      __syncthreads();  // this stage is complete, and the one before it has been read
      if constexpr (kStages > 1) fetch();
      const unsigned char *rows = row_panel(stage_, panel), *columns = stage_base(stage_);
#pragma unroll kUnrolled
      for (int word = 0; word < kPanelWidth / 8; word += 2) {
        unsigned a[2][4], b[4];
#pragma unroll
        for (int m = 0; m < 2; ++m) {
          load_matrices(a[m],
                        rows + panel_offset(64 * m + 16 * warp + lane % 16, word + lane / 16));
        }
#pragma unroll
        for (int g = 0; g < kColumns / 8; g += 2) {
          const int point = 8 * g + lane % 8 + lane / 16 * 8;
          load_matrices(b, columns + panel_offset(point, word + lane / 8 % 2));
#pragma unroll
          for (int m = 0; m < 2; ++m) {
            warp_mma(sums[m][g], a[m], b[0], b[1]);
            warp_mma(sums[m][g + 1], a[m], b[2], b[3]);
          }
        }
      }
    }
  }

  __device__ __forceinline__ static void pin(Sums& sums) {
#pragma unroll
    for (int at = 0; at < kColumns; ++at) {
      pin_register(sums[at / (kColumns / 2)][at / 4 % (kColumns / 8)][at % 4]);
    }
  }

  __device__ __forceinline__ void multiply_by_warpgroup(Sums& sums) {
    static_assert(kStages > 1, "one stage is read while the one before it is refilled");
    pin(sums);
    for (int panel = 0; panel < panels_; ++panel, next_stage()) {
      wait_arrival(arrival(stage_), parity_);
      const unsigned char *rows = row_panel(stage_, panel), *columns = stage_base(stage_);
      begin_warpgroup_mma();
#pragma unroll
      for (int at = 0; at < kPointBytes; at += 32) {
        warpgroup_mma(sums[0], rows + at, columns + at);
        warpgroup_mma(sums[1], rows + kPanelBytes / 2 + at, columns + at);
      }
      commit_warpgroup_mma();
      // The stage before this one has been read: for the first panel by the caller's barrier.
      wait_warpgroup_mma<1>();
      if (panel > 0) __syncthreads();
      fetch();
    }
    wait_warpgroup_mma<0>();
    pin(sums);
  }

  const unsigned char* rows_;
  const unsigned char* points_;
  int panels_;
  Sweep ahead_;
  bool first_tile_ = true;
  int fetch_panel_ = 0;
  int fetch_stage_ = 0;
  int stage_ = 0;
  unsigned parity_ = 0;
};
