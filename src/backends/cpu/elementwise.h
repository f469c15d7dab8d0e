// Makes a kernel of an entry of the elementwise families' lists.
#pragma once

#include <bit>

#include "backends/common/formula_call.h"
#include "backends/cpu/formula_loop.h"
#include "backends/cpu/kernels.h"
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

struct Elementwise {
  const ElementwiseSpec& spec;
  BlocksByType forward;
  std::array<BlocksByType, 3> backward;
};

template <class Formula, bool Halves>
constexpr Elementwise kElementwise = {
    kSpec<Formula>,
    blocks_of<Formula, kForward, Halves>(),
    {blocks_of<Formula, 0, Halves>(), blocks_of<Formula, 1, Halves>(), blocks_of<Formula, 2, Halves>()}};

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
