// The three transforms of Winograd's F(4, 3), along one axis. With them, 4 results of a filter g over 6
// pixels d are
//
//   A' ((G g) * (B' d))
//
// where * multiplies element by element. Element n of each factor belongs to interpolation point n of
// 0, a, -a, b, -b and infinity. Each lane of a vector is a channel.
#pragma once

#include "backends/cpu/gemm/fold.h"

namespace tops::cpu::conv::winograd {

using V = Vec<float>;
template <int Count> using Vectors = std::array<V, Count>;

inline constexpr int kTaps = 3;
inline constexpr int kResults = 4;
inline constexpr int kPoints = kResults + kTaps - 1;

// The usual points, 1 and 2, give five times the error bound of these. G and B' are exact in float32.
inline constexpr double kA = 11.0 / 16;
inline constexpr double kB = 3.0 / 2;
inline constexpr double kA2 = kA * kA;
inline constexpr double kB2 = kB * kB;

// G: the values of the polynomial whose coefficients are g.
TOPS_INLINE Vectors<kPoints> transform_filter(const Vectors<kTaps>& g) {
  const auto at = [&](double x) { return fma(V(x), g[1], fma(V(x * x), g[2], g[0])); };
  return {g[0], at(kA), at(-kA), at(kB), at(-kB), g[2]};
}

// B': row n has the coefficients of the monic polynomial whose roots are the other finite points.
TOPS_INLINE Vectors<kPoints> transform_input(const Vectors<kPoints>& d) {
  const auto end = [&](int n) { return fma(V(kA2 * kB2), d[n], fma(V(-kA2 - kB2), d[n + 2], d[n + 4])); };
  const auto at = [&](double x, double other) {
    return fma(V(x), fma(V(-other * other), d[1], d[3]), fma(V(-other * other), d[2], d[4]));
  };
  return {end(0), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), end(1)};
}

// A': column n has the powers of point n, over the value there of the polynomial in row n of B'.
TOPS_INLINE Vectors<kResults> transform_output(const Vectors<kPoints>& m) {
  constexpr double kOverA = 1 / (2 * kA2 * (kA2 - kB2));
  constexpr double kOverB = 1 / (2 * kB2 * (kB2 - kA2));
  const V even_a = m[1] + m[2];
  const V even_b = m[3] + m[4];
  const V odd_a = m[1] - m[2];
  const V odd_b = m[3] - m[4];
  return {fma(V(kOverA), even_a, fma(V(kOverB), even_b, V(1 / (kA2 * kB2)) * m[0])),
          fma(V(kA * kOverA), odd_a, V(kB * kOverB) * odd_b),
          fma(V(kA2 * kOverA), even_a, V(kB2 * kOverB) * even_b),
          fma(V(kA * kA2 * kOverA), odd_a, fma(V(kB * kB2 * kOverB), odd_b, m[5]))};
}

// {get(0), get(1), ...}
template <int Count, class Get> TOPS_INLINE Vectors<Count> gather_vectors(Get get) {
  Vectors<Count> x;
  TOPS_UNROLL for (int n = 0; n < Count; ++n) x[n] = get(n);
  return x;
}

template <size_t Count>
TOPS_INLINE void store_vectors(float* to, int64_t stride, const std::array<V, Count>& x) {
  TOPS_UNROLL for (size_t n = 0; n < Count; ++n) store(to + static_cast<int64_t>(n) * stride, x[n]);
}

}  // namespace tops::cpu::conv::winograd
