// The Graph of backend/interface/community.py, and the hash tables that sum its weights by key.
#pragma once
#include "common/common.cuh"

struct GraphRows {
  const long long* offsets;
  const int* targets;
  const long long* weights;
  const long long* degrees;
  int n;
};

// Whole numbers give the same sum in any order, so no result depends on which thread comes first.
__device__ __forceinline__ void add_weight(long long* sum, long long weight) {
  atomicAdd((unsigned long long*)sum, (unsigned long long)weight);
}

// Adds a weight to a key's slot by linear probing, and tells whether the key is new. A free slot
// has the key -1 and the sum 0, and there must be more slots than keys. Keys never change once set.
template <class Key>
__device__ __forceinline__ bool add_by_key(Key* keys, long long* sums, long long slots, Key key,
                                           long long weight) {
  long long slot = __umul64hi(key * 0x9e3779b97f4a7c15ull, slots);
  while (true) {
    const Key held = atomicCAS(keys + slot, Key(-1), key);
    if (held == Key(-1) || held == key) {
      add_weight(sums + slot, weight);
      return held != key;
    }
    if (++slot == slots) slot = 0;
  }
}
