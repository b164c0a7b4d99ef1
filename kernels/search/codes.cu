// Points as bytes on one grid, and sorted lists of the nearest ones by whole-number distances.
// In MeetCodes a block takes one group through tiles of 64 x 64 pairs, and a thread has 4 x 4.
#include "common/bytes.cuh"
#include "common/norms.cuh"

// One thread for each byte.
template <class Points>
struct Encode : PlainKernel {
  Points points;
  const double* origin;
  double scale;
  double largest;
  int width;  // of a code
  unsigned char* codes;

  __device__ void run() const {
    const long long at = thread_number(), row = at / width;
    if (row >= points.n) return;
    const int column = at % width;
    const double value = column < points.width ? (points[row][column] - origin[column]) * scale : 0;
    codes[at] = 128 + (int)rint(min(max(value, -largest), largest));
  }
};

// A group gives each of its members as twice its row, plus 1 if it is new, or as -1.
// Two members meet unless both are old.

// Each tile is (a, b, c, d): `rows[a:b]` meet the codes from c to d.
struct CodeTiles {
  const int* rows;
  const long long* tiles;

  static constexpr bool kSymmetric = false;
  __device__ int height(long long group) const { return tiles[4 * group + 1] - tiles[4 * group]; }
  __device__ int width(long long group) const { return tiles[4 * group + 3] - tiles[4 * group + 2]; }
  __device__ int row(long long group, int at) const { return 2 * rows[tiles[4 * group] + at] + 1; }
  __device__ int column(long long group, int at) const { return 2 * (tiles[4 * group + 2] + at); }
};

// The links from a row, and the first `most` of those to it, meet each other.
struct CodeLinks {
  const int* forward;  // n x count
  const int* backward;
  const long long* starts;
  int count;
  int most;

  static constexpr bool kSymmetric = true;
  __device__ int height(long long group) const {
    return count + (int)min(starts[group + 1] - starts[group], (long long)most);
  }
  __device__ int width(long long group) const { return height(group); }
  __device__ int row(long long group, int at) const {
    return at < count ? forward[group * count + at] : backward[starts[group] + at - count];
  }
  __device__ int column(long long group, int at) const { return row(group, at); }
};

template <class Groups>
struct MeetCodes {
  Groups groups;
  int first;  // the group of block 0
  const unsigned char* queries;
  const unsigned char* codes;
  int width;  // a multiple of 64
  bool mirror;
  int depth;
  long long* keys;

  static constexpr int kThreads = 256;
  static constexpr int kSide = 64, kOwn = 4, kParts = 4;

  // 64 bytes of each member of one side. The padding spreads a member's parts over the banks.
  struct Side {
    int4 parts[kParts][kSide + 2];
    int members[kSide];
    int squares[kSide];
  };

  // Four threads copy a member's bytes from `column` on, and each sums the squares of its part.
  __device__ void stage(const unsigned char* from, int member, int column, Side& side,
                        int& square) const {
    const int part = threadIdx.x % kParts, flip = 0x80808080;  // turns q + 128 into q
    const unsigned char* bytes = from + (long long)(max(member, 0) >> 1) * width + column;
    const int4 read = reinterpret_cast<const int4*>(bytes)[part];
    const int4 words = make_int4(read.x ^ flip, read.y ^ flip, read.z ^ flip, read.w ^ flip);
    side.parts[part][threadIdx.x / kParts] = words;
    square = add_product(square, words, words);
  }

  __device__ void finish(int member, int square, Side& side) const {
    for (int step = 1; step < kParts; step *= 2) square += __shfl_xor_sync(kAllLanes, square, step);
    if (threadIdx.x % kParts) return;
    side.members[threadIdx.x / kParts] = member;
    side.squares[threadIdx.x / kParts] = square;
  }

  // Each slot keeps the least key that reaches it, drops a repeat of its key, and passes any other
  // on. So in whatever order threads come, a list ends with the least distinct keys. Slots only
  // fall, which makes it safe to pass those that were less than the key at any time.
  __device__ void enter(int row, long long key) const {
    long long* list = keys + (long long)row * depth;
    int slot = 0;
    while (slot < depth && __ldcg(list + slot) < key) ++slot;
    for (; slot < depth; ++slot) {
      const long long held = atomicMin(list + slot, key);
      if (held == key) return;
      key = max(held, key);
    }
  }

  __device__ void offer(int row, int other, long long distance) const {
    const long long key = distance << 32 | other;
    if (key < __ldcg(keys + ((long long)row + 1) * depth - 1)) enter(row, key);
  }

  __device__ void tile(int own_row, int own_column, Side& rows, Side& columns) const {
    const int top = threadIdx.x / 16 * kOwn, left = threadIdx.x % 16;
    int products[kOwn][kOwn] = {}, row_square = 0, column_square = 0;
    for (int column = 0; column < width; column += 16 * kParts) {
      __syncthreads();  // the last bytes, or the last tile's members, have been read
      stage(queries, own_row, column, rows, row_square);
      stage(codes, own_column, column, columns, column_square);
      __syncthreads();
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
#pragma unroll
        for (int pair = 0; pair < kOwn * kOwn; ++pair) {
          int& sum = products[pair / kOwn][pair % kOwn];
          sum = add_product(sum, rows.parts[part][top + pair / kOwn],
                            columns.parts[part][left + pair % kOwn * 16]);
        }
      }
    }
    finish(own_row, row_square, rows);
    finish(own_column, column_square, columns);
    __syncthreads();
#pragma unroll
    for (int pair = 0; pair < kOwn * kOwn; ++pair) {
      const int r = top + pair / kOwn, c = left + pair % kOwn * 16;
      const int a = rows.members[r], b = columns.members[c], i = a >> 1, j = b >> 1;
      if (a < 0 || b < 0 || !((a | b) & 1) || (mirror && i == j)) continue;
      const int distance =
          rows.squares[r] + columns.squares[c] - 2 * products[pair / kOwn][pair % kOwn];
      offer(i, j, distance);
      if (mirror) offer(j, i, distance);
    }
  }

  __device__ void run() const {
    __shared__ Side rows, columns;
    const long long group = (long long)first + blockIdx.x;
    const int n_rows = groups.height(group), n_columns = groups.width(group);
    const int own = threadIdx.x / kParts;
    for (int top = 0; top < n_rows; top += kSide) {
      const int row = top + own < n_rows ? groups.row(group, top + own) : -1;
      for (int left = Groups::kSymmetric ? top : 0; left < n_columns; left += kSide) {
        tile(row, left + own < n_columns ? groups.column(group, left + own) : -1, rows, columns);
      }
    }
  }
};
