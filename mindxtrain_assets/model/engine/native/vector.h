// Number types, exp and a small matmul, on the compiler's own vectors. All arithmetic is in float32.
#pragma once
#include <cstdint>
#include <cstring>

using i64 = std::int64_t;

// A tile of 6 rows and WIDE vectors must fit in the registers.
#if defined(__AVX512F__)
constexpr int LANES = 16, WIDE = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, WIDE = 2;
#elif defined(__aarch64__)
constexpr int LANES = 4, WIDE = 4;
#else
constexpr int LANES = 4, WIDE = 2;
#endif
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

inline std::uint32_t bits_of(float x) { std::uint32_t bits; std::memcpy(&bits, &x, 4); return bits; }
inline float from_bits(std::uint32_t bits) { float x; std::memcpy(&x, &bits, 4); return x; }

using bfloat16 = std::uint16_t;
inline float load(float x) { return x; }
inline float load(bfloat16 x) { return from_bits(std::uint32_t(x) << 16); }
inline void store(float& to, float x) { to = x; }
inline void store(bfloat16& to, float x) {  // To nearest even; NaN stays NaN.
  std::uint32_t bits = bits_of(x);
  to = x == x ? (bits + 0x7fff + ((bits >> 16) & 1)) >> 16 : 0x7fc0;
}

// Within 2e-7 of e^x, and it vectorizes. Below e^-50 it gives 0: products of such values would be denormal,
// and slow.
inline float exponential(float x) {
  float bounded = x < -50.f ? -50.f : x > 80.f ? 80.f : x;
  float shifted = bounded * 1.44269504f + 12582912.f;  // Adding 1.5 * 2^23 rounds to an integer.
  float n = shifted - 12582912.f;
  float r = bounded - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2 in two parts
  float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  return x < -50.f ? 0.f : series * from_bits((bits_of(shifted) + 127) << 23);
}

// A matrix that is read one number at a time, so it may be transposed.
struct Strided {
  const float* at;
  i64 row, column;
};

template <int M, int N>
inline void tile(int depth, Strided a, const float* b, i64 b_row, float* c, i64 c_row, bool add) {
  Vector sum[M][N];
#pragma GCC unroll 6
  for (int m = 0; m < M; m++)
#pragma GCC unroll 4
    for (int n = 0; n < N; n++) sum[m][n] = add ? *(Vector*)(c + m * c_row + n * LANES) : Vector{};
#pragma GCC unroll 4
  for (int k = 0; k < depth; k++)
#pragma GCC unroll 6
    for (int m = 0; m < M; m++)
#pragma GCC unroll 4
      for (int n = 0; n < N; n++) sum[m][n] += a.at[m * a.row + k * a.column] * *(Vector*)(b + k * b_row + n * LANES);
#pragma GCC unroll 6
  for (int m = 0; m < M; m++)
#pragma GCC unroll 4
    for (int n = 0; n < N; n++) *(Vector*)(c + m * c_row + n * LANES) = sum[m][n];
}

template <int N>
void strip(int rows, int depth, Strided a, const float* b, i64 b_row, float* c, i64 c_row, bool add) {
  auto from = [&](int m) { return Strided{a.at + m * a.row, a.row, a.column}; };
  int m = 0;
  for (; m + 6 <= rows; m += 6) tile<6, N>(depth, from(m), b, b_row, c + m * c_row, c_row, add);
  for (; m + 2 <= rows; m += 2) tile<2, N>(depth, from(m), b, b_row, c + m * c_row, c_row, add);
  if (m < rows) tile<1, N>(depth, from(m), b, b_row, c + m * c_row, c_row, add);
}

// c = a b, or c += a b. The rows of b and c are `columns` long, a multiple of LANES.
inline void multiply(int rows, int columns, int depth, Strided a, const float* b, float* c, bool add) {
  int n = 0;
  for (; n + WIDE * LANES <= columns; n += WIDE * LANES)
    strip<WIDE>(rows, depth, a, b + n, columns, c + n, columns, add);
  for (; n < columns; n += LANES) strip<1>(rows, depth, a, b + n, columns, c + n, columns, add);
}
