// Ends a search's launch in time, whatever the data makes it cost, and goes on in the next launch.
//
// A task is a few queries against all points, and a team of threads, a warp or a block, works on
// it. Plainly, each team of the grid has one task. With a Resumed reducer a few teams draw task
// after task, and look at the clock between steps. When time is up they save where they are, and
// the host launches the same grid again. No result depends on where a launch ends.
#pragma once
#include "common/common.cuh"

constexpr int kSavedWords = 8;

template <class Inner>
struct Resumed : Inner {
  int* counts;       // tasks drawn, tasks finished, and the last launch whose time ran out
  int* held;         // for each thread: its team's unfinished task, or -1
  long long* saved;  // kSavedWords for each thread
  // What a launch may take.
  unsigned long long cycles;
  int tasks;
  int launch;  // counts from 1
};

template <class Reducer>
constexpr bool kResumes = false;
template <class Inner>
constexpr bool kResumes<Resumed<Inner>> = true;

// A kernel's kBlocks. Drawing and saving tasks takes some more registers.
template <class Reducer, int kPlain>
constexpr int kBlocksWith = kResumes<Reducer> && kPlain > 2 ? kPlain * 3 / 4 : kPlain;

struct WholeTask {
  long long number;

  __device__ bool must_pause() const { return false; }
  template <class... Parts>
  __device__ void save(const Parts&...) const {}
  template <class... Parts>
  __device__ bool restore(Parts&...) const {
    return false;
  }
};

template <int kTeam>
struct PausingTask {
  int number;
  bool was_paused;
  long long began;
  unsigned long long cycles;
  long long* words;

  // The whole team must call these two, and all its threads get the same answer.
  __device__ static bool any(bool vote) {
    if constexpr (kTeam == kWarp) return __any_sync(kAllLanes, vote);
    else return __syncthreads_or(vote);
  }
  // Unsigned, in case the team was moved to a multiprocessor whose clock is behind.
  __device__ bool must_pause() const { return any(clock64() - began >= cycles); }

  template <class... Parts>
  __device__ void save(const Parts&... parts) const {
    static_assert((... + ((sizeof(Parts) + 7) / 8)) <= kSavedWords);
    long long* at = words;
    ((*reinterpret_cast<Parts*>(at) = parts, at += (sizeof(Parts) + 7) / 8), ...);
  }

  // Undoes save() and returns true, unless the task is new.
  template <class... Parts>
  __device__ bool restore(Parts&... parts) const {
    if (!was_paused) return false;
    const long long* at = words;
    ((parts = *reinterpret_cast<const Parts*>(at), at += (sizeof(Parts) + 7) / 8), ...);
    return true;
  }
};

// The atomic gives each team a number of its own. A block has finished its last task on return.
template <int kTeam>
__device__ __forceinline__ int draw_task(int* drawn) {
  const int number = threadIdx.x % kTeam == 0 ? atomicAdd(drawn, 1) : 0;
  if constexpr (kTeam == kWarp) {
    __syncwarp();  // the last task's shared memory has been read
    return __shfl_sync(kAllLanes, number, 0);
  } else {
    // The barrier in must_pause() lies between these reads and the next write.
    __shared__ int of_block;
    if (threadIdx.x == 0) of_block = number;
    __syncthreads();
    return of_block;
  }
}

// Calls search.work_on(task) for the team's tasks. That returns false if it has saved its state.
template <int kTeam, class Search>
__device__ __forceinline__ void work_on_tasks(const Search& search) {
  if constexpr (!kResumes<decltype(search.reducer)>) {
    search.work_on(WholeTask{kTeam == kWarp ? thread_number() / kWarp : blockIdx.x});
  } else {
    const auto& shared = search.reducer;
    // A team that finds room on the card only once time is up must not start a launch's worth anew.
    // If it misses the news it merely does.
    if (PausingTask<kTeam>::any(__ldcg(shared.counts + 2) == shared.launch)) return;
    PausingTask<kTeam> task{shared.held[thread_number()], false, clock64(), shared.cycles,
                            shared.saved + kSavedWords * thread_number()};
    shared.held[thread_number()] = -1;
    do {
      task.was_paused = task.number >= 0;
      if (!task.was_paused) task.number = draw_task<kTeam>(shared.counts);
      if (task.number >= shared.tasks) return;
      if (!search.work_on(task)) {
        shared.held[thread_number()] = task.number;
        break;
      }
      if (threadIdx.x % kTeam == 0) atomicAdd(shared.counts + 1, 1);
      task.number = -1;
    } while (!task.must_pause());
    shared.counts[2] = shared.launch;  // all writers agree
  }
}
