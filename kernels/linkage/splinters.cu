// DIANA's splinter groups, in all clusters at once. The point that gains most moves to its
// cluster's splinter group, for as long as some point gains.
//
// Each move depends on the one before, and a launch for each would leave the card idle. So one
// block guesses several moves from a few promising points (PlanMoves), every point checks whether
// it should have gone first (CheckMoves), and the moves before the first wrong guess are made
// (MakeMoves). The first guess is always right.
#include "common/blocks.cuh"
#include "common/float64.cuh"
#include "linkage/dissimilarities.cuh"

constexpr int kPlanLength = 32;

struct Move {
  double gain;
  int position;

  __device__ bool beats(Move other) const {
    return gain > other.gain || (gain == other.gain && position < other.position);
  }
};

struct Splinters {
  const int* clusters;   // for each position
  const double* totals;  // its summed distance to the whole cluster
  double* inward;        // and to the splinter
  bool* moved;
  const int* starts;  // for each cluster
  int* made;          // the moves before this plan
  int* planned;
  int* confirmed;  // -1 once the cluster is finished
  int* positions;  // kPlanLength for each cluster
  double* gains;

  // The mean distance to the rest minus that to the splinter, which holds `count` points.
  __device__ static double gain(double total, double inward, int count, int size) {
    return (total - inward) / (size - count - 1) - (count ? inward / count : 0);
  }

  __device__ int size(int cluster) const { return starts[cluster + 1] - starts[cluster]; }
  __device__ long long entry(int cluster, int step) const {
    return (long long)cluster * kPlanLength + step;
  }
};

// A block for each cluster. Each thread enters the best of the points that it strides over.
template <class Dissimilarities>
struct PlanMoves {
  Dissimilarities points;
  Splinters state;

  static constexpr int kThreads = 256;

  __device__ static Move best_of_block(Move own) {
    const auto larger = [](double a, double b) { return max(a, b); };
    const double gain = across_block<kThreads>(own.gain, larger);
    const int position = own.gain == gain ? own.position : kIntMax;
    return {gain, across_block<kThreads>(position, [](int a, int b) { return min(a, b); })};
  }

  __device__ void run() const {
    const int cluster = blockIdx.x, size = state.size(cluster), start = state.starts[cluster];
    if (state.confirmed[cluster] < 0) return;
    const int made = state.made[cluster] + state.confirmed[cluster];
    const Move none{-infinity(), kIntMax};
    Move own = none;
#pragma unroll 4
    for (int s = threadIdx.x; s < size; s += kThreads) {
      const int i = start + s;
      const Move move{Splinters::gain(state.totals[i], state.inward[i], made, size), i};
      if (!state.moved[i] && move.beats(own)) own = move;
    }
    const bool entered = own.position != kIntMax;
    const double total = entered ? state.totals[own.position] : 0;
    double inward = entered ? state.inward[own.position] : 0;
    int step = 0;
    for (; step < kPlanLength && made + step < size - 1; ++step) {
      const Move best = best_of_block(own);
      if (made + step > 0 && !(best.gain > 0)) break;
      if (own.position == best.position) {
        state.positions[state.entry(cluster, step)] = best.position;
        state.gains[state.entry(cluster, step)] = best.gain;
        own = none;
      } else if (own.position != kIntMax) {
        inward += distance_between(points, own.position, best.position);
        own.gain = Splinters::gain(total, inward, made + step + 1, size);
      }
    }
    __syncthreads();  // every thread has read the counts
    if (threadIdx.x > 0) return;
    state.made[cluster] = made;
    state.planned[cluster] = step;
    state.confirmed[cluster] = step > 0 ? step : -1;
  }
};

// A thread for each position. Any order of the atomics leaves the earliest wrong step.
template <class Dissimilarities>
struct CheckMoves {
  Dissimilarities points;
  Splinters state;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= points.n || state.moved[i]) return;
    const int cluster = state.clusters[i], size = state.size(cluster), made = state.made[cluster];
    const int* plan = state.positions + state.entry(cluster, 0);
    const double* gains = state.gains + state.entry(cluster, 0);
    const double total = state.totals[i];
    double inward = state.inward[i];
    // Further distances only lower a gain, and further moves only raise its bound, also as rounded.
    const int steps = state.planned[cluster];
    if (steps < 2) return;
    const double most = Splinters::gain(greater(total, inward), inward, made + steps - 1, size);
    bool rivals = false;
    for (int s = 1; s < steps; ++s) rivals |= !less(most, gains[s]);
    if (!rivals) return;
    const auto check_next = [&](int s, double distance) {
      if (plan[s] == i) return false;
      inward += distance;
      const Move own{Splinters::gain(total, inward, made + s + 1, size), (int)i};
      if (!own.beats({gains[s + 1], plan[s + 1]})) return true;
      atomicMin(state.confirmed + cluster, s + 1);
      return false;
    };
    const auto planned = [&](int s) { return plan[s]; };
    for_each_distance(points, i, steps - 1, planned, check_next);
  }
};

// A thread for each position.
template <class Dissimilarities>
struct MakeMoves {
  Dissimilarities points;
  Splinters state;

  static constexpr int kThreads = 128;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= points.n || state.moved[i]) return;
    const int cluster = state.clusters[i];
    const int* plan = state.positions + state.entry(cluster, 0);
    double inward = state.inward[i];
    const auto make = [&](int s, double distance) {
      inward += distance;
      if (plan[s] == i) state.moved[i] = true;
      return true;
    };
    for_each_distance(points, i, state.confirmed[cluster], [&](int s) { return plan[s]; }, make);
    state.inward[i] = inward;
  }
};
