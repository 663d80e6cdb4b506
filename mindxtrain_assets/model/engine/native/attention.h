// Flash attention over a prefix tree. Tokens lie depth first, so key j is an ancestor of query i exactly when
// j <= i < end[j], and no mask is stored.
//
// A tile holds ROWS queries that share a key head, one in each vector lane. It visits only the keys that one of
// them sees, KEYS at a time, which keeps its work in the first-level cache.
#pragma once
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "vector.h"

constexpr int ROWS = 64, KEYS = 48;
constexpr float HIDDEN = -1e30f;

struct Tree {
  const i64 *end, *depth;
  i64 tokens, window, heads, key_heads, size;
  float scale;

  i64 group() const { return heads / key_heads; }
  i64 tiles() const { return (tokens * group() + ROWS - 1) / ROWS; }
  i64 width() const { return (heads + 2 * key_heads) * size; }  // Of a token's queries, keys and values.
  i64 key_at(i64 token, i64 head) const { return token * width() + (heads + head) * size; }
  i64 value_at(i64 token, i64 head) const { return key_at(token, key_heads + head); }
};

// Floats that start on a cache line.
struct Buffer {
  std::vector<float> storage;
  float* at;
  explicit Buffer(i64 count) : storage(count + 16), at((float*)((std::uintptr_t(storage.data()) + 63) & ~63ull)) {}
};

template <class T>
struct Tile {
  const Tree& tree;
  const int E;
  int key_head = 0, rows = 0, shallowest = 0, deepest = 0;
  int token[ROWS], depth[ROWS], head[ROWS];
  std::vector<int> keys;
  Buffer k, v, scores, q_lanes;

  explicit Tile(const Tree& tree)
      : tree(tree), E(tree.size), k(KEYS * E), v(KEYS * E), scores(KEYS * ROWS), q_lanes(E * ROWS) {}

  // Spare lanes of the last tile repeat its last query.
  void open(int group_head, i64 number) {
    key_head = group_head;
    rows = std::min<i64>(ROWS, tree.tokens * tree.group() - number * ROWS);
    for (int r = 0; r < ROWS; r++) {
      i64 row = number * ROWS + std::min(r, rows - 1);
      token[r] = row / tree.group();
      head[r] = key_head * tree.group() + row % tree.group();
      depth[r] = tree.depth[token[r]];
    }
    shallowest = *std::min_element(depth, depth + ROWS);
    deepest = *std::max_element(depth, depth + ROWS);
    keys.clear();
    for (i64 j = 0; j <= token[ROWS - 1];) {
      if (tree.end[j] <= token[0]) j = tree.end[j];  // A subtree that closed before this tile.
      else if (shallowest - tree.depth[j++] < tree.window) keys.push_back(j - 1);
    }
  }

  i64 query_at(int r, i64 width) const { return token[r] * width + head[r] * E; }

  void read(const T* from, i64 width, float factor, float* lanes, float* flat = nullptr) const {
    for (int r = 0; r < ROWS; r++) {
      const T* row = from + query_at(r, width);
      for (int e = 0; e < E; e++) lanes[e * ROWS + r] = factor * load(row[e]);
      if (flat)
        for (int e = 0; e < E; e++) flat[r * E + e] = factor * load(row[e]);
    }
  }

  void write(const float* lanes, const float* factor, T* to, i64 width) const {
    for (int r = 0; r < rows; r++) {
      T* row = to + query_at(r, width);
      for (int e = 0; e < E; e++) store(row[e], factor[r] * lanes[e * ROWS + r]);
    }
  }

  // Loads the keys and values from keys[first] on, scores them, and returns their number.
  int score(const T* qkv, int first) {
    int count = std::min<int>(KEYS, keys.size() - first);
    for (int n = 0; n < count; n++) {
      const T *key = qkv + tree.key_at(keys[first + n], key_head), *value = key + tree.key_heads * E;
#pragma omp simd
      for (int e = 0; e < E; e++) k.at[n * E + e] = load(key[e]), v.at[n * E + e] = load(value[e]);
    }
    multiply(count, ROWS, E, {k.at, E, 1}, q_lanes.at, scores.at, false);
    for (int n = 0; n < count; n++) {
      int j = keys[first + n], end = tree.end[j], beyond = tree.depth[j] + tree.window;
      if (j <= token[0] && token[ROWS - 1] < end && deepest < beyond) continue;
      float* s = scores.at + n * ROWS;
#pragma omp simd
      for (int r = 0; r < ROWS; r++) s[r] = (j <= token[r]) & (token[r] < end) & (depth[r] < beyond) ? s[r] : 2 * HIDDEN;
    }
    return count;
  }
};

