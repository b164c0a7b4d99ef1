// The true distances of gpuclust/backend/interface/linkage.py, from one position to a few others at once.
//
// Neighbouring threads should pass neighbouring positions i and the same others, so that each load
// is either coalesced or shared.
#pragma once
#include "common/norms.cuh"
#include "distances/segments.cuh"

enum class Form { kReduced, kRoot, kHalf, kArc };

template <class Norm>
struct PointDissimilarities {
  Norm norm;
  const double* columns;
  int n;
  int width;
  double p;
  int form;

  __device__ double length_of(double reduced) const {
    if (Form(form) == Form::kReduced) return reduced;
    if (Form(form) == Form::kHalf) return min(reduced / 2, 2.0);
    if (Form(form) == Form::kArc) return Arc{}(reduced);
    if (p == 2) return sqrt(reduced);
    return p == 1 || p == infinity() ? reduced : real_power(reduced, 1 / p);
  }

  template <int kCount>
  __device__ __forceinline__ void measure(int i, const int (&others)[kCount],
                                          double (&lengths)[kCount]) const {
#pragma unroll
    for (int c = 0; c < kCount; ++c) lengths[c] = 0;
#pragma unroll(kCount == 1 ? 8 : 2)
    for (int k = 0; k < width; ++k) {
      const double* column = columns + (long long)k * n;
      const double x = column[i];
#pragma unroll
      for (int c = 0; c < kCount; ++c) lengths[c] = norm.add(lengths[c], x - column[others[c]]);
    }
#pragma unroll
    for (int c = 0; c < kCount; ++c) lengths[c] = length_of(lengths[c]);
  }
};

struct GivenDissimilarities {
  const double* matrix;
  const int* rows;
  int n;
  long long pitch;

  template <int kCount>
  __device__ __forceinline__ void measure(int i, const int (&others)[kCount],
                                          double (&lengths)[kCount]) const {
#pragma unroll
    for (int c = 0; c < kCount; ++c) lengths[c] = matrix[rows[others[c]] * pitch + rows[i]];
  }
};

template <class Dissimilarities>
__device__ __forceinline__ double length_between(const Dissimilarities& pairs, int i, int j) {
  double length[1];
  pairs.measure(i, {j}, length);
  return length[0];
}

constexpr int kLengthsAtOnce = 8;

// Calls visit(s, length from i to other(s)) for s = 0 ... count - 1, until it returns false.
template <class Dissimilarities, class Other, class Visit>
__device__ __forceinline__ void for_each_length(const Dissimilarities& pairs, int i, int count, Other other,
                                                Visit visit) {
  for (int first = 0; first < count; first += kLengthsAtOnce) {
    int others[kLengthsAtOnce];
    double lengths[kLengthsAtOnce];
#pragma unroll
    for (int c = 0; c < kLengthsAtOnce; ++c) others[c] = other(min(first + c, count - 1));
    pairs.measure(i, others, lengths);
#pragma unroll
    for (int c = 0; c < kLengthsAtOnce; ++c) {
      if (first + c >= count || !visit(first + c, lengths[c])) return;
    }
  }
}
