// A float32 matmul for CPUs on which the BLAS library falls short of the hardware.
//
// A block of the right matrix is copied into panels that fit the second-level cache. Six rows of the left one stay
// in the first-level cache and meet every panel.
#pragma once
#include <algorithm>
#include <numeric>

#include "vector.h"

constexpr int PANEL = WIDE * LANES, BLOCK_COLUMNS = 192, BLOCK_DEPTH = 288;

// Columns beyond the matrix are zero.
inline void pack_panel(Strided b, int depth, int columns, float* panel) {
  if (columns < PANEL) std::fill_n(panel, depth * PANEL, 0.f);
  if (b.column == 1 && columns == PANEL)
    for (int k = 0; k < depth; k++) std::memcpy(panel + k * PANEL, b.at + k * b.row, 4 * PANEL);
  else
    for (int k = 0; k < depth; k++)
      for (int n = 0; n < columns; n++) panel[k * PANEL + n] = b.at[k * b.row + n * b.column];
}

template <int M>
inline void meet_panels(int columns, int depth, Strided a, const float* panels, float* c, i64 c_row, bool add) {
  for (int n = 0; n < columns; n += PANEL) {
    const float* panel = panels + n * depth;
    // While this panel runs, fetch its share of the next rows of a, and the next tile of c.
    for (int k = n * depth / columns & ~15; k < (n + PANEL) * depth / columns; k += 16)
      for (int m = M; m < 2 * M; m++) __builtin_prefetch(a.at + m * a.row + k, 0, 2);
    for (int m = 0; m < M; m++)
      for (int line = 0; line < PANEL; line += 16) __builtin_prefetch(c + m * c_row + n + PANEL + line, 1);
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

// c = a b, or c += a b. The rows of a and c are contiguous. Each sum has one order, whatever the threads.
inline void matmul(int threads, i64 rows, i64 columns, i64 depth, Strided a, Strided b, float* c, i64 c_row, bool add) {
  const i64 blocks = (columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
  const i64 parts = blocks >= 8 * threads ? 1 : threads / std::gcd<i64>(threads, blocks);
  const i64 part_rows = (rows + 6 * parts - 1) / (6 * parts) * 6;
#pragma omp parallel num_threads(threads)
  {
    alignas(64) static thread_local float panels[BLOCK_COLUMNS * BLOCK_DEPTH];
#pragma omp for schedule(dynamic)
    for (i64 task = 0; task < blocks * parts; task++) {
      const i64 left = task / parts * BLOCK_COLUMNS, top = task % parts * part_rows;
      const i64 width = std::min<i64>(BLOCK_COLUMNS, columns - left), bottom = std::min(rows, top + part_rows);
      for (i64 k = 0; k < depth; k += BLOCK_DEPTH) {
        const int deep = std::min<i64>(BLOCK_DEPTH, depth - k);
        for (int n = 0; n < width; n += PANEL) {
          Strided corner{b.at + k * b.row + (left + n) * b.column, b.row, b.column};
          pack_panel(corner, deep, std::min<i64>(PANEL, width - n), panels + n * deep);
        }
        auto from = [&](i64 m) { return Strided{a.at + m * a.row + k, a.row, 1}; };
        auto to = [&](i64 m) { return c + m * c_row + left; };
        i64 m = top;
        for (; m + 6 <= bottom; m += 6) meet_panels<6>(width, deep, from(m), panels, to(m), c_row, add || k);
        for (; m + 2 <= bottom; m += 2) meet_panels<2>(width, deep, from(m), panels, to(m), c_row, add || k);
        if (m < bottom) meet_panels<1>(width, deep, from(m), panels, to(m), c_row, add || k);
      }
    }
  }
}
