// The entry points that kernels.py calls: each kernel once for float32 and, but for the matmuls, once for bfloat16.
#include "attention.h"
#include "cached_attention.h"
#include "matmul.h"
#include "matmul_int16.h"
#include "pointwise.h"

#define TREE_PARAMETERS \
  const i64 *end, const i64 *depth, i64 tokens, i64 window, i64 heads, i64 key_heads, i64 size, float scale
#define TREE Tree{end, depth, tokens, window, heads, key_heads, size, scale}
#define RUNS_PARAMETERS                                                                                           \
  const i64 *queries, const i64 *keys, const i64 *slots, i64 count, i64 window, i64 heads, i64 key_heads, i64 size, \
      float scale
#define RUNS Runs{queries, keys, slots, count, window, heads, key_heads, size, scale}

#define EXPORT(T, dtype)                                                                                          \
  extern "C" {                                                                                                    \
  void attend_##dtype(i64 threads, TREE_PARAMETERS, T* qkv, T* out, float* log_sums) {                            \
    attend(threads, TREE, qkv, out, log_sums);                                                                    \
  }                                                                                                               \
  void attend_backward_##dtype(i64 threads, TREE_PARAMETERS, T* qkv, T* out, T* dout, float* log_sums) {          \
    attend_backward(threads, TREE, qkv, out, dout, log_sums);                                                     \
  }                                                                                                               \
  void attend_cached_##dtype(i64 threads, RUNS_PARAMETERS, T* qkv, T* store, T* out) {                            \
    attend_cached(threads, RUNS, qkv, store, out);                                                                \
  }                                                                                                               \
  void norm_##dtype(i64 threads, i64 rows, i64 D, float epsilon, T* x, T* gain, T* y, T* unit, float* factor) {   \
    norm(threads, rows, D, epsilon, x, gain, y, unit, factor);                                                    \
  }                                                                                                               \
  void norm_backward_##dtype(i64 threads, i64 rows, i64 D, T* dy, T* gain, T* unit, float* factor, T* onto) {     \
    norm_backward(threads, rows, D, dy, gain, unit, factor, onto);                                                \
  }                                                                                                               \
  void rotate_##dtype(i64 threads, i64 rows, i64 width, i64 heads, i64 half, float way, T* x, T* cos, T* sin) {   \
    rotate(threads, rows, width, heads, half, way, x, cos, sin);                                                  \
  }                                                                                                               \
  void swiglu_##dtype(i64 threads, i64 rows, i64 F, T* gate_up, T* y) { swiglu(threads, rows, F, gate_up, y); }   \
  void swiglu_backward_##dtype(i64 threads, i64 rows, i64 F, T* gate_up, T* dy) {                                 \
    swiglu_backward(threads, rows, F, gate_up, dy);                                                               \
  }                                                                                                               \
  }

EXPORT(float, float32)
EXPORT(bfloat16, bfloat16)

#define EXPORT_MATMUL(name, kernel)                                                                                 \
  extern "C" void name(i64 threads, i64 rows, i64 columns, i64 depth, i64 a_row, i64 b_row, i64 b_column, i64 c_row, \
                       i64 add, float* a, float* b, float* c) {                                                     \
    kernel(threads, rows, columns, depth, {a, a_row, 1}, {b, b_row, b_column}, c, c_row, add);                      \
  }

EXPORT_MATMUL(matmul_float32, matmul)
EXPORT_MATMUL(matmul_through_int16, matmul_int16)

extern "C" i64 rounded_words(i64 columns, i64 depth) { return Kept{nullptr, columns, depth}.size(); }

extern "C" void round_weights_float32(i64 threads, i64 columns, i64 depth, float* transposed, Word* to) {
  round_matrix(threads, {transposed, 1, depth}, {to, columns, depth});
}

extern "C" void matmul_rounded_float32(i64 threads, i64 rows, i64 columns, i64 depth, i64 add, float* a, Word* b,
                                       float* c) {
  matmul_int16(threads, rows, columns, depth, {a, depth, 1}, {}, c, columns, add, {b, columns, depth});
}
