// Which tiles of 128 rows by 128 columns each block of a launch takes, and in what order.
#pragma once
#include "common/common.cuh"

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

// Lets several launches share the sweep of a reducer's rows, where one would take too long. Each
// thread must own the same row in all of them.
template <class Inner>
struct Resumed : Inner {
  long long* saved;  // four words for each thread
  bool opens;
  bool closes;

  using Row = typename Inner::Row;
  static_assert(sizeof(Row) <= 4 * sizeof(long long));

  __device__ Row& slot() const { return *reinterpret_cast<Row*>(saved + 4 * thread_number()); }
  __device__ Row open(int i) const { return opens ? Inner::open(i) : slot(); }
  // A later launch needs the distance of the nearest column so far.
  __device__ bool accept(Row&, int) const { return false; }

  __device__ void close(Row& row) const {
    if (closes) return Inner::close(row);
    slot() = row;
  }
};

template <class Reducer>
constexpr bool kResumes = false;
template <class Inner>
constexpr bool kResumes<Resumed<Inner>> = true;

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
  __device__ Sweep full_sweep() const {
    return {first_row_tile + (int)blockIdx.x, column_tiles, 0, stride, column_tiles, -1, 0};
  }

  // The steps of that sweep from first_step to stop_step.
  __device__ Sweep part_of_sweep() const {
    const int first = (long long)first_step * stride % column_tiles;
    return {first_row_tile + (int)blockIdx.x, stop_step - first_step, first, stride, column_tiles,
            -1, 0};
  }

  // Each pair of tiles once: at step s, row tile t meets column tile t + s, round the circle.
  // The steps are cut into chunks. A block starts its chunk at a multiple of the chunk's length
  // and then rewinds, so that neighbouring blocks read the same tile from the cache together.
  __device__ Sweep half_sweep() const {
    const int row_tile = blockIdx.x % row_tiles;
    const int start = first_step + blockIdx.x / row_tiles * chunk;
    const int all_steps = column_tiles / 2 + (column_tiles % 2 || row_tile < column_tiles / 2);
    const int steps = min(min(start + chunk, stop_step), all_steps) - start;
    if (steps <= 0) return {row_tile, 0};
    const int base = row_tile + start, skipped = (steps - base % steps) % steps;
    return {row_tile, steps, (base + skipped) % column_tiles, 1, column_tiles,
            steps - skipped, base};
  }

  template <class Reducer>
  __device__ Sweep sweep() const {
    if constexpr (kResumes<Reducer>) return part_of_sweep();
    else return Reducer::kSymmetric ? half_sweep() : full_sweep();
  }
};
