// Makes a Loop of a function on vectors.
#pragma once

#include <array>
#include <utility>

#include "backends/cpu/elements.h"
#include "backends/cpu/loop.h"

namespace tops::cpu {

// `Kernel::bind<V>(attrs)` gives a function of `Inputs` vectors that returns a vector or a mask.
template <class Kernel, class T, class Result, int Inputs>
[[gnu::flatten]] void formula_blocks(const LoopArgs& args, int64_t count) {
  using V = VectorOf<T>;
  constexpr int64_t kLanes = kLanesOf<V>;
  const auto function = Kernel::template bind<V>(args.attrs);
  auto* to = reinterpret_cast<Result*>(args.output);
  [&]<int... I>(std::integer_sequence<int, I...>) {
    std::array<const T*, Inputs> from = {reinterpret_cast<const T*>(args.inputs[I])...};
    const std::array<int64_t, Inputs> steps = {(kLanes * args.steps[I])...};
    for (const Result* end = to + count; to != end; to += kLanes) {
      store(to, function(load(from[I])...));
      ((from[I] += steps[I]), ...);
    }
  }
  (std::make_integer_sequence<int, Inputs>());
}

template <class Kernel, class T, int Inputs, bool GivesBool = false> constexpr Loop formula_loop() {
  // Formulas read a bool as the byte that it is.
  using Element = std::conditional_t<std::is_same_v<T, Boolean>, uint8_t, T>;
  using Result = std::conditional_t<GivesBool, Boolean, T>;
  return {formula_blocks<Kernel, Element, Result, Inputs>, Inputs, kDtypeOf<T>, kDtypeOf<Result>};
}

}  // namespace tops::cpu
