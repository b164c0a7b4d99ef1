// Rounds points to the fp16 panels of product_pipeline.cuh, with the terms of product_bound.cuh.
//
// Eight lanes share a point and each writes one 16-byte word of every panel. The launch covers
// whole tiles, and points and coordinates past the end are zero.
#include "common/norms.cuh"
#include "search/product_bound.cuh"
#include "search/product_pipeline.cuh"

template <class T>
struct PackHalves : PlainKernel {
  const T* values;
  int n;
  int width;
  const T* center;  // padded to whole panels
  double scale;
  float slack;
  unsigned char* panels;
  float* squares;
  float* residuals;
  float* largest;  // of the residuals, and of the squares

  // Eight centred coordinates from k on.
  __device__ Vector<T, 8> centered(long long i, int k) const {
    Vector<T, 8> loaded = {};
    if (i >= n || k >= width) return loaded;
    const T* first = values + i * width + k;
    if (k + 8 <= width && is_aligned(first)) {
      loaded = load_vector<8>(first);
    } else {
#pragma unroll
      for (int e = 0; e < 8; ++e) loaded.at[e] = k + e < width ? first[e] : 0;
    }
    const auto middle = load_vector<8>(center + k);
#pragma unroll
    for (int e = 0; e < 8; ++e) loaded.at[e] -= middle.at[e];
    return loaded;
  }

  // Positive floats order like their bits. An old value read here only costs an atomic.
  __device__ static void raise(float* maximum, float value) {
    const float most = warp_max(value);
    if (lane_number() == 0 && most > *maximum) {
      atomicMax(reinterpret_cast<int*>(maximum), __float_as_int(most));
    }
  }

  __device__ void run() const {
    const long long i = thread_number() / 8;
    const int word = threadIdx.x % 8, count = (width - 1) / kPanelWidth + 1;
    const T factor = scale;
    float square = 0, moved = 0;
    for (int panel = 0; panel < count; ++panel) {
      const auto loaded = centered(i, panel * kPanelWidth + word * 8);
      Vector<unsigned short, 8> halves;
#pragma unroll
      for (int e = 0; e < 8; ++e) {
        const float value = min(max((float)(loaded.at[e] * factor), -kClamp), kClamp);
        // Denormals are dropped here, so it does not matter what the tensor cores make of them.
        halves.at[e] = to_half(fabsf(value) < kSmallestNormalHalf ? 0.f : value);
        const float rounded = from_half(halves.at[e]);
        square = fmaf(rounded, rounded, square);
        moved = fmaf(value - rounded, value - rounded, moved);
      }
      const auto at = (i / kTile * count + panel) * kPanelBytes + panel_offset(i % kTile, word);
      *reinterpret_cast<Vector<unsigned short, 8>*>(panels + at) = halves;
    }
    for (int step = 1; step < 8; step *= 2) {
      square += __shfl_xor_sync(kAllLanes, square, step);
      moved += __shfl_xor_sync(kAllLanes, moved, step);
    }
    // The second term is the rounding to float before that to fp16; the third covers underflow.
    const float residual = sqrtf(moved) * (1 + slack) + 0x1p-22f * sqrtf(square) + 0x1p-20f;
    if (word == 0) squares[i] = square, residuals[i] = residual;
    raise(largest, residual);
    raise(largest + 1, square);
  }
};
