// Which tiles of 128 rows by 128 columns each task of a launch takes, and in what order.
#pragma once
#include "search/tasks.cuh"

constexpr int kTile = 128;

// One block's walk over `steps` column tiles.
struct Sweep {
  int row_tile;
  int steps;
  int column_tile;
  int stride;
  int column_tiles;
  int until_rewind;
  int rewind_to;

  __device__ void advance() {
    column_tile = --until_rewind == 0 ? rewind_to : column_tile + stride;
    if (column_tile >= column_tiles) column_tile -= column_tiles;
  }
};

struct Schedule {
  int first_row_tile;
  int row_tiles;
  int column_tiles;
  int stride;
  int first_step;
  int stop_step;
  int chunk;

  // All columns. The stride is coprime to their number and scatters the visits, so that sorted
  // data cannot make every tile nearer than the last.
  __device__ Sweep full_sweep(unsigned task) const {
    return {first_row_tile + (int)task, column_tiles, 0, stride, column_tiles, -1, 0};
  }

  // Each pair of tiles once: at step s, row tile t meets column tile t + s, round the circle.
  // The steps are cut into chunks. A block starts its chunk at a multiple of the chunk's length
  // and then rewinds, so that neighbouring blocks read the same tile from the cache together.
  __device__ Sweep half_sweep(unsigned task) const {
    const int row_tile = task % row_tiles;
    const int start = first_step + task / row_tiles * chunk;
    const int all_steps = column_tiles / 2 + (column_tiles % 2 || row_tile < column_tiles / 2);
    const int steps = min(min(start + chunk, stop_step), all_steps) - start;
    if (steps <= 0) return {row_tile, 0};
    const int base = row_tile + start, skipped = (steps - base % steps) % steps;
    return {row_tile, steps, (base + skipped) % column_tiles, 1, column_tiles,
            steps - skipped, base};
  }

  template <class Reducer>
  __device__ Sweep sweep(unsigned task) const {
    return Reducer::kSymmetric ? half_sweep(task) : full_sweep(task);
  }
};
