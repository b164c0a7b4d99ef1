// From a forest to labels, one thread for each point. `originals` gives each place's row in the
// caller's order; null is the identity.
#include "common/union_find.cuh"

// Clears the entries of `mask`, which is in the caller's order, for the places that are not set.
// Scattered bytes are slow, so the usual value is left to a fill.
struct ClearUnset {
  const bool* by_place;
  const int* originals;
  int n;
  bool* mask;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n && !by_place[i]) mask[originals[i]] = false;
  }
};

// A forest of single members. Null members are all points.
struct PlantForest {
  const bool* members;
  int n;
  int* parent;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n) parent[i] = !members || members[i] ? i : -1;
  }
};

// Writes each member's root, and lowers lowest[root] to the member's row. `lowest` starts high.
struct LowestRows {
  int* parent;
  const int* originals;
  int n;
  int* roots;
  unsigned* lowest;

  static constexpr int kThreads = 256;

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
struct NameComponents {
  const unsigned* lowest;
  int n;
  int* roots;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < n && roots[i] >= 0) roots[i] = lowest[roots[i]];
  }
};

// A set of points as one word for 32 of them. Once marked, the counts become their running sums.
struct Marks {
  unsigned* words;
  int* counts;
  int n;

  __device__ bool has(int i) const { return words[i / kWarp] >> i % kWarp & 1; }
  __device__ int count_below(int i) const {
    return counts[i / kWarp] - __popc(words[i / kWarp] >> i % kWarp);
  }
};

// Marks the points that are their own root or, without `roots`, those of the mask.
struct MarkPoints {
  const int* roots;
  const bool* mask;
  Marks marks;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    const bool is_marked = i < marks.n && (roots ? roots[i] == i : mask[i]);
    const unsigned word = __ballot_sync(kAllLanes, is_marked);
    if (lane_number() != 0 || i >= marks.n) return;
    marks.words[i / kWarp] = word, marks.counts[i / kWarp] = __popc(word);
  }
};

// Replaces each root by the number of roots below it.
struct NumberRoots {
  const int* roots;
  Marks marks;
  long long* numbers;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i < marks.n) numbers[i] = roots[i] < 0 ? -1 : marks.count_below(roots[i]);
  }
};

// Copies the marked rows and their numbers, with one thread for each value.
template <class T>
struct CopyMarked {
  const T* values;
  int width;
  Marks marks;
  long long* rows;
  T* copies;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long at = thread_number(), i = at / width, k = at - i * width;
    if (i >= marks.n || !marks.has(i)) return;
    const long long place = marks.count_below(i);
    copies[place * width + k] = values[at];
    if (k == 0) rows[place] = i;
  }
};

// What CountAndLink leaves behind.
struct ListedPairs {
  const bool* dense;
  const int* lengths;
  const int* lists;
  int capacity;
  int n;

  template <class Action>
  __device__ void for_dense_neighbors(long long i, Action action) const {
    for (int place = 0; place < lengths[i]; ++place) {
      const int j = lists[i * capacity + place];
      if (dense[j]) action(j);
    }
  }
};

// Unites the listed pairs whose ends both turned out dense.
struct LinkListed {
  ListedPairs pairs;
  int* parent;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= pairs.n || !pairs.dense[i]) return;
    pairs.for_dense_neighbors(i, [&](int j) { unite(parent, i, j); });
  }
};

// Gives dense points their root, and the others the lowest root among their dense neighbours.
struct LabelListed {
  ListedPairs pairs;
  int* parent;
  int* roots;

  static constexpr int kThreads = 256;

  __device__ void run() const {
    const long long i = thread_number();
    if (i >= pairs.n) return;
    unsigned lowest = ~0u;
    const auto lower = [&](int j) { lowest = min(lowest, (unsigned)find_root(parent, j)); };
    if (pairs.dense[i]) {
      lower(i);
    } else {
      pairs.for_dense_neighbors(i, lower);
    }
    roots[i] = lowest;
  }
};
