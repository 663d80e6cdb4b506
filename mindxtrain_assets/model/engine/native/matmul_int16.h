// A matmul of float32 matrices through 16-bit integers, of which a CPU multiplies twice as many at once.
//
// Each stretch of a row of the left matrix, and of a column of the right, is scaled to a Euclidean length under 2^15.
// By Cauchy-Schwarz no sum can then overflow, and it rounds more finely than bfloat16. No row affects another.
#pragma once
#include <cmath>
#include <memory>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "matmul.h"

constexpr int STRETCH = 576, PAIRS = STRETCH / 2, INT16_COLUMNS = PANEL > 32 ? 192 : 96;
constexpr float LENGTH = 32700.f, ROUNDER = 12582912.f;
// Covers numbers whose squares underflow.
constexpr float LEAST_LENGTH = 1e-15f;
// Two 16-bit numbers a lane, or one 32-bit sum.
typedef std::int32_t Words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef std::int32_t Word __attribute__((may_alias));

inline Words add_pair_products(Words sum, Words a, Words b) {
#if defined(__AVX512VNNI__)
  return (Words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(__AVX512BW__)
  return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVXVNNI__) && !defined(__AVX512F__)
  return (Words)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
#elif defined(__AVX2__) && !defined(__AVX512F__)
  sum += (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
  asm("" : "+x"(sum));  // Or the compiler reorders the sums, and runs out of registers.
  return sum;
#else
  return sum + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

// Returns what 1 stands for. A NaN or infinity makes that NaN or infinite, and so shows in the product.
inline float round_row(const float* x, int depth, std::int16_t* to) {
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int k = 0; k < depth; k++) squares += x[k] * x[k];
  const float unit = (std::sqrt(squares) + LEAST_LENGTH) / LENGTH, scale = 1 / unit;
  for (int k = 0; k < depth; k++) to[k] = std::int16_t(bits_of(x[k] * scale + ROUNDER));
  if (depth % 2) to[depth] = 0;
  return unit;
}

inline void round_panel(const float* panel, int depth, Word* to, float* units) {
  for (int n = 0; n < PANEL; n += LANES) {
    auto at = [&](int k) { return k < depth ? *(Vector*)(panel + k * PANEL + n) : Vector{}; };
    Vector squares[4] = {};
    for (int k = 0; k < depth; k += 4)
      for (int j = 0; j < 4; j++) squares[j] += at(k + j) * at(k + j);
    const Vector all = squares[0] + squares[1] + squares[2] + squares[3];
    for (int lane = 0; lane < LANES; lane++) units[n + lane] = (std::sqrt(all[lane]) + LEAST_LENGTH) / LENGTH;
    const Vector scale = 1 / *(Vector*)(units + n);
    for (int k = 0; k < depth; k += 2) {
      const Words low = (Words)(at(k) * scale + ROUNDER), high = (Words)(at(k + 1) * scale + ROUNDER);
      *(Words*)(to + k / 2 * PANEL + n) = (low & 0xffff) | high << 16;
    }
  }
}

struct Rounded {
  const Word* words;
  const float* units;
};

template <int M>
inline void int16_tile(int pairs, Rounded a, Rounded b, float* c, i64 c_row, bool add) {
  Words sum[M][WIDE] = {};
#pragma GCC unroll 4
  for (int k = 0; k < pairs; k++)
#pragma GCC unroll 6
    for (int m = 0; m < M; m++)
#pragma GCC unroll 4
      for (int n = 0; n < WIDE; n++) {
        const Words right = *(Words*)(b.words + k * PANEL + n * LANES);
        sum[m][n] = add_pair_products(sum[m][n], Words{} + a.words[m * PAIRS + k], right);
      }
#pragma GCC unroll 6
  for (int m = 0; m < M; m++)
#pragma GCC unroll 4
    for (int n = 0; n < WIDE; n++) {
      Vector* to = (Vector*)(c + m * c_row + n * LANES);
      const Vector product = __builtin_convertvector(sum[m][n], Vector) * a.units[m];
      *to = product * *(Vector*)(b.units + n * LANES) + (add ? *to : Vector{});
    }
}

template <int M>
void meet_int16_panels(const Block& block, Rounded a, Rounded b, float* c, i64 c_row, bool add, Ahead& next) {
  const int pairs = (block.depth + 1) / 2, share = M * PAIRS * PANEL / block.columns;
  for (int n = 0; n < block.columns; n += PANEL) {
    // This tile's place in c is needed at its end, and the next rows of a soon after.
    for (int m = 0; m < M; m++)
      for (int e = 0; e < PANEL; e += LINE) __builtin_prefetch(c + m * c_row + n + e, 1);
    for (int k = 0; k < share; k += LINE) __builtin_prefetch(a.words + M * PAIRS + n / PANEL * share + k, 0, 2);
    next.fetch();
    const Rounded panel{b.words + n * PAIRS, b.units + n};
    if (n + PANEL <= block.columns) {
      int16_tile<M>(pairs, a, panel, c + n, c_row, add);
      continue;
    }
    float edge[M * PANEL];
    int16_tile<M>(pairs, a, panel, edge, PANEL, false);
    for (int m = 0; m < M; m++)
      for (int e = n; e < block.columns; e++) c[m * c_row + e] = edge[m * PANEL + e - n] + (add ? c[m * c_row + e] : 0);
  }
}

// A right matrix that was rounded ahead of time. Each stretch has the words of all panels, and then their units.
struct Kept {
  Word* at;
  i64 columns, depth;

  i64 width() const { return ceiling(columns, PANEL) * PANEL; }
  i64 size() const { return ceiling(depth, STRETCH) * width() * (PAIRS + 1); }
  Word* words(i64 k, i64 column) const { return at + k / STRETCH * width() * (PAIRS + 1) + column * PAIRS; }
  float* units(i64 k, i64 column) const { return (float*)words(k, width()) + column; }
};

inline void round_block(const Block& block, Word* words, float* units) {
  alignas(64) static thread_local float panel[PANEL * STRETCH];
  for (int n = 0; n < block.columns; n += PANEL) {
    const Strided corner{block.b.at + n * block.b.column, block.b.row, block.b.column};
    Block{corner, block.depth, std::min(PANEL, block.columns - n)}.pack(panel);
    round_panel(panel, block.depth, words + n * PAIRS, units + n);
  }
}

inline void round_matrix(int threads, Strided b, Kept to) {
#pragma omp parallel for num_threads(threads)
  for (i64 n = 0; n < to.columns; n += PANEL)
    for (i64 k = 0; k < to.depth; k += STRETCH) {
      const Strided corner{b.at + k * b.row + n * b.column, b.row, b.column};
      const int depth = std::min<i64>(STRETCH, to.depth - k), columns = std::min<i64>(PANEL, to.columns - n);
      round_block({corner, depth, columns}, to.words(k, n), to.units(k, n));
    }
}

// As matmul. With `kept`, b is not read, and the result is the same.
inline void matmul_int16(int threads, i64 rows, i64 columns, i64 depth, Strided a, Strided b, float* c, i64 c_row,
                         bool add, Kept kept = {}) {
  if (!rows || !columns) return;
  const Tasks tasks(threads, rows, columns, depth, b, INT16_COLUMNS, STRETCH);
  const i64 stretches = ceiling(depth, STRETCH) * rows;
  const std::unique_ptr<std::int16_t[]> left(new std::int16_t[stretches * STRETCH]);
  const std::unique_ptr<float[]> left_units(new float[stretches]);
  std::atomic<i64> claimed{0};
#pragma omp parallel num_threads(threads)
  {
#pragma omp for
    for (i64 m = 0; m < rows; m++)
      for (i64 k = 0, at = m; k < depth; k += STRETCH, at += rows)
        left_units[at] = round_row(a.at + m * a.row + k, std::min<i64>(STRETCH, depth - k), &left[at * STRETCH]);
    alignas(64) static thread_local float units[INT16_COLUMNS];
    alignas(64) static thread_local Word words[INT16_COLUMNS * PAIRS];
    for (i64 task = claimed++; task < tasks.count; task = claimed++)
      for (i64 k = 0; k < depth; k += STRETCH) {
        const Block block = tasks.block(task, k);
        const i64 left_column = tasks.left(task);
        if (!kept.at) round_block(block, words, units);
        const Rounded right{kept.at ? kept.words(k, left_column) : words, kept.at ? kept.units(k, left_column) : units};
        Ahead next = kept.at ? Ahead(Block{b, 0, 0}, 0) : tasks.after(task, k);
        in_strips(tasks.top(task), tasks.bottom(task), [&](auto height, i64 m) {
          const i64 at = k / STRETCH * rows + m;
          const Rounded strip{(Word*)&left[at * STRETCH], &left_units[at]};
          float* to = c + m * c_row + left_column;
          meet_int16_panels<height()>(block, strip, right, to, c_row, add || k, next);
        });
      }
  }
}
