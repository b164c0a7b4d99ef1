// Turns the union-find forest of core points into DBSCAN's labels, one thread for each point.
// `originals` gives each place's row in the caller's order; null is the identity.
#include "arrays/marks.cu"
#include "common/union_find.cuh"

// Clears the entries of `mask`, which is in the caller's order, for the places that are not set.
// Scattered bytes are slow, so the usual value is left to a fill.
struct ClearUnset : PlainKernel {
  const bool* by_place;
  const int* originals;
  int n;
  bool* mask;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n && !by_place[i]) mask[originals[i]] = false;
  }
};

// Makes each member a set of its own. Null `members` stands for all points.
struct MakeSets : PlainKernel {
  const bool* members;
  int n;
  int* parent;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n) parent[i] = !members || members[i] ? i : -1;
  }
};

// Writes each member's root, and lowers lowest[root] to the member's row. `lowest` starts high.
struct LowestRows : PlainKernel {
  int* parent;
  const int* originals;
  int n;
  int* roots;
  unsigned* lowest;

  __device__ void run() const {
    const long long i = thread_number();
    const int root = i < n && parent[i] >= 0 ? find_root(parent, i) : -1;
    if (i < n) roots[i] = root;
    const unsigned row = root < 0 ? ~0u : originals ? originals[i] : i;
    // One lane speaks for all that share the highest root, which is usually all members.
    const int common = warp_max(root);
    const unsigned least = warp_min(root == common ? row : ~0u);
    if (root < 0 || (root == common && row != least)) return;
    // Entries only fall, so an old value can only send a thread on to the atomic.
    if (row < lowest[root]) atomicMin(lowest + root, row);
  }
};

// Replaces each root by the lowest row of its component.
struct NameComponents : PlainKernel {
  const unsigned* lowest;
  int n;
  int* roots;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n && roots[i] >= 0) roots[i] = lowest[roots[i]];
  }
};

// Replaces each root by the number of roots below it.
struct NumberRoots : PlainKernel {
  const int* roots;
  Marks marks;
  long long* numbers;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < marks.n) numbers[i] = roots[i] < 0 ? -1 : marks.count_below(roots[i]);
  }
};

// The neighbours that CountAndLink listed for each point before it became a core point.
struct ListedPairs {
  const bool* core;
  const int* list_sizes;
  const int* lists;
  int capacity;
  int n;

  template <class Action>
  __device__ void for_core_neighbors(long long i, Action action) const {
    for (int place = 0; place < list_sizes[i]; ++place) {
      const int j = lists[i * capacity + place];
      if (core[j]) action(j);
    }
  }
};

// Unites the listed pairs whose ends both turned out to be core points.
struct LinkListed : PlainKernel {
  ListedPairs pairs;
  int* parent;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= pairs.n || !pairs.core[i]) return;
    pairs.for_core_neighbors(i, [&](int j) { unite(parent, i, j); });
  }
};

// Gives core points their root. DBSCAN's border rule gives the others the lowest root among their
// core neighbours.
struct LabelListed : PlainKernel {
  ListedPairs pairs;
  int* parent;
  int* roots;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= pairs.n) return;
    unsigned lowest = ~0u;
    const auto lower = [&](int j) { lowest = min(lowest, (unsigned)find_root(parent, j)); };
    if (pairs.core[i]) {
      lower(i);
    } else {
      pairs.for_core_neighbors(i, lower);
    }
    roots[i] = lowest;
  }
};
