// The dot product of 16 signed bytes, added to a sum.
#pragma once

__device__ __forceinline__ int add_product(int sum, int4 a, int4 b) {
  return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}
