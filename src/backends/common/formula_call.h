// Reads the call of an elementwise op: the operands, attributes and working type of one of its formulas.
#pragma once

#include <cmath>
#include <limits>

#include "base/call.h"
#include "base/elementwise.h"
#include "layout/broadcast.h"
#include "ops/nn/geometry/training.h"

namespace tops {

inline constexpr int kForward = -1;  // in place of the slot of the input whose gradient is wanted

// The operands of one formula, with constants in place of the absent ones.
class FormulaCall {
 public:
  FormulaCall(Call call, const ElementwiseSpec& spec, int slot)
      : output(slot != kForward      ? *call.input_grad(slot)
               : reduces(call, spec) ? terms(call)
                                     : *call.output()) {
    const Gradient reads =
        slot == kForward || slot == kPositiveWeights ? Gradient{kReadsAll} : spec.inputs[slot].gradient;
    if (slot != kForward) add(gradient(call, spec), Absent::Refused);
    for (int i = 0; i < std::min(call->input_count, kPositiveWeights); ++i) {
      if ((reads & (kReadsX << i)) != 0) add(call.input(i), spec.inputs[i].absent);
    }
    if ((reads & kReadsOutput) != 0) add(call.output(), Absent::Refused);
    has_positive_weights = positive_weights(call) != nullptr;
    if (has_positive_weights && slot != kPositiveWeights) add(positive_weights(call), Absent::Refused);
    type = working_type(spec.typing, inputs(), output.dtype);
    for (int i = 0; i < spec.attr_count(); ++i) {
      const tops_attr& attr = *call->attrs[i];
      const double omitted = spec.attrs[i].number * traits(output.dtype).largest;
      const double real = is_integer(type) ? 0 : attr.type == TOPS_ATTR_NONE ? omitted : attr.real;
      attrs[i] = spec.attrs[i].type == TOPS_ATTR_FLOAT ? real : static_cast<double>(attr.integer);
    }
    if (needs_float64(spec)) {
      if (type != kExactType) type = TOPS_FLOAT64;
    } else if (spec.typing == Typing::Replace && (type == TOPS_FLOAT64 || type == kExactType) &&
               tests_in_float32(call)) {
      attrs[1] = last_rounding_to(attrs[1]);
    }
    for (int i = 0; i < count_; ++i) {
      if (list_[i] == nullptr) list_[i] = &(constants_[i] = scalar_operand(values_[i]));
    }
  }
  FormulaCall(const FormulaCall&) = delete;
  FormulaCall& operator=(const FormulaCall&) = delete;

  std::span<const tops_operand* const> inputs() const { return {list_.data(), static_cast<size_t>(count_)}; }

  // After the formula of a forward pass has run: adds up a loss's terms.
  void finish(Call call) const {
    if (&output == call.output()) return;
    call.run(reduction_of(call) == Reduction::kMean ? "mean" : "sum", {&output}, call.output(),
             {dtype_attr(call.output()->dtype)});
  }

  const tops_operand& output;
  tops_dtype type;  // in which the formula runs
  std::array<double, 3> attrs = {};
  bool has_positive_weights;  // then the formula is WithPositiveWeights

 private:
  static bool reduces(Call call, const ElementwiseSpec& spec) {
    return spec.typing == Typing::Loss && reduction_of(call) != Reduction::kNone;
  }

  // Whether float32 would lose an attribute, or a step that an activation's attribute scales.
  bool needs_float64(const ElementwiseSpec& spec) const {
    return std::ranges::any_of(attrs, [&](double attr) {
      const double size = std::abs(attr);
      if (spec.typing == Typing::Maths) return size != 0 && (size < 0x1p-40 || size > 0x1p20);
      return (spec.typing == Typing::Measure || spec.typing == Typing::Replace) && std::isfinite(size) &&
             size > traits(TOPS_FLOAT32).largest;
    });
  }

