// RMS norm, rotary positions and SwiGLU, each in one pass over a token's row. fused/kernels.py is the reference.
#pragma once
#include <cmath>

#include "vector.h"

template <class T>
void norm(int threads, i64 rows, i64 D, float epsilon, const T* x, const T* gain, T* y, T* unit, float* factor) {
#pragma omp parallel for num_threads(threads)
  for (i64 row = 0; row < rows; row++) {
    const T* in = x + row * D;
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (i64 d = 0; d < D; d++) squares += load(in[d]) * load(in[d]);
    float f = factor[row] = 1 / std::sqrt(squares / D + epsilon);
#pragma omp simd
    for (i64 d = 0; d < D; d++) {
      store(unit[row * D + d], load(in[d]) * f);
      store(y[row * D + d], load(in[d]) * f * load(gain[d]));
    }
  }
}

template <class T>
void norm_backward(int threads, i64 rows, i64 D, const T* dy, const T* gain, const T* unit, const float* factor, T* onto) {
#pragma omp parallel for num_threads(threads)
  for (i64 row = 0; row < rows; row++) {
    const T *g = dy + row * D, *u = unit + row * D;
    T* to = onto + row * D;
    float dot = 0, f = factor[row];
#pragma omp simd reduction(+ : dot)
    for (i64 d = 0; d < D; d++) dot += load(g[d]) * load(gain[d]) * load(u[d]);
    dot /= D;
#pragma omp simd
    for (i64 d = 0; d < D; d++) store(to[d], load(to[d]) + f * (load(g[d]) * load(gain[d]) - dot * load(u[d])));
  }
}

template <class T>
void rotate(int threads, i64 rows, i64 width, i64 heads, i64 half, float direction, T* x, const T* cos, const T* sin) {
#pragma omp parallel for num_threads(threads)
  for (i64 row = 0; row < rows; row++)
    for (i64 head = 0; head < heads; head++) {
      T *first = x + row * width + head * 2 * half, *second = first + half;
#pragma omp simd
      for (i64 e = 0; e < half; e++) {
        float a = load(first[e]), b = load(second[e]);
        float c = load(cos[row * half + e]), s = direction * load(sin[row * half + e]);
        store(first[e], a * c - b * s);
        store(second[e], b * c + a * s);
      }
    }
}

template <class T>
void swiglu(int threads, i64 rows, i64 F, const T* gate_up, T* y) {
#pragma omp parallel for num_threads(threads)
  for (i64 row = 0; row < rows; row++) {
    const T *gate = gate_up + row * 2 * F, *up = gate + F;
#pragma omp simd
    for (i64 f = 0; f < F; f++) store(y[row * F + f], load(gate[f]) * load(up[f]) / (1 + exponential(-load(gate[f]))));
  }
}

// Turns `gate_up` into its gradient, and `dy` into the forward output.
template <class T>
void swiglu_backward(int threads, i64 rows, i64 F, T* gate_up, T* dy) {
#pragma omp parallel for num_threads(threads)
  for (i64 row = 0; row < rows; row++) {
    T *gate = gate_up + row * 2 * F, *up = gate + F, *d = dy + row * F;
#pragma omp simd
    for (i64 f = 0; f < F; f++) {
      float g = load(gate[f]), u = load(up[f]), grad = load(d[f]), sigmoid = 1 / (1 + exponential(-g));
      store(gate[f], grad * u * sigmoid * (1 + g * (1 - sigmoid)));
      store(up[f], grad * g * sigmoid);
      store(d[f], g * sigmoid * u);
    }
  }
}
