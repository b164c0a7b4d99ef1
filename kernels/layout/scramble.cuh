// Random numbers from counters, so that no thread depends on the draws of another.
#pragma once
#include "common/common.cuh"

// The finaliser of MurmurHash3.
__device__ __forceinline__ unsigned scramble(unsigned number, unsigned key) {
  unsigned x = number * 0x9E3779B9u + key;
  x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
  x = (x ^ (x >> 13)) * 0xC2B2AE35u;
  return x ^ (x >> 16);
}
