// Makes the loops and the kernel of an elementwise op from its entry in src/formula. base/elementwise.h
// explains those entries. A `Slot` is kForward, or the input whose gradient a loop computes.
#pragma once

#include <bit>

#include "backends/common/formula_call.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/float64.h"
#include "backends/cpu/simd/formula_loop.h"
#include "backends/cpu/simd/machine.h"
#include "base/elementwise.h"
// These need the primitives.
#include "formula/all.h"

namespace tops::cpu {

template <class Formula> inline constexpr ElementwiseSpec kSpec = {};

#define TOPS_SPEC(Formula, ...) \
  template <> inline constexpr ElementwiseSpec kSpec<formula::Formula> = {__VA_ARGS__};
TOPS_ELEMENTWISE_OPS(TOPS_SPEC)
#undef TOPS_SPEC

// Adapts one function of a formula to formula_loop: `bind` fixes the attributes, and returns a function of
// the inputs.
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

using LoopFn = decltype(Loop::blocks);
using LoopsByType = std::array<LoopFn, kExactType + 1>;

constexpr int operand_count(const ElementwiseSpec& spec, int slot) {
  return slot == kForward ? spec.input_count() : 1 + std::popcount(spec.inputs[slot].gradient);
}

// One loop for each type that the op works in. Unless `Halves`, the 16-bit floats get none, and the driver
// converts them through tiles of float32.
template <class Formula, int Slot, bool Halves> constexpr LoopsByType loops_of() {
  LoopsByType loops{};
  if constexpr (Slot == kForward || has_formula(kSpec<Formula>.inputs[std::max(Slot, 0)].gradient)) {
    for_each_element([&]<class T>(std::type_identity<T>) {
      if constexpr (works_in(kSpec<Formula>.typing, kDtypeOf<T>) &&
                    (Halves || !kIsHalf<T>)&&(Slot == kForward || !is_integer(kDtypeOf<T>))) {
        loops[kDtypeOf<T>] = formula_loop<FormulaKernel<Formula, Slot>, T,
                                          operand_count(kSpec<Formula>, Slot), kSpec<Formula>.gives_bool()>()
                                 .blocks;
      }
    });
  }
  return loops;
}

// A formula whose operand at `Position` is a float32 scalar, which is passed as the first attribute. This
// lets a 16-bit tensor meet a float32 scalar without being converted through tiles of float32.
template <class Formula, int Slot, int Position> struct ScalarKernel {
  template <class V> static auto bind(const double* attrs) {
    return [scalar = V(attrs[0])](auto... tensors) {
      const std::array<V, sizeof...(tensors)> given = {tensors...};
      const auto operand = [&]<int I>(std::integral_constant<int, I>) {
        if constexpr (I == Position) {
          return scalar;
        } else {
          return given[I < Position ? I : I - 1];
        }
      };
      return [&]<int... I>(std::integer_sequence<int, I...>) {
        return FormulaKernel<Formula, Slot>::template apply<V>(operand(std::integral_constant<int, I>())...);
      }
      (std::make_integer_sequence<int, sizeof...(tensors) + 1>());
    };
  }
};

// The position of an op's input among the operands of the formula for `slot`, or -1.
constexpr int operand_position(const ElementwiseSpec& spec, int slot, int input) {
  if (slot == kForward) return input;
  const Gradient reads = spec.inputs[slot].gradient;
  const Gradient own = kReadsX << input;
  return slot != input && has_formula(reads) && (reads & own) != 0 ? 1 + std::popcount(reads & (own - 1))
                                                                   : -1;
}

// Indexed by the scalar's position among the operands, then by 0 for float16 or 1 for bfloat16.
using ScalarLoops = std::array<std::array<LoopFn, 2>, 3>;

template <class Formula, int Slot, bool Halves> constexpr ScalarLoops scalar_loops_of() {
  ScalarLoops loops{};
  // An op that never rounds gets scalars of the tensor's type.
  if constexpr (Halves && kSpec<Formula>.input_count() == 2 && kSpec<Formula>.attr_count() == 0 &&
                kSpec<Formula>.bounds.forward != 0) {
    const auto add = [&]<class T, int Position>(std::type_identity<T>,
                                                std::integral_constant<int, Position>) {
      if constexpr (kIsHalf<T> && Position >= 0) {
        loops[Position][std::is_same_v<T, BFloat16> ? 1 : 0] =
            formula_loop<ScalarKernel<Formula, Slot, Position>, T, operand_count(kSpec<Formula>, Slot) - 1>()
                .blocks;
      }
    };
    for_each_element([&](auto element) {
      add(element, std::integral_constant<int, operand_position(kSpec<Formula>, Slot, 0)>());
      add(element, std::integral_constant<int, operand_position(kSpec<Formula>, Slot, 1)>());
    });
  }
  return loops;
}

// A costly formula has none, since passing its values through memory adds little to its time.
template <class Formula, int Slot, bool IsCheap> constexpr machine::FormulaSteps steps_of() {
  if constexpr (IsCheap && works_in(kSpec<Formula>.typing, TOPS_FLOAT32) &&
                (Slot == kForward || has_formula(kSpec<Formula>.inputs[std::max(Slot, 0)].gradient))) {
    return machine::formula_steps<FormulaKernel<Formula, Slot>, operand_count(kSpec<Formula>, Slot)>();
  } else {
    return {};
  }
}

struct ElementwiseLoops {
  const ElementwiseSpec& spec;
  bool is_costly;
  LoopsByType forward;
  std::array<LoopsByType, 3> backward;
  std::array<ScalarLoops, 3> with_scalar;      // forward, then for each gradient
  std::array<machine::FormulaSteps, 4> steps;  // likewise
};

template <class Formula, bool Halves>
constexpr ElementwiseLoops kElementwiseLoops = {
    kSpec<Formula>,
    !Halves,
    loops_of<Formula, kForward, Halves>(),
    {loops_of<Formula, 0, Halves>(), loops_of<Formula, 1, Halves>(), loops_of<Formula, 2, Halves>()},
    {scalar_loops_of<Formula, kForward, Halves>(), scalar_loops_of<Formula, 0, Halves>(),
     scalar_loops_of<Formula, 1, Halves>()},
    {steps_of<Formula, kForward, Halves>(), steps_of<Formula, 0, Halves>(), steps_of<Formula, 1, Halves>(),
     steps_of<Formula, 2, Halves>()}};

void elementwise_forward(Call call);
void elementwise_backward(Call call);
// The backward kernel of an op, such as add, whose two gradients are both copies of the output's. It declines
// whatever it cannot do faster than two separate copies.
const char* copy_twice(Call call);

template <class Formula, bool Halves> constexpr tops_kernel elementwise_kernel() {
  constexpr bool kCopies =
      kSpec<Formula>.inputs[0].gradient == kIdentity && kSpec<Formula>.inputs[1].gradient == kIdentity;
  return kernel(kSpec<Formula>.name, entry<elementwise_forward>,
                kSpec<Formula>.has_backward_formulas() ? entry<elementwise_backward>
                : kCopies                              ? or_declines<copy_twice>
                                                       : nullptr,
                &kElementwiseLoops<Formula, Halves>);
}

}  // namespace tops::cpu