  // replace_if's test depends on x and the comparand alone, though its value or its gradient may widen the
  // type that it runs in.
  static bool tests_in_float32(Call call) {
    return std::ranges::all_of(std::array{call.input(0), call.input(2)}, [](const tops_operand* x) {
      return x == nullptr || (is_float(x->dtype) && x->dtype != TOPS_FLOAT64);
    });
  }

  // The greatest float64 that rounds to the same float32 as x >= 0. A difference is within it just when
  // that difference in float32 is within x.
  static double last_rounding_to(double x) {
    const auto rounded = static_cast<float>(x);
    const int power =
        std::ilogb(std::clamp(rounded, std::numeric_limits<float>::min(), std::numeric_limits<float>::max()));
    const double tie = rounded + std::ldexp(1.0, power - std::numeric_limits<float>::digits);
    return static_cast<float>(tie) == rounded ? tie : std::nextafter(tie, 0.0);
  }

  // A temporary for a loss's terms, before they are reduced.
  static const tops_operand& terms(Call call) {
    Dims shape;
    for (int i = 0; i < call->input_count; ++i) {
      if (call.input(i) != nullptr) broadcast_with(shape, shape_of(*call.input(i)));
    }
    return *call.temporary(compute_float(call.output()->dtype), shape);
  }

  // The gradient of each of the formula's results. For a loss that is averaged, it is divided by the number
  // of terms.
  const tops_operand* gradient(Call call, const ElementwiseSpec& spec) const {
    if (spec.typing != Typing::Loss || reduction_of(call) != Reduction::kMean) return call.output_grad();
    const auto count = static_cast<double>(element_count(shape_of(output)));
    const tops_operand divisor = scalar_operand(count);
    const tops_operand* share = call.temporary(working_float(call), {});
    call.run("divide", {&row_major_as(call, *call.output_grad(), share->dtype), &divisor}, share);
    return share;
  }

  void add(const tops_operand* operand, Absent absent) {
    // The infinities saturate to an integer type's limits.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr std::array<double, 5> kValues = {0, 0, 1, -kInfinity, kInfinity};
    values_[count_] = kValues[static_cast<int>(absent)];
    list_[count_++] = operand;
  }

  static constexpr int kMaxOperands = 5;  // a gradient, and four inputs or three and the output
  std::array<const tops_operand*, kMaxOperands> list_;
  std::array<double, kMaxOperands> values_;
  std::array<tops_operand, kMaxOperands> constants_;
  int count_ = 0;
};

// Some ops hand bools to another, as `maximum` does to `logical_or`. Returns whether that was done.
inline bool run_for_bools(Call call, const ElementwiseSpec& spec) {
  if (spec.for_bools == nullptr || call.output()->dtype != TOPS_BOOL) return false;
  call.run(spec.for_bools, std::span(call->inputs, call->input_count), std::span(call->outputs, 1), {});
  return true;
}

// nextafter's operands in the result's type, seen as the signed integers that have their bits.
struct NextAfterCall {
  explicit NextAfterCall(Call call)
      : x(typed(call, 0)),
        y(typed(call, 1)),
        out(*call.output()),
        bytes(dtype_size(call.output()->dtype)),
        type(bytes == 2   ? TOPS_INT16
             : bytes == 4 ? TOPS_INT32
                          : TOPS_INT64),
        infinity(std::numeric_limits<int64_t>::max() >> (64 - 8 * bytes) &
                 -(int64_t{1} << (traits(call.output()->dtype).digits - 1))) {
    for (View* view : {&x, &y, &out}) view->reinterpret(type);
  }

  static const tops_operand& typed(Call call, int slot) {
    const tops_operand& given = *call.input(slot);
    return given.dtype == call.output()->dtype ? given : row_major_as(call, given, call.output()->dtype);
  }

  View x, y, out;
  int bytes;
  tops_dtype type;
  int64_t infinity;  // its bits
};

}  // namespace tops
