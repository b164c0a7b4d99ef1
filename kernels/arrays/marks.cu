// Stream compaction: marks some rows in a bit set, numbers them, and copies them out.
#include "common/common.cuh"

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
struct MarkPoints : PlainKernel {
  const int* roots;
  const bool* mask;
  Marks marks;

  __device__ void run() const {
    const long long i = thread_number();
    const bool is_marked = i < marks.n && (roots ? roots[i] == i : mask[i]);
    const unsigned word = __ballot_sync(kAllLanes, is_marked);
    if (lane_number() != 0 || i >= marks.n) return;
    marks.words[i / kWarp] = word, marks.counts[i / kWarp] = __popc(word);
  }
};

// Copies the marked rows and their numbers, with one thread for each value.
template <class T>
struct CopyMarked : PlainKernel {
  const T* values;
  int width;
  Marks marks;
  long long* rows;
  T* copies;

  __device__ void run() const {
    const long long at = thread_number(), i = at / width, k = at - i * width;
    if (i >= marks.n || !marks.has(i)) return;
    const long long place = marks.count_below(i);
    copies[place * width + k] = values[at];
    if (k == 0) rows[place] = i;
  }
};
