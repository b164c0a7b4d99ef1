// Lets each lane walk along its own row, left to right, while the warp's loads stay coalesced.
#pragma once
#include "common/common.cuh"

// Up to here the rows of a warp share cache lines, so lanes read them directly.
constexpr int kDirectColumns = 8;

// Calls visit(column, fetch(lane, column)) for the columns in order. The whole warp must call it,
// with 1 to 32 rows; lanes past the last row repeat it.
template <int kThreads, class Value, class Fetch, class Visit>
__device__ __forceinline__ void along_rows(int rows, int columns, Fetch fetch, Visit visit) {
  constexpr int kInFlight = 16;
  // The extra column puts the rows of a tile in different banks.
  __shared__ Value tiles[kThreads / kWarp][kWarp][kWarp + 1];
  auto& tile = tiles[threadIdx.x / kWarp];
  const int lane = lane_number();
  if (columns <= kDirectColumns) {
    for (int column = 0; column < columns; ++column) {
      visit(column, fetch(min(lane, rows - 1), column));
    }
    return;
  }
  for (int left = 0; left < columns; left += kWarp) {
    const int width = min(kWarp, columns - left);
    const int column = left + min(lane, width - 1);
#pragma unroll 1
    for (int top = 0; top < rows; top += kInFlight) {
      Value values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) values[i] = fetch(min(top + i, rows - 1), column);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) tile[top + i][lane] = values[i];
    }
    __syncwarp();  // the tile is complete
#pragma unroll 4
    for (int i = 0; i < width; ++i) visit(left + i, tile[min(lane, rows - 1)][i]);
    __syncwarp();  // and read, before it is filled again
  }
}
