// Makes a Loop of a function on vectors.
#pragma once

#include <array>
#include <utility>

#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/loop.h"

namespace tops::cpu {

// `Kernel::bind<V>(attrs)` gives a function of `Inputs` vectors that returns a vector or a mask.
template <class Kernel, class T, class Result, int Inputs>
[[gnu::flatten]] void formula_blocks(const LoopArgs& args, int64_t count) {
  using V = VectorOf<T>;
  constexpr int64_t kLanes = kLanesOf<V>;
  constexpr bool kMovesLines = std::is_arithmetic_v<Result> && Inputs <= 2;
  // A long formula keeps a core busy only if two independent vectors are in flight.
  constexpr int kTogether = std::max(kVectorsAhead, std::is_same_v<T, float> ? 2 : 1);
  constexpr int kGroup = kMovesLines ? std::min<int>(kTogether, kBlock / kLanes) : 1;
  const auto function = Kernel::template bind<V>(args.attrs);
  auto* to = reinterpret_cast<Result*>(args.output);
  [&]<int... I>(std::integer_sequence<int, I...>) {
    std::array<const T*, Inputs> from = {reinterpret_cast<const T*>(args.inputs[I])...};
    const std::array<int64_t, Inputs> steps = {(kLanes * args.steps[I])...};
    for (const Result* end = to + count; to != end; to += kGroup * kLanes) {
      std::array<decltype(function(load(from[I])...)), kGroup> results;
#pragma GCC unroll 4
      for (auto& result : results) {
        result = function(load(from[I])...);
        ((from[I] += steps[I]), ...);
      }
#pragma GCC unroll 4
      for (int n = 0; n < kGroup; ++n) store(to + n * kLanes, results[n]);
    }
  }
  (std::make_integer_sequence<int, Inputs>());
}

// The Loop of `Kernel` on `Inputs` arrays of T. Its output is of T too, unless it `GivesBool`.
template <class Kernel, class T, int Inputs, bool GivesBool = false> constexpr Loop formula_loop() {
  // Formulas read a bool as the byte that it is.
  using Element = std::conditional_t<std::is_same_v<T, Boolean>, uint8_t, T>;
  using Result = std::conditional_t<GivesBool, Boolean, T>;
  return {formula_blocks<Kernel, Element, Result, Inputs>, Inputs, kDtypeOf<T>, kDtypeOf<Result>};
}

}  // namespace tops::cpu
