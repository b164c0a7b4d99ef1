// DBSCAN's reducers over eps-neighbourhoods: they find the core points, unite those that are
// neighbours, and label the border points.
#pragma once
#include "search/reducer.cuh"
#include "common/union_find.cuh"

// Marks as `core` the rows whose neighbours weigh at least `enough`. Null weights are all 1.
// Without `core`, the weight that row i has met goes to sums[places[i]].
struct Count : Reducer {
  double limit;
  const long long* weights;
  long long enough;
  bool only_grows;  // no weight is negative, so a row can stop at `enough`
  bool* core;
  const int* places;
  long long* sums;

  static constexpr bool kTakesGroups = true;
  struct Row : RowState {
    long long sum = 0;
  };

  __device__ Row open(int i) const { return {{i, kNoTag, limit}}; }

  __device__ void visit_group(Row& row, int first, unsigned hits) const {
    if (!weights) {
      row.sum += __popc(hits);
    } else {
      for (; hits; hits &= hits - 1) row.sum += weights[first + lowest_bit(hits)];
    }
    if (only_grows && row.sum >= enough) row.limit = -1;
  }

  __device__ bool visit(Row& row, int j, double) const {
    visit_group(row, j, 1);
    return false;
  }

  __device__ void close(Row& row) const {
    if (core) {
      core[row.i] = row.sum >= enough;
    } else {
      sums[places ? places[row.i] : row.i] = min(row.sum, enough);
    }
  }
};

// Tags are ancestors in a forest: equal tags prove that two points are joined already.
struct Joining : Reducer {
  static constexpr bool kComparesTags = true;
  static constexpr bool kSymmetric = true;
  __device__ static bool wants(int row_tag, int column_tag) { return row_tag != column_tag; }
};

// Unites neighbours in a forest. A point whose parent is negative takes no part.
struct Link : Joining {
  double limit;
  int* parent;

  __device__ int tag(int j) const { return parent[j]; }
  __device__ int refresh(int tag) const { return find_root(parent, tag); }

  __device__ Row open(int i) const {
    return parent[i] < 0 ? Row{i} : Row{i, find_root(parent, i), limit};
  }

  __device__ bool visit(Row& row, int j, double) const {
    row.tag = unite(parent, row.tag, j);
    return true;
  }
};

// Starts a forest from the members' components within each group of 32, without atomics. The
// traversal must offer a warp only the group that its own rows form.
struct LinkGroup : Reducer {
  double limit;
  const bool* members;
  int* parent;

  static constexpr bool kTakesGroups = true;

  __device__ int tag(int j) const { return members[j] ? 0 : kNoTag; }
  __device__ Row open(int i) const { return {i, kNoTag, members[i] ? limit : -1}; }

  __device__ void visit_group(Row& row, int first, unsigned hits) const {
    for (unsigned left = __ballot_sync(kAllLanes, hits != 0); left;) {
      const int seed = lowest_bit(left);
      unsigned component = 0;
      for (unsigned grown = 1u << seed; grown != component;) {
        component = grown;
        grown |= __ballot_sync(kAllLanes, (hits & component) != 0);
      }
      if (component >> lane_number() & 1) row.tag = first + seed;
      left &= ~component;
    }
  }

  __device__ void close(Row& row) const { parent[row.i] = row.tag; }
};

// Count and Link in one pass, for positive weights. A pair is united at once if both ends weigh
// enough by then. Otherwise each end that does not lists the other, for density/components.cu to
// resolve. A point that never weighs enough lists all its neighbours, at most `capacity`.
struct CountAndLink : Joining {
  double limit;
  const long long* weights;
  long long enough;
  int capacity;
  unsigned long long* sums;  // start at each point's own weight
  int* list_sizes;
  int* lists;
  int* parent;

  __device__ int tag(int j) const { return __ldcg(parent + j); }
  __device__ Row open(int i) const { return {i, find_root(parent, i), limit}; }

  // Adds a neighbour to a point, and tells whether the point weighs enough now. Sums only grow,
  // so an old value can only send a thread on to the atomic.
  __device__ bool credit(int point, int neighbor) const {
    if (__ldcg(sums + point) >= (unsigned long long)enough) return true;
    const unsigned long long weight = weights ? weights[neighbor] : 1;
    if (atomicAdd(sums + point, weight) + weight >= (unsigned long long)enough) return true;
    lists[(long long)point * capacity + atomicAdd(list_sizes + point, 1)] = neighbor;
    return false;
  }

  __device__ bool visit(Row& row, int j, double) const {
    const bool both = credit(row.i, j) & credit(j, row.i);
    if (both) row.tag = unite(parent, row.i, j);
    return both;
  }
};

// DBSCAN's border rule: finds each row's lowest non-negative value in range. Where `known` is
// given, rows with a non-negative entry in it keep that. Row i answers in lowest[places[i]].
struct Lowest : Reducer {
  double limit;
  const int* values;
  const int* known;
  const int* places;
  int* lowest;

  static constexpr bool kComparesTags = true;

  __device__ int tag(int j) const { return values[j]; }
  // As unsigned, kNoTag is above every value.
  __device__ static bool wants(int best, int value) { return (unsigned)value < (unsigned)best; }

  __device__ Row open(int i) const {
    return known && known[i] >= 0 ? Row{i, known[i], -1} : Row{i, kNoTag, limit};
  }

  __device__ bool visit(Row& row, int j, double) const {
    row.tag = min((unsigned)row.tag, (unsigned)values[j]);
    return true;
  }

  __device__ void close(Row& row) const { lowest[places ? places[row.i] : row.i] = row.tag; }
};
