// Builds the tree of search/tree.cuh from sorted points: its leaves, boxes and tags.
#include "search/reducer.cuh"
#include "search/tree.cuh"

// One warp for each leaf.
template <class T, class Key, int kWidth>
struct FillLeaves : PlainKernel {
  const T* values;
  int n;
  int width;
  const long long* order;
  const Key* keys;
  T* coordinates;
  int* originals;
  T* boxes;
  Key* leaf_keys;

  __device__ void run() const {
    const long long place = thread_number(), leaf = place / kWarp;
    if (leaf * kWarp >= n) return;
    const long long i = order[min(place, n - 1ll)];
    if (place < n) originals[place] = i;
    if (lane_number() == kWarp / 2) leaf_keys[leaf] = keys[i];
    Box<T, kWidth> box;
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      box.low[k] = box.high[k] = k < width ? values[i * width + k] : 0;
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      coordinates[(leaf * kWidth + k) * kWarp + lane_number()] = box.low[k];
    }
    box = box.around_warp();
    if (lane_number() == 0) reinterpret_cast<Box<T, kWidth>*>(boxes)[leaf] = box;
  }
};

// One warp for each parent of the `count` nodes from `first` on, which the parents follow.
template <class T, int kWidth>
struct MergeBoxes : PlainKernel {
  int first;
  int count;
  T* boxes;

  __device__ void run() const {
    const int child = thread_number(), parent = child / kWarp;
    if (parent * kWarp >= count) return;
    auto* level = reinterpret_cast<Box<T, kWidth>*>(boxes) + first;
    const auto box = level[min(child, count - 1)].around_warp();
    if (lane_number() == 0) level[count + parent] = box;
  }
};

// The tag that all lanes with a tag share, kMixedTags, or kNoTag. Of `ranks`, the lowest.
__device__ __forceinline__ int common_tag(int tag, bool ranks) {
  if (ranks) return warp_min((unsigned)tag);
  const unsigned tagged = __ballot_sync(kAllLanes, tag >= 0);
  if (!tagged) return kNoTag;
  const int first = __shfl_sync(kAllLanes, tag, lowest_bit(tagged));
  return __all_sync(kAllLanes, tag < 0 || tag == first) ? first : kMixedTags;
}

// One warp for each leaf.
template <class Reducer>
struct TagLeaves : PlainKernel {
  Reducer reducer;
  int n;
  int* tags;

  __device__ void run() const {
    const long long j = thread_number(), leaf = j / kWarp;
    if (leaf * kWarp >= n) return;
    int own = j < n ? reducer.tag(j) : kNoTag;
    if constexpr (Reducer::kRanksTies) own = own < 0 ? own : reducer.rank(j);
    const int tag = common_tag(own < 0 ? kNoTag : reducer.refresh(own), Reducer::kRanksTies);
    if (lane_number() == 0) tags[leaf] = tag;
  }
};

// As MergeBoxes, for tags.
struct MergeTags : PlainKernel {
  bool ranks;
  int first;
  int count;
  int* tags;

  __device__ void run() const {
    const int child = thread_number(), parent = child / kWarp;
    if (parent * kWarp >= count) return;
    const int tag = common_tag(child < count ? tags[first + child] : kNoTag, ranks);
    if (lane_number() == 0) tags[first + count + parent] = tag;
  }
};
