// What a compiled kernel asks of the emulator's runtime.
//
// No header in this folder includes a standard one: each is parsed again for every variant.
#pragma once

namespace emulator {

struct Index {
  unsigned x, y, z;
};

// The scheduler rewrites these whenever it changes thread.
extern Index thread_index, block_index, block_size, grid_size;

[[noreturn]] void fail(const char* format, ...);
void require_capability(int lowest, int highest, const char* instruction);

// Called by the statements of tallies.py.
void count_tile();
void count_recheck();

// What `clock64` returns.
long long cycles();

// Lets another thread of the block run.
void preempt();

// Returns the number of threads that voted yes.
int block_barrier(int line, bool vote);

enum class Reduction { kAdd, kMin, kMax, kAnd, kOr, kXor };
void warp_barrier(unsigned mask);
unsigned long long shuffle(unsigned mask, unsigned long long bits, int source_lane);
unsigned ballot(unsigned mask, bool vote);
unsigned match_any(unsigned mask, unsigned long long bits);
long long reduce(unsigned mask, long long value, Reduction reduction);

// a * b + c and the rest, rounded once in the given direction. Defined for float and double.
enum class Rounding { kNearest, kUp, kDown, kZero };
template <class T> T rounded_add(Rounding, T a, T b);
template <class T> T rounded_multiply(Rounding, T a, T b);
template <class T> T rounded_divide(Rounding, T a, T b);
template <class T> T rounded_fma(Rounding, T a, T b, T c);
template <class T> T rounded_sqrt(Rounding, T a);
float rounded_to_float(Rounding, double a);
long long rounded_to_integer(Rounding, double a, int bits);

// The work behind the twins in ptx_twins.h.
unsigned char* dynamic_shared_memory();
unsigned short float_to_half(float value);
float half_to_float(unsigned short bits);
void ldmatrix(unsigned* out, const void* row);
void mma(float* sums, const unsigned* a, unsigned b0, unsigned b1);
void mma_double(double* sums, double a0, double a1, double b);
void cp_async(void* shared, const void* global);
void cp_async_commit();
void cp_async_wait(int pending);
void mbarrier_init(void* barrier);
void mbarrier_inval(void* barrier);
void mbarrier_expect(void* barrier, unsigned bytes);
void mbarrier_wait(void* barrier, unsigned parity);
void cp_bulk(void* shared, const void* global, unsigned bytes, void* barrier);
void wgmma_fence();
void wgmma(float* sums, int groups, const void* a, const void* b);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace emulator
