// One tile's scores in the registers of search/product_pipeline.cuh, and the shuffles that bring
// them to the lane that owns each row.
//
// Each quad of lanes holds the scores of four rows, its slots, and lane q of the quad owns slot q.
#pragma once
#include "common/norms.cuh"

// The columns of one tile for one row: bit 2 g + e of word x is column 8 g + 2 (q ^ x) + e, where
// q is the owner's place in its quad.
struct TileMask {
  unsigned words[4] = {};

  __device__ bool any() const { return words[0] | words[1] | words[2] | words[3]; }

  __device__ int count() const {
    return __popc(words[0]) + __popc(words[1]) + __popc(words[2]) + __popc(words[3]);
  }

  __device__ static int column(int x, int bit) {
    return 8 * (bit / 2) + 2 * (threadIdx.x % 4 ^ x) + bit % 2;
  }
};

// Moves values[q ^ x] to values[x], where q is this lane's place in its quad.
__device__ __forceinline__ void order_for_owner(unsigned (&values)[4]) {
  const auto swap_if = [](bool condition, unsigned& a, unsigned& b) {
    const unsigned first = condition ? b : a;
    b = condition ? a : b;
    a = first;
  };
  swap_if(threadIdx.x & 1, values[0], values[1]);
  swap_if(threadIdx.x & 1, values[2], values[3]);
  swap_if(threadIdx.x & 2, values[0], values[2]);
  swap_if(threadIdx.x & 2, values[1], values[3]);
}

// Turns one value for each of the quad's rows into the four lanes' values for this lane's row.
__device__ __forceinline__ void hand_to_owners(unsigned (&values)[4]) {
  order_for_owner(values);
#pragma unroll
  for (int x = 1; x < 4; ++x) values[x] = __shfl_xor_sync(kAllLanes, values[x], x);
}

// The reverse: each owner's value, for all four rows of the quad.
__device__ __forceinline__ Vector<float, 4> from_owners(float value) {
  Vector<float, 4> values;
#pragma unroll
  for (int slot = 0; slot < 4; ++slot) values.at[slot] = __shfl_sync(kAllLanes, value, slot, 4);
  return values;
}

template <int kGroups>
struct Scores {
  float sums[2][kGroups][4];

  __device__ float& at(int slot, int bit) {
    return sums[slot / 2][bit / 2][slot % 2 * 2 + bit % 2];
  }

  __device__ __forceinline__ void start(const Vector<float, 4>& rows, const float* columns) {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const float2 pair = *reinterpret_cast<const float2*>(columns + 8 * g + threadIdx.x % 4 * 2);
#pragma unroll
      for (int slot = 0; slot < 4; ++slot) {
        at(slot, 2 * g) = rows.at[slot] + pair.x;
        at(slot, 2 * g + 1) = rows.at[slot] + pair.y;
      }
    }
  }

  // A bit for each slot that has a non-negative score somewhere in the warp.
  // Half an instruction for each score.
  __device__ __forceinline__ unsigned slots_with_candidates() {
    int signs[4] = {-1, -1, -1, -1};
#pragma unroll
    for (int k = 0; k < 8 * kGroups; ++k) signs[k % 4] &= __float_as_int(at(k % 4, k / 4));
    unsigned slots = 0;
#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      slots |= __any_sync(kAllLanes, signs[slot] >= 0) ? 1u << slot : 0;
    }
    return slots;
  }

  // The owned row's columns for which change(slot, score) is non-negative. `owners` is the same
  // across the warp, and a slot is passed over unless it has the bit of some lane that owns it.
  template <class Change>
  __device__ __forceinline__ TileMask mask(unsigned owners, Change change) {
    TileMask result;
#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      if (!(owners & 0x11111111u << slot)) continue;
      unsigned negative[2] = {~0u, 0};  // two chains, which halves the latency
#pragma unroll
      for (int k = 2 * kGroups - 1; k >= 0; --k) {
        const float value = change(slot, at(slot, k % 2 ? kGroups + k / 2 : k / 2));
        negative[1 - k % 2] = __funnelshift_l(__float_as_uint(value), negative[1 - k % 2], 1);
      }
      result.words[slot] = ~(negative[0] << kGroups | negative[1]);
    }
    hand_to_owners(result.words);
    return result;
  }

  __device__ __forceinline__ TileMask at_least(unsigned owners, float score) {
    const Vector<float, 4> least = from_owners(score);
    return mask(owners, [&](int slot, float value) { return value - least.at[slot]; });
  }

  // The owned row's highest score if all are negative, and otherwise a non-negative one. Taken on
  // the bits, because Hopper has a three-way minimum for integers only.
  __device__ __forceinline__ float best() {
    unsigned bits[4] = {~0u, ~0u, ~0u, ~0u};
#pragma unroll
    for (int k = 0; k < 8 * kGroups; ++k) {
      bits[k % 4] = min(bits[k % 4], __float_as_uint(at(k % 4, k / 4)));
    }
    hand_to_owners(bits);
    return __uint_as_float(min(min(bits[0], bits[1]), min(bits[2], bits[3])));
  }
};
