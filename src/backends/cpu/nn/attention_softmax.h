// The exponentials of attention's softmax, for several rows at once, since one short row would only wait for
// its own results.
#pragma once

#include "backends/cpu/nn/contiguous_row.h"

namespace tops::cpu::attention {

// exp(x) 2^32, for x <= 0. With that factor every exp(x) that T could hold is a normal number, which takes
// one step to scale and is never slow to multiply. What is smaller gives 0. The range reduction errs by less
// than x did when it was rounded, so it needs no extra digits.
template <class T> TOPS_INLINE Vec<T> raised_exp(Vec<T> x) {
  using V = Vec<T>;
  constexpr int kBias = detail::kBias<T> + 32;
  // Adding this rounds to a whole number, and leaves the biased exponent in the low bits.
  constexpr T kRounder = detail::kWhole<T> + kBias;
  x = at_least(x, -kBias * formula::ln_2<V>());
  const V biased = fma(x, formula::log2_e<V>(), V(kRounder));
  const V scale = as_float(as_bits(biased) << detail::kFractionBits<T>);
  return fma(scale, formula::small_expm1(fma(kRounder - biased, formula::ln_2<V>(), x)), scale);
}

// Replaces scores with numbers in proportion to their softmax, and gives each row's total. That is 0 if all
// its scores are -inf, and NaN if one is NaN or +inf. It works on whole vectors. Scores of -inf at the end of
// a row change no bit.
template <int Rows, class T>
[[gnu::flatten, gnu::noinline]] void exponentiate(T* scores, int64_t stride, int64_t count, T* totals) {
  using V = Vec<T>;
  constexpr int64_t kBlock = 32 * V::kLanes;  // scores that are summed before they join the total
  const auto greater = [](V a, V b) { return max_unordered(a, b); };
  std::array<V, Rows> tops;
  std::array<V, Rows> sums;
  // Starting from a finite number keeps -inf from being subtracted from itself.
  TOPS_UNROLL for (V& top : tops) top = std::numeric_limits<T>::lowest();
  TOPS_UNROLL for (V& sum : sums) sum = 0;
  for (int64_t i = 0; i < count; i += V::kLanes) {
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) tops[r] = greater(tops[r], load(scores + r * stride + i));
  }
  TOPS_UNROLL for (V& top : tops) top = across_lanes(top, greater);
  for (int64_t first = 0; first < count; first += kBlock) {
    std::array<V, Rows> parts;
    TOPS_UNROLL for (V& part : parts) part = 0;
    for (int64_t i = first; i < std::min(first + kBlock, count); i += V::kLanes) {
      std::array<V, Rows> powers;
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) powers[r] =
          raised_exp(load(scores + r * stride + i) - tops[r]);
      TOPS_UNROLL for (int r = 0; r < Rows; ++r) {
        store(scores + r * stride + i, powers[r]);
        parts[r] = parts[r] + powers[r];
      }
    }
    TOPS_UNROLL for (int r = 0; r < Rows; ++r) sums[r] = sums[r] + parts[r];
  }
  TOPS_UNROLL for (int r = 0; r < Rows; ++r) totals[r] = across_lanes(sums[r], std::plus()).raw.first();
}

}  // namespace tops::cpu::attention