template <class T>
void attend(int threads, const Tree& tree, const T* qkv, T* out, float* log_sums) {
#pragma omp parallel num_threads(threads)
  {
    Tile<T> t(tree);
    const int E = t.E;
    Buffer mixed(E * ROWS);
#pragma omp for schedule(dynamic)
    for (i64 task = 0; task < tree.key_heads * tree.tiles(); task++) {
      t.open(task / tree.tiles(), task % tree.tiles());
      t.read(qkv, tree.width(), tree.scale, t.q_lanes.at);
      alignas(64) float top[ROWS], sum[ROWS] = {}, next[ROWS], fade[ROWS];
      std::fill_n(top, ROWS, HIDDEN);
      std::fill_n(mixed.at, E * ROWS, 0.f);
      for (size_t first = 0; first < t.keys.size(); first += KEYS) {
        int count = t.score(qkv, first);
        float* s = t.scores.at;
        std::copy_n(top, ROWS, next);
        for (int n = 0; n < count; n++)
#pragma omp simd
          for (int r = 0; r < ROWS; r++) next[r] = s[n * ROWS + r] > next[r] ? s[n * ROWS + r] : next[r];
#pragma omp simd
        for (int r = 0; r < ROWS; r++) fade[r] = exponential(top[r] - next[r]), sum[r] *= fade[r], top[r] = next[r];
        for (int n = 0; n < count; n++)
#pragma omp simd
          for (int r = 0; r < ROWS; r++) sum[r] += s[n * ROWS + r] = exponential(s[n * ROWS + r] - top[r]);
        for (int e = 0; e < E; e++)
#pragma omp simd
          for (int r = 0; r < ROWS; r++) mixed.at[e * ROWS + r] *= fade[r];
        multiply(E, ROWS, count, {t.v.at, 1, E}, s, mixed.at, true);
      }
      for (int r = 0; r < ROWS; r++) fade[r] = 1 / sum[r];
      t.write(mixed.at, fade, out, tree.heads * E);
      for (int r = 0; r < t.rows; r++) log_sums[t.token[r] * tree.heads + t.head[r]] = top[r] + std::log(sum[r]);
    }
  }
}

// Adds one open tile's share to `dkv`, which holds a key's and a value's gradient for each token, and turns its
// queries into their gradients.
template <class T>
void tile_backward(Tile<T>& t, T* qkv, const T* out, const T* dout, const float* log_sums, float* dkv, float* work) {
  const Tree& tree = t.tree;
  const int E = t.E;
  float *q = work, *d = q + ROWS * E, *d_lanes = d + ROWS * E, *dq_lanes = d_lanes + ROWS * E;
  float *ds = dq_lanes + ROWS * E, *part = ds + KEYS * ROWS;
  t.read(qkv, tree.width(), tree.scale, t.q_lanes.at, q);
  t.read(dout, tree.heads * E, 1, d_lanes, d);
  alignas(64) float log_sum[ROWS], mean[ROWS], scale[ROWS];
  for (int r = 0; r < ROWS; r++) {
    const T* o = out + t.query_at(r, tree.heads * E);
    float dot = 0;
#pragma omp simd reduction(+ : dot)
    for (int e = 0; e < E; e++) dot += d[r * E + e] * load(o[e]);
    mean[r] = dot, scale[r] = tree.scale, log_sum[r] = log_sums[t.token[r] * tree.heads + t.head[r]];
  }
  for (size_t first = 0; first < t.keys.size(); first += KEYS) {
    int count = t.score(qkv, first);
    float* p = t.scores.at;
    multiply(count, ROWS, E, {t.v.at, E, 1}, d_lanes, ds, false);
    for (int n = 0; n < count; n++)
#pragma omp simd
      for (int r = 0; r < ROWS; r++) {
        int i = n * ROWS + r;
        p[i] = exponential(p[i] - log_sum[r]);
        ds[i] = p[i] * (ds[i] - mean[r]);
      }
    multiply(E, ROWS, count, {t.k.at, 1, E}, ds, dq_lanes, first > 0);
    for (int is_value = 0; is_value < 2; is_value++) {
      multiply(count, E, t.rows, {is_value ? p : ds, ROWS, 1}, is_value ? d : q, part, false);
      for (int n = 0; n < count; n++) {
        float* to = dkv + (2 * i64(t.keys[first + n]) + is_value) * E;
#pragma omp simd
        for (int e = 0; e < E; e++) to[e] += part[n * E + e];
      }
    }
  }
  t.write(dq_lanes, scale, qkv, tree.width());
}

// Turns `qkv` into its gradient. Each task sums into a buffer of its own, so the result repeats bit for bit.
template <class T>
void attend_backward(int threads, const Tree& tree, T* qkv, const T* out, const T* dout, const float* log_sums) {
  const i64 E = tree.size, G = tree.key_heads, each = tree.tokens * 2 * E;
  const i64 parts = std::min(threads / std::gcd<i64>(threads, G), (4 * threads + G - 1) / G);
  std::vector<std::vector<float>> sums(G * parts);
#pragma omp parallel num_threads(threads)
  {
    Tile<T> t(tree);
    Buffer work(4 * ROWS * E + KEYS * (ROWS + E));
#pragma omp for schedule(dynamic)
    for (i64 task = 0; task < G * parts; task++) {
      sums[task].resize(each);
      for (i64 number = task % parts; number < tree.tiles(); number += parts) {
        t.open(task / parts, number);
        tile_backward(t, qkv, out, dout, log_sums, sums[task].data(), work.at);
      }
    }
#pragma omp for
    for (i64 token = 0; token < tree.tokens; token++)
      for (i64 head = 0; head < G; head++) {
        float* total = sums[head * parts].data() + token * 2 * E;
        for (i64 part = 1; part < parts; part++)
          for (i64 e = 0; e < 2 * E; e++) total[e] += sums[head * parts + part][token * 2 * E + e];
        T *dk = qkv + tree.key_at(token, head), *dv = qkv + tree.value_at(token, head);
#pragma omp simd
        for (i64 e = 0; e < E; e++) store(dk[e], total[e]), store(dv[e], total[E + e]);
      }
  }
}
