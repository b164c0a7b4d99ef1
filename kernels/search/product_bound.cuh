// Bounds on the exact distance of two points, from the dot product of their fp16 copies.
//
// Points are centred, scaled by a power of two, clamped to +-kClamp and rounded to fp16; lengths
// here are in those units. Clamping never lengthens a distance. Each point keeps its residual, a
// bound on how far rounding moved it, and the triangle inequality does the rest.
//
// With x and y the rounded points, d their distance and c the slack, the tensor cores compute
//     score = x.y - (1 - c) (|x|^2 + |y|^2) / 2 + (1 + c) t^2 / 2
// for a threshold t, or t = 0. Allowing (width + 8) 2^-23 of the terms' magnitudes for their
// accumulation, which the self-test checks, and a little more for the arithmetic below,
//     (t^2 - d^2) / 2 <= score <= (t^2 - d^2) / 2 + c (|x|^2 + |y|^2 + t^2).
// Since |y| <= |x| + d, the bounds need nothing of y, and an outlier weakens only its own row.
//
// Two scores of one row can be compared more closely, because the row's own term is the same
// number in both. With L the greatest length of a column, and r and s the residuals of the row and
// of any column, a score differs from a constant less half the exact squared distance by
//     at most c (|x| + L)^2 / 4 either way for the accumulation,
//     0 to 0.6 c L^2 for the column's term, and
//     at most r L + s (|x| + L) either way for rounding the points.
// That decides among centres that lie far closer to each other than to the points.
#pragma once
#include "common/common.cuh"

constexpr float kClamp = 32768.f;
constexpr float kSmallestNormalHalf = 0x1p-14f;
// A term of this size rules a pair out whatever the rest of its score is.
constexpr float kNever = 1e30f;

// Rounded points: whole tiles of panels, and for each point |x|^2 and its residual.
struct Halves {
  const unsigned char* panels;
  const float* squares;
  const float* residuals;
  const float* largest;  // of the residuals, and of the squares
};

// The bounds for one query row. A `reach` is a limit as a length in these units.
class RowBound {
 public:
  __device__ RowBound(const Halves& queries, int i, const Halves& points, int width, float slack)
      : square_(queries.squares[i]),
        residual_(queries.residuals[i]),
        largest_residual_(points.largest[0]),
        length_(sqrtf(square_) * (1 + slack) + residual_),
        root_width_(sqrtf((float)width)),
        slack_(slack) {}

  // The score's term for a point with this |x|^2.
  __device__ static float term(float square, float slack) { return -0.5f * (1 - slack) * square; }
  __device__ float own_term() const { return term(square_, slack_); }

  // The threshold's term, with which every column within reach scores 0 or more.
  __device__ float threshold_term(float reach) const {
    if (reach < 0) return -kNever;
    const float threshold = min(reach + moved(reach), 2.01f * kClamp * root_width_);
    return 0.5f * (1 + slack_) * threshold * threshold;
  }

  // The score, threshold included, from which a column is certainly within reach.
  __device__ float sure_score(float reach) const {
    const float unclamped = min(reach, 0.99f * kClamp - length_);
    const float inner = unclamped - moved(unclamped);
    if (unclamped <= 0 || inner <= 0) return kNever;
    return threshold_term(reach) * (1 + 2 * slack_) - 0.5f * (1 - 5 * slack_) * inner * inner +
           3 * slack_ * square_;
  }

  // A reach that holds the column which has this score without a threshold.
  __device__ float reach_of(float score) const {
    const float rounded = sqrtf(max(6 * slack_ * square_ - 2 * score, 0.f) * (1 + 6 * slack_));
    return length_ + rounded < 0.99f * kClamp ? rounded + moved(rounded) : kNever;
  }

  // How far the score of the nearest column can lie below that of any other.
  __device__ float margin(const Halves& points) const {
    const float longest = sqrtf(points.largest[1]) * (1 + slack_) + largest_residual_;
    const float both = length_ + longest;
    if (both >= 0.99f * kClamp) return kNever;
    const float rounding = residual_ * longest + largest_residual_ * both;
    return slack_ * (0.5f * both * both + 0.6f * longest * longest) + 2.01f * rounding;
  }

 private:
  // How far rounding can have moved this row and a column within `reach` of it, together.
  __device__ float moved(float reach) const {
    const float worst = 1.01f * (0x1p-11f * (length_ + reach) + kSmallestNormalHalf * root_width_);
    return residual_ + min(largest_residual_, worst);
  }

  float square_;
  float residual_;
  float largest_residual_;
  float length_;
  float root_width_;
  float slack_;
};
