// Kernels for every entry of the elementwise families' lists.
#include "base/elementwise.h"

#include <bit>

#include "backends/common/formula_call.h"
#include "backends/cpu/formula_loop.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/map.h"

namespace tops::cpu {
namespace {

template <class Formula> constexpr ElementwiseSpec kSpec = {};

#define TOPS_SPEC(Formula, ...) template <> constexpr ElementwiseSpec kSpec<formula::Formula> = {__VA_ARGS__};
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

template <class Formula, int Slot> constexpr BlocksByType blocks_of() {
  BlocksByType blocks{};
  if constexpr (Slot == kForward || has_formula(kSpec<Formula>.inputs[std::max(Slot, 0)].gradient)) {
    for_each_element([&]<class T>(std::type_identity<T>) {
      if constexpr (works_in(kSpec<Formula>.typing, kDtypeOf<T>) &&
                    (Slot == kForward || !is_integer(kDtypeOf<T>))) {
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

template <class Formula>
constexpr Elementwise kElementwise = {
    kSpec<Formula>,
    blocks_of<Formula, kForward>(),
    {blocks_of<Formula, 0>(), blocks_of<Formula, 1>(), blocks_of<Formula, 2>()}};

void run(Call call, int slot) {
  const auto& op = *static_cast<const Elementwise*>(call->data);
  const FormulaCall formula(call, op.spec, slot);
  std::array<double, 3> attrs{};
  for (int i = 0; i < call->op->attr_count; ++i) {
    const tops_attr& attr = *call->attrs[i];
    attrs[i] = attr.type == TOPS_ATTR_FLOAT ? attr.real : static_cast<double>(attr.integer);
  }
  const Loop loop = {(slot == kForward ? op.forward : op.backward[slot])[formula.type],
                     static_cast<int>(formula.inputs().size()), formula.type,
                     op.spec.gives_bool() ? TOPS_BOOL : formula.type};
  map(call, loop, formula.inputs(), formula.output, attrs.data());
}

void forward(Call call) { run(call, kForward); }

void backward(Call call) {
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr) run(call, slot);
  }
}

template <class Formula> constexpr tops_kernel kernel_of() {
  return {sizeof(tops_kernel), kSpec<Formula>.name, entry<forward>,
          kSpec<Formula>.has_backward_formulas() ? entry<backward> : nullptr, &kElementwise<Formula>};
}

#define TOPS_KERNEL(Formula, ...) kernel_of<formula::Formula>(),
constexpr std::array kKernels = {TOPS_ELEMENTWISE_OPS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

std::span<const tops_kernel> elementwise_kernels() { return kKernels; }

}  // namespace tops::cpu
