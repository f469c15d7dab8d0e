// Reads the call of a random op. formula/random.h has the generator and the distributions.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/common/formulas.h"
#include "base/call.h"

namespace tops {

inline double rounded_to(tops_dtype dtype, double x) {
  using namespace formula;
  if (dtype == TOPS_FLOAT16) return value_of(Cast<Float16>::from(x, false));
  if (dtype == TOPS_BFLOAT16) return value_of(Cast<BFloat16>::from(x, false));
  return dtype == TOPS_FLOAT32 ? static_cast<float>(x) : x;
}

struct RandomCall {
  RandomCall(Call call, int counter_slot, tops_dtype result, std::array<double, 3> values)
      : seed(static_cast<uint64_t>(call.attr("seed").integer)),
        offset(static_cast<uint64_t>(call.attr("offset").integer)),
        counter(call.input(counter_slot)),
        type(compute_float(result)),
        parameters(values) {}

  static RandomCall uniform(Call call) {
    const tops_dtype dtype = call.output()->dtype;
    const double low = rounded_to(dtype, call.attr("low").real);
    const double high = rounded_to(dtype, call.attr("high").real);
    double gap = std::max(std::abs(high) * 0x1p-60, std::numeric_limits<double>::denorm_min());
    while (low < high && rounded_to(dtype, high - gap) >= high) gap *= 2;
    return {call, 0, dtype, {low, high, std::max(low, rounded_to(dtype, high - gap))}};
  }

  static RandomCall normal(Call call) {
    return {call, 0, call.output()->dtype, {call.attr("mean").real, call.attr("std").real, 0}};
  }

  // The mask is the same for every type of x.
  static RandomCall dropout(Call call) { return {call, 1, TOPS_FLOAT32, {call.attr("p").real, 0, 0}}; }

  uint64_t seed;
  uint64_t offset;
  const tops_operand* counter;  // null, or one int64
  tops_dtype type;              // in which the formula runs
  std::array<double, 3> parameters;
};

// Either pass of dropout scales `from` where the mask holds.
struct DropoutCall {
  explicit DropoutCall(Call call)
      : from(call->pass == TOPS_FORWARD ? *call.input(0) : *call.output_grad()),
        to(call->pass == TOPS_FORWARD ? *call.output() : *call.input_grad(0)),
        mask(call->pass == TOPS_FORWARD && call.output(1) != nullptr
                 ? *call.output(1)
                 : *call.temporary(TOPS_BOOL, shape_of(to))),
        scale(1 / (1 - call.attr("p").real)) {}

  tops_dtype working_type() const { return holding_float(from.dtype, to.dtype); }

  const tops_operand& from;
  const tops_operand& to;
  const tops_operand& mask;
  double scale;
};

}  // namespace tops
