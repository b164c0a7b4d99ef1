// The sub-rounds of the Leiden method: one kernel chooses labels, and the next applies them. One
// thread for each vertex; the lanes of a warp then share the row of each of their vertices in turn.
#include "common/float64.cuh"
#include "community/graph.cuh"

constexpr int kSubRounds = 8;  // SUB_ROUNDS
constexpr unsigned char kNoTurn = 255;

struct VertexSweep {
  GraphRows graph;
  int* labels;
  int* chosen;
  long long* totals;
  unsigned char* turns;  // each vertex's sub-round
  const int* within;     // in the refinement, the communities that it splits; otherwise null
  int* visited;          // the last step in which each vertex chose; null in the refinement
  int* disturbed;        // the last step in which a move disturbed it; likewise
  double penalty;

  __device__ bool has_turn(long long v, int step) const {
    return v < graph.n && turns[v] == (step - 1) % kSubRounds;
  }
};

// Starts a sweep. The hash is `sub_round` of the interface.
struct DealVertices : PlainKernel {
  VertexSweep sweep;
  unsigned seed;

  __device__ void run() const {
    const long long v = thread_number();
    if (v >= sweep.graph.n) return;
    unsigned mixed = (unsigned)v + seed * 0x61c88647u;
    mixed = (mixed ^ mixed >> 16) * 0x21f0aaadu;
    mixed = (mixed ^ mixed >> 15) * 0x735a2d97u;
    const bool due = sweep.within || sweep.disturbed[v] >= sweep.visited[v];
    sweep.turns[v] = due ? __umulhi(mixed, kSubRounds) : kNoTurn;
  }
};

// The best of the communities, other than a vertex's own, that one lane has looked at.
struct Candidate {
  double gain;
  int label;

  __device__ void offer(double other_gain, int other) {
    if (less(gain, other_gain) || (equal(gain, other_gain) && other < label)) {
      gain = other_gain, label = other;
    }
  }
};

// Steps count the sub-rounds of all sweeps from 1. Nothing that a choice reads is written here.
struct ChooseLabels {
  static constexpr int kThreads = 128;
  static constexpr int kShortRow = 64;  // compared all against all, in shared memory
  VertexSweep sweep;
  int* keys;  // two slots of a hash table for each entry, which only longer rows use
  long long* sums;
  int step;

  __device__ void run() const {
    const long long v = thread_number();
    const bool acts = sweep.has_turn(v, step) &&
                      (!sweep.within || sweep.totals[v] == sweep.graph.degrees[v]);
    for (unsigned lanes = __ballot_sync(kAllLanes, acts); lanes; lanes &= lanes - 1) {
      choose(v - lane_number() + lowest_bit(lanes));
    }
  }

  __device__ void choose(int v) const {
    const long long start = sweep.graph.offsets[v];
    const int length = sweep.graph.offsets[v + 1] - start, own = sweep.labels[v];
    const long long degree = sweep.graph.degrees[v];
    const auto gain = [&](long long weight, long long total) {
      return (double)weight - sweep.penalty * ((double)degree * (double)total);
    };
    Candidate best = {-infinity(), kIntMax};
    long long at_home = 0;
    const auto offer = [&](int label, long long weight) {
      if (label == own) at_home = max(at_home, weight);
      if (label != own && label >= 0) best.offer(gain(weight, sweep.totals[label]), label);
    };
    if (!sweep.within && lane_number() == 0) offer(sweep.graph.n + v, 0);
    if (length <= kShortRow) {
      sum_short_row(v, start, length, offer);
    } else {
      sum_long_row(v, start, length, offer);
    }
    const double staying = gain(warp_max(at_home), sweep.totals[own] - degree);
    const double most = warp_greatest(best.gain);
    const int label =
        less(staying, most) ? warp_min(equal(best.gain, most) ? best.label : kIntMax) : own;
    if (lane_number() == 0) sweep.chosen[v] = label;
    if (!sweep.within) record(v, start, length, label, label != own);
  }

  // The label that an entry of v's row counts for, or -1.
  __device__ int label_at(int v, long long entry) const {
    const int u = sweep.graph.targets[entry];
    return sweep.within && sweep.within[u] != sweep.within[v] ? -1 : sweep.labels[u];
  }

  template <class Offer>
  __device__ void sum_short_row(int v, long long start, int length, Offer offer) const {
    __shared__ int all_labels[kThreads / kWarp][kShortRow];
    __shared__ long long all_weights[kThreads / kWarp][kShortRow];
    int* labels = all_labels[threadIdx.x / kWarp];
    long long* weights = all_weights[threadIdx.x / kWarp];
    __syncwarp();  // the row before may still be being read
    for (int i = lane_number(); i < length; i += kWarp) {
      labels[i] = label_at(v, start + i), weights[i] = sweep.graph.weights[start + i];
    }
    __syncwarp();
    for (int i = lane_number(); i < length; i += kWarp) {
      long long sum = 0;
      for (int j = 0; j < length; ++j) sum += labels[j] == labels[i] ? weights[j] : 0;
      offer(labels[i], sum);
    }
  }

  template <class Offer>
  __device__ void sum_long_row(int v, long long start, int length, Offer offer) const {
    int* row_keys = keys + 2 * start;
    long long* row_sums = sums + 2 * start;
    const long long slots = 2ll * length;
    for (long long i = lane_number(); i < slots; i += kWarp) row_keys[i] = -1, row_sums[i] = 0;
    __syncwarp();
    for (long long entry = start + lane_number(); entry < start + length; entry += kWarp) {
      const int label = label_at(v, entry);
      if (label >= 0) add_by_key(row_keys, row_sums, slots, label, sweep.graph.weights[entry]);
    }
    __syncwarp();
    // Atomics act on the second-level cache, so that is where their results are read.
    for (long long i = lane_number(); i < slots; i += kWarp) {
      offer(__ldcg(row_keys + i), __ldcg(row_sums + i));
    }
  }

  // Threads that race for a place in `disturbed` all write the same step.
  __device__ void record(int v, long long start, int length, int label, bool moves) const {
    if (lane_number() == 0) sweep.visited[v] = step;
    if (!moves) return;
    if (lane_number() == 0) sweep.disturbed[v] = step;
    for (long long entry = start + lane_number(); entry < start + length; entry += kWarp) {
      const int u = sweep.graph.targets[entry];
      if (sweep.labels[u] != label) sweep.disturbed[u] = step;
    }
  }
};

struct ApplyChoices : PlainKernel {
  VertexSweep sweep;
  int step;

  __device__ void run() const {
    const long long v = thread_number();
    if (!sweep.has_turn(v, step)) return;
    const int own = sweep.labels[v], label = sweep.chosen[v];
    if (label == own) return;
    if (sweep.within && sweep.has_turn(label, step)) {
      const int of_founder = sweep.chosen[label];
      if (of_founder != label && !(of_founder == v && label < v)) return;
    }
    add_weight(sweep.totals + own, -sweep.graph.degrees[v]);
    add_weight(sweep.totals + label, sweep.graph.degrees[v]);
    sweep.labels[v] = label;
  }
};
