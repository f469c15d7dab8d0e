// attention's dropout, which draws the mask of a row of weights whenever that is needed.
#pragma once

#include "backends/cpu/elementwise/uniform.h"
#include "backends/cpu/nn/attention_head.h"
// This needs the vector primitives, which the header above brings.
#include "formula/random.h"

namespace tops::cpu::attention {

// Writes what dropout multiplies each of `count` weights by, in whole vectors. The first is at `position` in
// the stream.
template <class T>
[[gnu::noinline]] void draw_factors(T* to, const Job& job, uint64_t position, int64_t count) {
  alignas(kCacheLine) std::array<float, kMaxDraws> uniform;
  const auto chance = static_cast<float>(job.dropout);
  const auto gain = static_cast<T>(job.dropout_gain());
  for (int64_t first = 0; first < count; first += kMaxDraws) {
    const int64_t length = round_up(std::min(kMaxDraws, count - first), Vec<T>::kLanes);
    draw_floats(uniform.data(), job.seed, job.counter, position + first, length);
    for (int64_t i = 0; i < length; i += Vec<T>::kLanes) {
      if constexpr (std::is_same_v<T, float>) {
        using V = Vec<float>;
        store(to + first + i,
              select(formula::Kept::draw<V>(load(&uniform[i]), 0, chance, 0, 0), V(gain), V(0)));
      } else {
        for (int64_t n = i; n < i + Vec<T>::kLanes; ++n)
          to[first + n] = formula::Kept::draw<float>(uniform[n], 0, chance, 0, 0) ? gain : 0;
      }
    }
  }
}

// A hidden key's weight stays -0, and a dropped one's becomes +0.
template <class T> void apply_factors(T* to, const T* from, const T* factors, int64_t count) {
  for (int64_t i = 0; i < count; i += Vec<T>::kLanes) store(to + i, load(from + i) * load(factors + i));
}

}  // namespace tops::cpu::attention
