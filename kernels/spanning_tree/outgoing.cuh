// The reducer that finds a row's cheapest outgoing edge: to a column in another component.
#pragma once
#include "search/reducer.cuh"

// An edge weighs the greatest of its reduced distance and its ends' core distances. Edges go by
// (weight, reduced, original row). A row's limit is its best weight, or its label's bound.
// `tags` and `core` go by place. Query i is the point at `places[i]` and answers at `slots[i]`,
// or takes no part if that is negative; null is the identity for both, and for `originals`.
struct Outgoing : Reducer {
  const int* tags;  // the label; its complement where an earlier copy of the point stands in
  const double* core;
  const int* originals;
  const int* places;
  const int* slots;
  bool all_answer;  // whether copies search too
  double* bounds;   // for each label, the weight of some edge; may be null
  int* rows;
  double* distances;
  double* weights;

  static constexpr bool kNeedsDistance = true;
  static constexpr bool kComparesTags = true;

  __device__ int tag(int j) const { return max(tags[j], kNoTag); }
  __device__ static bool wants(int row_tag, int column_tag) { return row_tag != column_tag; }
  __device__ int slot_of(int i) const { return slots ? slots[i] : i; }
  __device__ int place_of(int i) const { return places ? places[i] : i; }

  // The best edge stays in memory: visits are rare, and the traversals have no register to spare.
  __device__ Row open(int i) const {
    const int slot = slot_of(i), place = place_of(i), tag = tags[place];
    if (slot < 0) return {i};
    rows[slot] = kIntMax, distances[slot] = weights[slot] = infinity();
    const int label = max(tag, ~tag);
    const double limit = bounds ? __ldcg(bounds + label) : infinity();
    const bool rests = (tag < 0 && !all_answer) || less(limit, core[place]);
    return {i, label, rests ? -1 : limit};
  }

  __device__ bool visit(Row& row, int j, double reduced) const {
    const double weight = greater(reduced, greater(core[place_of(row.i)], core[j]));
    if (less(row.limit, weight)) return false;
    const int slot = slot_of(row.i), other = originals ? originals[j] : j;
    if (less(weight, weights[slot]) || less(reduced, distances[slot]) ||
        (equal(reduced, distances[slot]) && other < rows[slot])) {
      rows[slot] = other, distances[slot] = reduced, weights[slot] = row.limit = weight;
    }
    if (bounds) {
      // Bounds only fall, so an old one is merely less useful. The bits order like the numbers.
      const double bound = __ldcg(bounds + row.tag);
      if (less(weight, bound)) {
        atomicMin((long long*)bounds + row.tag, __double_as_longlong(weight));
      }
      row.limit = lesser(row.limit, bound);
    }
    return false;
  }

  __device__ void close(Row& row) const {
    const int slot = slot_of(row.i);
    if (slot >= 0 && (rows[slot] == kIntMax || less(row.limit, weights[slot]))) {
      rows[slot] = -1, weights[slot] = greater(row.limit, 0.0);
    }
  }
};
