// Structs with awkward layouts, for the tests of the launcher.
#include "common/common.cuh"

struct NoMembers {
  __device__ int value() const { return 7; }
};

template <class Real>
struct ScaledValues {
  bool negate;
  const Real* values;
  float scale;

  __device__ double value() const { return (negate ? -scale : scale) * values[0]; }
};

// Reports each member as the kernel sees it.
template <class First, class Second, int kNumber, bool kFlag>
struct EchoMembers {
  static constexpr int kThreads = 32;
  unsigned char byte;
  First first;
  Second second;
  int small;
  long long large;
  const int* optional;
  double* out;

  __device__ void run() const {
    const double seen[] = {double(byte),  double(first.value()), double(second.value()),
                           double(small), double(large),         double(optional != nullptr),
                           kNumber,       kFlag};
    if (thread_number() < 8) out[threadIdx.x] = seen[threadIdx.x];
  }
};

template <class T>
struct CopyValues {
  static constexpr int kThreads = 64;
  const T* source;
  int count;
  T* target;

  __device__ void run() const {
    if (thread_number() < count) target[thread_number()] = source[thread_number()];
  }
};

struct UseSharedEnd {
  static constexpr int kThreads = 32;
  int bytes;
  int* out;

  __device__ void run() const {
    if (threadIdx.x == 0) dynamic_shared()[bytes - 1] = 42;
    __syncthreads();
    if (threadIdx.x == 1) *out = dynamic_shared()[bytes - 1];
  }
};

// The launcher cannot read two members on one line.
struct CrowdedMembers {
  static constexpr int kThreads = 32;
  int* out;
  int first, second;

  __device__ void run() const { *out = first + second; }
};
