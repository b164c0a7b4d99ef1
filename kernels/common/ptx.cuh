// The only file with inline PTX: thin wrappers, one instruction or idiom each.
// A host that defines GPUCLUST_PTX_PROVIDED supplies functions of the same names instead.
#pragma once
#ifndef GPUCLUST_PTX_PROVIDED

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// The block's dynamic shared memory, aligned for the 128-byte swizzle of warpgroup_mma.
__device__ __forceinline__ unsigned char* dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char bytes[];
  return bytes;
}

// fp16 is only stored, never computed with, so its bits are enough. Rounds to nearest even.
__device__ __forceinline__ unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Asks for a line of global memory to be brought into the L2 cache.
__device__ __forceinline__ void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// ---- Warp-level matrix instructions: every supported card.

// Loads four 8x8 fp16 matrices. Lane l points at row l % 8 of matrix l / 8, and receives
// columns 2 * (l % 4) and the next of row l / 4 of each.
__device__ __forceinline__ void load_matrices(unsigned (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

// sums (16x8, fp32) += a (16x16) * b (16x8), in the fragment layout of mma.m16n8k16.
__device__ __forceinline__ void warp_mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                         unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
  }
#endif
}

// sums (16x8) += a (16x4) * b (4x8), in float64. With r = l / 4 and c = l % 4, lane l gives
// a[r][c], a[r + 8][c] and b[c][r], and holds the sums of warp_mma. sm_75 has no such instruction.
__device__ __forceinline__ void warp_mma_double(double (&sums)[4], double a0, double a1, double b) {
#if __CUDA_ARCH__ == 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a0), "d"(a1), "d"(b));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
                 : "d"(half ? a1 : a0), "d"(b));
  }
#else
#pragma unroll 1
  for (int k = 0; k < 4; ++k) {
    const double upper = __shfl_sync(~0u, a0, k, 4), lower = __shfl_sync(~0u, a1, k, 4);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const double right = __shfl_sync(~0u, b, threadIdx.x % 4 * 8 + 4 * i + k);
      sums[i] = fma(upper, right, sums[i]);
      sums[2 + i] = fma(lower, right, sums[2 + i]);
    }
  }
#endif
}

// Starts a 16-byte copy from global to shared memory. sm_75 copies at once.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
               "l"(global)
               : "memory");
#else
  *(uint4*)shared = *(const uint4*)global;
#endif
}

__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most kPending of this thread's committed groups are unfinished.
template <int kPending>
__device__ __forceinline__ void wait_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// ---- Bulk copies and warpgroup matrix instructions: sm_90a only.
#if __CUDA_ARCH__ == 900

// Prepares a shared barrier whose phase ends after one expect_bytes and the bytes it announced.
// A block barrier must follow before other threads use it.
__device__ __forceinline__ void init_arrival(unsigned long long* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(barrier)) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Must come between a barrier's last use and another init_arrival.
__device__ __forceinline__ void end_arrival(unsigned long long* barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}

__device__ __forceinline__ void expect_bytes(unsigned long long* barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                   shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

// Starts a copy from global to shared memory that counts its bytes on the barrier.
__device__ __forceinline__ void copy_bulk(void* shared, const void* global, unsigned bytes,
                                          unsigned long long* barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

// Waits for the end of the barrier's phase of this parity. Its first phase has parity 0.
__device__ __forceinline__ void wait_arrival(unsigned long long* barrier, unsigned parity) {
  asm volatile(
      "{\n"
      ".reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again;\n"
      "}" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
}

// Orders earlier register writes before the warpgroup_mma calls that follow.
__device__ __forceinline__ void begin_warpgroup_mma() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_warpgroup_mma() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most kPending of this warp's committed groups are unfinished.
template <int kPending>
__device__ __forceinline__ void wait_warpgroup_mma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of an accumulator across this point.
__device__ __forceinline__ void pin_register(float& value) {
  asm volatile("" : "+f"(value)::"memory");
}

// Rows are 128 bytes apart, groups of eight rows 1024, and the swizzle mode is 128 bytes.
__device__ __forceinline__ unsigned long long matrix_descriptor(const void* shared) {
  return (shared_address(shared) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

#define GPUCLUST_SUMS4(g) "+f"(sums[g][0]), "+f"(sums[g][1]), "+f"(sums[g][2]), "+f"(sums[g][3])
#define GPUCLUST_SUMS16(g) \
  GPUCLUST_SUMS4(g), GPUCLUST_SUMS4(g + 1), GPUCLUST_SUMS4(g + 2), GPUCLUST_SUMS4(g + 3)

// Starts sums (64 x 8 kGroups, fp32) += a (64x16) * transpose of b (8 kGroups x 16) on four warps.
// Warp w holds rows 16 w to 16 w + 15, and sums[g] is laid out as in warp_mma for columns 8 g on.
// Both operands are fp16 in shared memory: element (r, k) lies at the address
// x = operand + 128 r + 2 k, with bits 7 to 9 of x folded by exclusive or into bits 4 to 6.
template <int kGroups>
__device__ __forceinline__ void warpgroup_mma(float (&sums)[kGroups][4], const void* a,
                                              const void* b) {
  static_assert(kGroups == 8 || kGroups == 16, "64 or 128 columns");
  if constexpr (kGroups == 8) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
        "}, %32, %33, 1, 1, 1, 0, 0;"
        : GPUCLUST_SUMS16(0), GPUCLUST_SUMS16(4)
        : "l"(matrix_descriptor(a)), "l"(matrix_descriptor(b)));
  } else {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
        "}, %64, %65, 1, 1, 1, 0, 0;"
        : GPUCLUST_SUMS16(0), GPUCLUST_SUMS16(4), GPUCLUST_SUMS16(8), GPUCLUST_SUMS16(12)
        : "l"(matrix_descriptor(a)), "l"(matrix_descriptor(b)));
  }
}

#else
// Declared and never defined, so that templates for other cards parse and cannot call them.
__device__ void init_arrival(unsigned long long*);
__device__ void end_arrival(unsigned long long*);
__device__ void expect_bytes(unsigned long long*, unsigned);
__device__ void copy_bulk(void*, const void*, unsigned, unsigned long long*);
__device__ void wait_arrival(unsigned long long*, unsigned);
__device__ void begin_warpgroup_mma();
__device__ void commit_warpgroup_mma();
__device__ void pin_register(float&);
template <int kPending>
__device__ void wait_warpgroup_mma();
template <int kGroups>
__device__ void warpgroup_mma(float (&)[kGroups][4], const void*, const void*);
#endif  // sm_90a
#endif  // GPUCLUST_PTX_PROVIDED
