// A float32 matmul for CPUs on which the BLAS library falls short of the hardware.
//
// A block of the right matrix is copied into panels that fit the second-level cache. Six rows of the left one stay
// in the first-level cache and meet every panel. Weights come from main memory, so the next block is fetched meanwhile.
#pragma once
#include <algorithm>
#include <atomic>
#include <type_traits>

#include "vector.h"

constexpr int PANEL = WIDE * LANES, BLOCK_COLUMNS = 192, BLOCK_DEPTH = 288, LINE = 16;
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

inline void transpose_four(const float* from, i64 from_row, float* to) {
  Four a = *(Four*)from, b = *(Four*)(from + from_row);
  Four c = *(Four*)(from + 2 * from_row), d = *(Four*)(from + 3 * from_row);
  Four ab{a[0], b[0], a[1], b[1]}, AB{a[2], b[2], a[3], b[3]}, cd{c[0], d[0], c[1], d[1]}, CD{c[2], d[2], c[3], d[3]};
  *(Four*)to = Four{ab[0], ab[1], cd[0], cd[1]};
  *(Four*)(to + PANEL) = Four{ab[2], ab[3], cd[2], cd[3]};
  *(Four*)(to + 2 * PANEL) = Four{AB[0], AB[1], CD[0], CD[1]};
  *(Four*)(to + 3 * PANEL) = Four{AB[2], AB[3], CD[2], CD[3]};
}

struct Block {
  Strided b;
  int depth, columns;

  // Columns beyond the matrix are zero.
  void pack(float* panels) const {
    const int whole = columns / PANEL * PANEL;
    int done = 0;
    if (b.column == 1) {
      for (int k = 0; k < depth; k++)
        for (int n = 0; n < whole; n += PANEL)
          std::memcpy(panels + n * depth + k * PANEL, b.at + k * b.row + n, 4 * PANEL);
      done = whole;
    } else if (b.row == 1 && depth % 4 == 0) {
      for (; done < whole; done += 4) {
        float* to = panels + done / PANEL * PANEL * depth + done % PANEL;
        for (int k = 0; k < depth; k += 4) transpose_four(b.at + done * b.column + k, b.column, to + k * PANEL);
      }
    }
    for (int n = done; n < columns; n += PANEL)
      for (int k = 0; k < depth; k++)
        for (int e = n; e < n + PANEL; e++)
          panels[n * depth + k * PANEL + e - n] = e < columns ? b.at[k * b.row + e * b.column] : 0;
  }
};

// Fetches a block a few cache lines at a time.
struct Ahead {
  const float* run;
  i64 stride;
  int runs, length, at = 0, each;

  Ahead(const Block& block, i64 calls) : run(block.b.at) {
    const bool by_rows = block.b.column == 1;
    stride = by_rows ? block.b.row : block.b.column;
    runs = by_rows ? block.depth : block.columns, length = by_rows ? block.columns : block.depth;
    each = std::min<i64>(24, runs * (length / LINE + 1) / std::max<i64>(1, calls) + 1);
  }

  void fetch() {
    for (int line = 0; line < each && runs; line++) {
      __builtin_prefetch(run + at, 0, 2);
      if ((at += LINE) >= length) at = 0, run += stride, runs--;
    }
  }
};

template <int M>
inline void meet_panels(const Block& block, Strided a, const float* panels, float* c, i64 c_row, bool add,
                        Ahead& next) {
  const int columns = block.columns, depth = block.depth;
  const int share = (depth * PANEL / columns + LINE) / LINE * LINE;
  for (int n = 0, fetched = 0; n < columns; n += PANEL) {
    const float* panel = panels + n * depth;
    // While this panel runs, fetch its share of the next rows of a, and the next tile of c.
    for (const int end = std::min(depth, fetched + share); fetched < end; fetched += LINE)
      for (int m = M; m < 2 * M; m++) __builtin_prefetch(a.at + m * a.row + fetched, 0, 2);
    const float* next_tile = n + PANEL < columns ? c + n + PANEL : c + M * c_row;
    for (int m = 0; m < M; m++)
      for (int line = 0; line < PANEL; line += LINE) __builtin_prefetch(next_tile + m * c_row + line, 1);
    next.fetch();
    if (n + PANEL <= columns) {
      tile<M, WIDE>(depth, {a.at, a.row, 1}, panel, PANEL, c + n, c_row, add);
      continue;
    }
    float edge[M * PANEL];
    tile<M, WIDE>(depth, {a.at, a.row, 1}, panel, PANEL, edge, PANEL, false);
    for (int m = 0; m < M; m++)
      for (int e = n; e < columns; e++) c[m * c_row + e] = edge[m * PANEL + e - n] + (add ? c[m * c_row + e] : 0);
  }
}

