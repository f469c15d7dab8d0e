// Makes a kernel of an entry of the elementwise families' lists.
#pragma once

#include <bit>

#include "backends/common/formula_call.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/formula_loop.h"
#include "base/elementwise.h"
// These need the primitives.
#include "formula/all.h"

namespace tops::cpu {

template <class Formula> inline constexpr ElementwiseSpec kSpec = {};

#define TOPS_SPEC(Formula, ...) \
  template <> inline constexpr ElementwiseSpec kSpec<formula::Formula> = {__VA_ARGS__};
TOPS_ELEMENTWISE_OPS(TOPS_SPEC)
#undef TOPS_SPEC

template <class Formula, int Slot> struct FormulaKernel {
  template <class V, int I> static auto attr(const double* attrs) {
    if constexpr (kSpec<Formula>.attrs[I].type == TOPS_ATTR_FLOAT) {
      return V(attrs[I]);
    } else {
      return static_cast<int>(attrs[I]);
    }
  }

  template <class V, class... Args> static auto apply(Args... args) {
    if constexpr (Slot == kForward) return Formula::template forward<V>(args...);
    if constexpr (Slot == 0) return Formula::template backward<V>(args...);
    if constexpr (Slot == 1) return Formula::template backward_second<V>(args...);
    if constexpr (Slot == 2) return Formula::template backward_third<V>(args...);
  }

  template <class V> static auto bind(const double* attrs) {
    const auto with = [](auto... values) {
      return [=](auto... inputs) { return apply<V>(inputs..., values...); };
    };
    return [&]<int... I>(std::integer_sequence<int, I...>) { return with(attr<V, I>(attrs)...); }
    (std::make_integer_sequence<int, kSpec<Formula>.attr_count()>());
  }
};

using Blocks = decltype(Loop::blocks);
using BlocksByType = std::array<Blocks, kExactType + 1>;

constexpr int operand_count(const ElementwiseSpec& spec, int slot) {
  return slot == kForward ? spec.input_count() : 1 + std::popcount(spec.inputs[slot].gradient);
}

// Without loops of their own, 16-bit floats pass through tiles of float32.
template <class Formula, int Slot, bool Halves> constexpr BlocksByType blocks_of() {
  BlocksByType blocks{};
  if constexpr (Slot == kForward || has_formula(kSpec<Formula>.inputs[std::max(Slot, 0)].gradient)) {
    for_each_element([&]<class T>(std::type_identity<T>) {
      if constexpr (works_in(kSpec<Formula>.typing, kDtypeOf<T>) &&
                    (Halves || !kIsHalf<T>)&&(Slot == kForward || !is_integer(kDtypeOf<T>))) {
        blocks[kDtypeOf<T>] = formula_loop<FormulaKernel<Formula, Slot>, T,
                                           operand_count(kSpec<Formula>, Slot), kSpec<Formula>.gives_bool()>()
                                  .blocks;
      }
    });
  }
  return blocks;
}

// A formula of which one operand is a float32 scalar, which comes as the first attribute. With it a 16-bit
// float needs no tile of float32.
template <class Formula, int Slot, int Place> struct ScalarKernel {
  template <class V> static auto bind(const double* attrs) {
    return [scalar = V(attrs[0])](auto... tensors) {
      const std::array<V, sizeof...(tensors)> given = {tensors...};
      const auto operand = [&]<int I>(std::integral_constant<int, I>) {
        if constexpr (I == Place) {
          return scalar;
        } else {
          return given[I < Place ? I : I - 1];
        }
      };
      return [&]<int... I>(std::integer_sequence<int, I...>) {
        return FormulaKernel<Formula, Slot>::template apply<V>(operand(std::integral_constant<int, I>())...);
      }
      (std::make_integer_sequence<int, sizeof...(tensors) + 1>());
    };
  }
};

// Where an input is among the operands of a formula, or -1.
constexpr int place_of(const ElementwiseSpec& spec, int slot, int input) {
  if (slot == kForward) return input;
  const Gradient reads = spec.inputs[slot].gradient;
  const Gradient own = kReadsX << input;
  return slot != input && has_formula(reads) && (reads & own) != 0 ? 1 + std::popcount(reads & (own - 1))
                                                                   : -1;
}

// For float16 and bfloat16, by the place of the scalar among the operands.
using ScalarBlocks = std::array<std::array<Blocks, 2>, 3>;

template <class Formula, int Slot, bool Halves> constexpr ScalarBlocks scalar_blocks_of() {
  ScalarBlocks blocks{};
  // An op that never rounds gets scalars of the tensor's type.
  if constexpr (Halves && kSpec<Formula>.input_count() == 2 && kSpec<Formula>.attr_count() == 0 &&
                kSpec<Formula>.bounds.forward != 0) {
    const auto add = [&]<class T, int Place>(std::type_identity<T>, std::integral_constant<int, Place>) {
      if constexpr (kIsHalf<T> && Place >= 0) {
        blocks[Place][std::is_same_v<T, BFloat16> ? 1 : 0] =
            formula_loop<ScalarKernel<Formula, Slot, Place>, T, operand_count(kSpec<Formula>, Slot) - 1>()
                .blocks;
      }
    };
    for_each_element([&](auto element) {
      add(element, std::integral_constant<int, place_of(kSpec<Formula>, Slot, 0)>());
      add(element, std::integral_constant<int, place_of(kSpec<Formula>, Slot, 1)>());
    });
  }
  return blocks;
}

struct Elementwise {
  const ElementwiseSpec& spec;
  BlocksByType forward;
  std::array<BlocksByType, 3> backward;
  std::array<ScalarBlocks, 3> with_scalar;  // forward, then for each gradient
};

template <class Formula, bool Halves>
constexpr Elementwise kElementwise = {
    kSpec<Formula>,
    blocks_of<Formula, kForward, Halves>(),
    {blocks_of<Formula, 0, Halves>(), blocks_of<Formula, 1, Halves>(), blocks_of<Formula, 2, Halves>()},
    {scalar_blocks_of<Formula, kForward, Halves>(), scalar_blocks_of<Formula, 0, Halves>(),
     scalar_blocks_of<Formula, 1, Halves>()}};

void elementwise_forward(Call call);
void elementwise_backward(Call call);
// For two gradients that are both the output's. It takes only what it can do faster than two copies.
tops_error* copy_twice(const tops_call* call) noexcept;

template <class Formula, bool Halves> constexpr tops_kernel elementwise_kernel() {
  constexpr bool kCopies =
      kSpec<Formula>.inputs[0].gradient == kIdentity && kSpec<Formula>.inputs[1].gradient == kIdentity;
  return {sizeof(tops_kernel), kSpec<Formula>.name, entry<elementwise_forward>,
          kSpec<Formula>.has_backward_formulas() ? entry<elementwise_backward>
          : kCopies                              ? copy_twice
                                                 : nullptr,
          &kElementwise<Formula, Halves>};
}

}  // namespace tops::cpu
