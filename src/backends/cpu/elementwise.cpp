// Kernels for every entry of the elementwise families' lists.
#include "base/elementwise.h"

#include <bit>
#include <limits>

#include "backends/cpu/formula_loop.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/map.h"

namespace tops::cpu {
namespace {

constexpr int kForward = -1;  // in place of the slot of the input whose gradient is wanted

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
      constexpr const ElementwiseSpec& spec = kSpec<Formula>;
      if constexpr (works_in(spec.typing, kDtypeOf<T>) && (Slot == kForward || !is_integer(kDtypeOf<T>))) {
        blocks[kDtypeOf<T>] =
            formula_loop<FormulaKernel<Formula, Slot>, T, operand_count(spec, Slot), spec.gives_bool()>()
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

// The operands of one loop, with constants in place of the absent ones.
class Operands {
 public:
  void add(const tops_operand* operand, Absent absent = Absent::Refused) {
    absent_[count_] = absent;
    list_[count_++] = operand;
  }

  void run(Call call, const ElementwiseSpec& spec, const BlocksByType& blocks, const tops_operand& output) {
    const std::span<const tops_operand*> list(list_.data(), count_);
    const tops_dtype type = working_type(spec.typing, list, output.dtype);
    for (int i = 0; i < count_; ++i) {
      if (list[i] != nullptr) continue;
      // The infinities saturate to an integer type's limits.
      constexpr double kInfinity = std::numeric_limits<double>::infinity();
      values_[i] = absent_[i] == Absent::Zero ? 0 : absent_[i] == Absent::Lowest ? -kInfinity : kInfinity;
      constants_[i] = scalar_operand(values_[i]);
      list[i] = &constants_[i];
    }
    std::array<double, 3> attrs{};
    for (int i = 0; i < call->op->attr_count; ++i) {
      const tops_attr& attr = *call->attrs[i];
      attrs[i] = attr.type == TOPS_ATTR_FLOAT ? attr.real : static_cast<double>(attr.integer);
    }
    map(call, {blocks[type], count_, type, spec.gives_bool() ? TOPS_BOOL : type}, list, output, attrs.data());
  }

 private:
  static constexpr int kMost = 5;  // a gradient, three inputs and the output
  std::array<const tops_operand*, kMost> list_;
  std::array<Absent, kMost> absent_;
  std::array<double, kMost> values_;
  std::array<tops_operand, kMost> constants_;
  int count_ = 0;
};

void forward(Call call) {
  const auto& op = *static_cast<const Elementwise*>(call->data);
  Operands operands;
  for (int i = 0; i < call->input_count; ++i) operands.add(call.input(i), op.spec.inputs[i].absent);
  operands.run(call, op.spec, op.forward, *call.output());
}

void backward(Call call) {
  const auto& op = *static_cast<const Elementwise*>(call->data);
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input_grad(slot) == nullptr) continue;
    const Gradient reads = op.spec.inputs[slot].gradient;
    Operands operands;
    operands.add(call.output_grad());
    for (int i = 0; i < call->input_count; ++i) {
      if ((reads & (kReadsX << i)) != 0) operands.add(call.input(i), op.spec.inputs[i].absent);
    }
    if ((reads & kReadsOutput) != 0) operands.add(call.output());
    operands.run(call, op.spec, op.backward[slot], *call.input_grad(slot));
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
