// Attention of new tokens over the prefix cache. A run is the last tokens of one path, whose keys lie in any slots.
//
// A tile holds up to ROWS queries that share a key head, one in each vector lane, and is only as wide as they need.
// Each query's sums have one order, so its result does not depend on what else is in the step.
#pragma once
#include "attention.h"

struct Runs {
  const i64 *query_starts, *key_starts, *slots;
  i64 count, window, heads, key_heads, size;
  float scale;
};

template <class T>
struct CachedTile {
  const Runs& runs;
  const T* store;
  Buffer q, block, mixed;
  std::vector<float> scores;

  CachedTile(const Runs& runs, const T* store)
      : runs(runs), store(store), q(runs.size * ROWS), block(KEYS * runs.size), mixed(runs.size * ROWS) {}

  const T* head_in(i64 slot, i64 head) const { return store + (slot * 2 * runs.key_heads + head) * runs.size; }

  // Copies one head of the next slots into `block`, fetches that of the slots after them, and returns their number.
  int gather(const i64* slots, int left, i64 head) {
    const int count = std::min(KEYS, left), E = runs.size;
    for (int n = 0; n < count; n++) {
      for (int e = 0; n + KEYS < left && e < E; e += 64 / sizeof(T))
        __builtin_prefetch(head_in(slots[n + KEYS], head) + e, 0, 2);
      const T* from = head_in(slots[n], head);
#pragma omp simd
      for (int e = 0; e < E; e++) block.at[n * E + e] = load(from[e]);
    }
    return count;
  }

  void attend(i64 run, i64 key_head, i64 first_row, const T* qkv, T* out) {
    const int E = runs.size, group = runs.heads / runs.key_heads;
    const i64 first_query = runs.query_starts[run], queries = runs.query_starts[run + 1] - first_query;
    const i64 ancestors = runs.key_starts[run + 1] - runs.key_starts[run] - queries;
    const int rows = std::min<i64>(ROWS, queries * group - first_row), lanes = (rows + LANES - 1) / LANES * LANES;
    alignas(64) int depth[ROWS];
    alignas(64) float top[ROWS], sum[ROWS] = {};
    i64 token[ROWS], head[ROWS];
    for (int r = 0; r < lanes; r++) {  // Spare lanes repeat the last query.
      const i64 row = first_row + std::min(r, rows - 1);
      token[r] = first_query + row / group, head[r] = key_head * group + row % group;
      depth[r] = ancestors + row / group, top[r] = HIDDEN;
      const T* query = qkv + (token[r] * (runs.heads + 2 * runs.key_heads) + head[r]) * E;
      for (int e = 0; e < E; e++) q.at[e * lanes + r] = runs.scale * load(query[e]);
    }
    const int window = runs.window, oldest = std::max(0, depth[0] - window + 1), keys = depth[rows - 1] + 1 - oldest;
    const i64* slots = runs.slots + runs.key_starts[run] + oldest;
    scores.resize(std::max<size_t>(scores.size(), size_t(keys) * lanes));
    float* s = scores.data();
    for (int n = 0; n < keys; n += KEYS)
      multiply(gather(slots + n, keys - n, key_head), lanes, E, {block.at, E, 1}, q.at, s + n * lanes, false);
    for (int r0 = 0; r0 < lanes; r0 += LANES) {
      for (int n = 0; n < keys; n++)
#pragma omp simd
        for (int r = r0; r < r0 + LANES; r++) {
          const int distance = depth[r] - oldest - n;
          const float score = (distance >= 0) & (distance < window) ? s[n * lanes + r] : 2 * HIDDEN;
          s[n * lanes + r] = score, top[r] = score > top[r] ? score : top[r];
        }
      for (int n = 0; n < keys; n++)
#pragma omp simd
        for (int r = r0; r < r0 + LANES; r++) sum[r] += s[n * lanes + r] = exponential(s[n * lanes + r] - top[r]);
    }
    for (int n = 0; n < keys; n += KEYS) {
      const int count = gather(slots + n, keys - n, runs.key_heads + key_head);
      multiply(E, lanes, count, {block.at, 1, E}, s + n * lanes, mixed.at, n > 0);
    }
    for (int r = 0; r < rows; r++)
      for (int e = 0; e < E; e++)
        ::store(out[(token[r] * runs.heads + head[r]) * E + e], mixed.at[e * lanes + r] / sum[r]);
  }
};

template <class T>
void attend_cached(int threads, const Runs& runs, const T* qkv, const T* store, T* out) {
  std::vector<std::pair<i64, i64>> tiles;  // Each one's run and first row.
  for (i64 run = 0; run < runs.count; run++) {
    const i64 rows = (runs.query_starts[run + 1] - runs.query_starts[run]) * (runs.heads / runs.key_heads);
    for (i64 row = 0; row < rows; row += ROWS) tiles.emplace_back(run, row);
  }
#pragma omp parallel num_threads(threads)
  {
    CachedTile<T> tile(runs, store);
#pragma omp for schedule(dynamic)
    for (size_t task = 0; task < runs.key_heads * tiles.size(); task++) {
      const auto [run, row] = tiles[task % tiles.size()];
      tile.attend(run, task / tiles.size(), row, qkv, out);
    }
  }
}