inline i64 ceiling(i64 count, i64 unit) { return (count + unit - 1) / unit; }

// Threads take equal shares of the columns, so that each block is packed once; of the rows, if columns are few.
struct Tasks {
  i64 threads, rows, columns, depth, block_depth, parts, width, count, part_rows;
  Strided b;

  Tasks(int threads, i64 rows, i64 columns, i64 depth, Strided b, int block_columns, int block_depth)
      : threads(threads), rows(rows), columns(columns), depth(depth), block_depth(block_depth), b(b) {
    const i64 teams = std::clamp<i64>(columns / (block_columns / 2), 1, threads);
    parts = ceiling(threads, teams), part_rows = ceiling(rows, 6 * parts) * 6;
    width = ceiling(columns, ceiling(columns, block_columns * teams) * teams * PANEL) * PANEL;
    count = ceiling(columns, width) * parts;
  }

  i64 left(i64 task) const { return task / parts * width; }
  i64 top(i64 task) const { return task % parts * part_rows; }
  i64 bottom(i64 task) const { return std::min(rows, top(task) + part_rows); }

  Block block(i64 task, i64 k) const {
    const Strided corner{b.at + k * b.row + left(task) * b.column, b.row, b.column};
    return {corner, int(std::min(block_depth, depth - k)), int(std::min(width, columns - left(task)))};
  }

  // Which task a thread gets next is a guess; a wrong one costs only the fetch.
  Ahead after(i64 task, i64 k) const {
    const i64 tiles = (bottom(task) - top(task)) / 6 * (width / PANEL);
    if (k + block_depth < depth) return {block(task, k + block_depth), tiles};
    return {task + threads < count ? block(task + threads, 0) : Block{b, 0, 0}, tiles};
  }
};

template <class Strip>
inline void in_strips(i64 m, i64 bottom, Strip strip) {
  for (; m + 6 <= bottom; m += 6) strip(std::integral_constant<int, 6>{}, m);
  for (; m + 2 <= bottom; m += 2) strip(std::integral_constant<int, 2>{}, m);
  if (m < bottom) strip(std::integral_constant<int, 1>{}, m);
}

// c = a b, or c += a b. The rows of a and c are contiguous. Each sum has one order, whatever the threads.
inline void matmul(int threads, i64 rows, i64 columns, i64 depth, Strided a, Strided b, float* c, i64 c_row, bool add) {
  if (!rows || !columns) return;
  const Tasks tasks(threads, rows, columns, depth, b, BLOCK_COLUMNS, BLOCK_DEPTH);
  std::atomic<i64> claimed{0};
#pragma omp parallel num_threads(threads)
  {
    alignas(64) static thread_local float panels[BLOCK_COLUMNS * BLOCK_DEPTH];
    for (i64 task = claimed++; task < tasks.count; task = claimed++)
      for (i64 k = 0; k < depth; k += BLOCK_DEPTH) {
        const Block block = tasks.block(task, k);
        block.pack(panels);
        Ahead next = tasks.after(task, k);
        in_strips(tasks.top(task), tasks.bottom(task), [&](auto height, i64 m) {
          const Strided strip{a.at + m * a.row + k, a.row, 1};
          meet_panels<height()>(block, strip, panels, c + m * c_row + tasks.left(task), c_row, add || k, next);
        });
      }
  }
}
