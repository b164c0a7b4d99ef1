// Merges groups of vertices. The weights between groups are summed in one hash table, whose slots
// are then dealt to the new rows. One thread for each vertex, entry or slot.
#include "community/graph.cuh"

struct AddDegrees : PlainKernel {
  GraphRows graph;
  const int* labels;
  long long* totals;

  __device__ void run() const {
    const long long v = thread_number();
    if (v < graph.n) add_weight(totals + labels[v], graph.degrees[v]);
  }
};

// A key holds the two groups, in its high and low halves.
struct GroupEdges {
  unsigned long long* keys;
  long long* sums;
  long long slots;
  int* lengths;  // of each group's row, one place to the right
};

struct SumGroupEdges : PlainKernel {
  GraphRows graph;
  const int* groups;
  GroupEdges edges;

  __device__ void run() const {
    const long long entry = thread_number();
    if (entry >= graph.offsets[graph.n]) return;
    int v = 0;  // bisection, so that a hub's row is shared like any other entries
    for (int end = graph.n; end - v > 1;) {
      const int middle = v + (end - v) / 2;
      (graph.offsets[middle] <= entry ? v : end) = middle;
    }
    const int from = groups[v], to = groups[graph.targets[entry]];
    if (from == to) return;
    const unsigned long long key = (unsigned long long)from << 32 | to;
    if (add_by_key(edges.keys, edges.sums, edges.slots, key, graph.weights[entry])) {
      atomicAdd(edges.lengths + from + 1, 1);
    }
  }
};

// Counts each row's length down to find free places. The order within a row matters to nothing.
struct ListGroupEdges : PlainKernel {
  GroupEdges edges;
  const long long* offsets;
  int* targets;
  long long* weights;

  __device__ void run() const {
    const long long slot = thread_number();
    if (slot >= edges.slots || edges.keys[slot] == ~0ull) return;
    const int from = edges.keys[slot] >> 32;
    const long long place = offsets[from] + atomicSub(edges.lengths + from + 1, 1) - 1;
    targets[place] = edges.keys[slot] & kIntMax, weights[place] = edges.sums[slot];
  }
};
