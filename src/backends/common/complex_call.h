// Reads the call of an elementwise op on complex numbers. Each such op has a second kernel for those calls,
// which is made from an entry of TOPS_COMPLEX_OPS in formula/complex_ops.h:
//
//   OP(Formula, "name", the number of forward's arguments, what each input's gradient reads)
//
// Those arguments are the op's inputs, and then its attributes. A gradient with no formula is left to the
// op's decomposition.
#pragma once

#include <cmath>
#include <string_view>

#include "backends/common/kernel.h"
#include "base/elementwise.h"

namespace tops {

struct ComplexSpec {
  constexpr ComplexSpec(const char* op, int arguments, Gradient x = kNone, Gradient y = kNone,
                        Gradient z = kNone)
      : name(op), argument_count(arguments), gradients{x, y, z} {}

  constexpr bool has_backward() const { return has_formula(gradients[0]) || has_formula(gradients[1]); }

  const char* name;
  int argument_count;
  std::array<Gradient, 3> gradients;
};

// The operands of one formula. Any may be real, and a real output takes the real part of the result.
class ComplexCall {
 public:
  static constexpr int kMaxArguments = 5;

  // `formula` is 0 for the forward pass, and otherwise one more than the input whose gradient is wanted.
  ComplexCall(Call call, const ComplexSpec& spec, int formula)
      : output(formula == 0 ? *call.output() : *call.input_grad(formula - 1)) {
    const Gradient reads = formula == 0 ? Gradient{kReadsAll} : spec.gradients[formula - 1];
    if (formula != 0) add(call.output_grad());
    for (int i = 0; i < call->input_count; ++i) {
      if ((reads & (kReadsX << i)) != 0) add(call.input(i));
    }
    if ((reads & kReadsOutput) != 0) add(call.output());
    if (part_type(output.dtype) == TOPS_FLOAT64) type = TOPS_FLOAT64;
    for (int i = 0; formula == 0 && count_ < spec.argument_count; ++i) {
      const tops_attr& attr = *call->attrs[i];
      numbers_[i] = attr.type == TOPS_ATTR_FLOAT ? attr.real : static_cast<double>(attr.integer);
      if (std::isfinite(numbers_[i]) && numbers_[i] > traits(TOPS_FLOAT32).largest) type = TOPS_FLOAT64;
      list_[count_++] = &(attrs_[i] = scalar_operand(numbers_[i]));
    }
  }
  ComplexCall(const ComplexCall&) = delete;
  ComplexCall& operator=(const ComplexCall&) = delete;

  std::span<const tops_operand* const> inputs() const { return {list_.data(), static_cast<size_t>(count_)}; }

  const tops_operand& output;
  tops_dtype type = TOPS_FLOAT32;  // of the parts that the formula runs on

 private:
  void add(const tops_operand* x) {
    // Comparisons use true values, and float32 does not hold a long integer's.
    const tops_dtype needed =
        output.dtype == TOPS_BOOL ? holding_float(x->dtype, x->dtype) : compute_float(x->dtype);
    if (needed == TOPS_FLOAT64) type = needed;
    list_[count_++] = x;
  }

  std::array<const tops_operand*, kMaxArguments> list_;
  std::array<double, 3> numbers_;
  std::array<tops_operand, 3> attrs_;
  int count_ = 0;
};

// Why the formulas do not take a call, or null if they do.
inline const char* objection_to_complex(Call call, const ComplexSpec& spec) {
  const auto any_input = [&](auto test) {
    return std::any_of(call->inputs, call->inputs + call->input_count,
                       [&](const tops_operand* x) { return x != nullptr && test(x->dtype); });
  };
  const tops_dtype result = (call->pass == TOPS_FORWARD ? call.output() : call.output_grad())->dtype;
  if (!is_complex(result) && !any_input(is_complex)) return "this kernel is for complex numbers";
  const std::string_view op = spec.name;
  if ((op == "cast" || op == "copy") && (result == TOPS_BOOL || call.flag("saturate")))
    return "it neither saturates nor gives bools";
  if (op.ends_with("equal") && any_input([](tops_dtype x) { return is_integer(x) && dtype_size(x) == 8; }))
    return "no float holds a 64-bit integer";
  return nullptr;
}

// A kernel for either pass. Its data is an Op, which has a `spec` and runs a ComplexCall.
template <class Op> const char* run_complex_formulas(Call call) {
  const Op& op = *static_cast<const Op*>(call->data);
  if (const char* objection = objection_to_complex(call, op.spec)) return objection;
  if (call->pass == TOPS_FORWARD) op.run(call, ComplexCall(call, op.spec, 0), 0);
  for (int slot = 0; call->pass == TOPS_BACKWARD && slot < call->input_count; ++slot) {
    if (call.input_grad(slot) != nullptr) op.run(call, ComplexCall(call, op.spec, slot + 1), slot + 1);
  }
  return nullptr;
}

template <class Op> void add_complex_formulas(KernelList& kernels, std::span<const Op> ops) {
  constexpr tops_call_fn kRun = or_declines<run_complex_formulas<Op>>;
  for (const Op& op : ops) {
    if (is_enabled(TOPS_COMPLEX64) || is_enabled(TOPS_COMPLEX128))
      kernels.add(std::array{
          taking_complex(kernel(op.spec.name, kRun, op.spec.has_backward() ? kRun : nullptr, &op))});
  }
}

}  // namespace tops
