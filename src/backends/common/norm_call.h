// Reads the forward or backward call of a softmax or a norm.
#pragma once

#include "layout/broadcast.h"
#include "ops/nn/geometry/normalise.h"

namespace tops {

inline bool has_statistics(Call call) {
  return call->input_count > NormRows::kMean && call.input(NormRows::kMean) != nullptr;
}

// An input at the rank of the rows. An absent weight or bias is a number that changes nothing.
inline View given_or_neutral(Call call, const NormRows& rows, int slot) {
  static constexpr double kAddsNothing = -0.0;
  if (call.input(slot) != nullptr) return rows.parameter(*call.input(slot));
  return rows.parameter(slot == NormRows::kWeight ? *constant<1>() : scalar_operand(kAddsNothing));
}

struct NormCall {
  // Declines a batch_norm that is given its statistics, since that is elementwise work.
  explicit NormCall(Call call)
      : is_forward(call->pass == TOPS_FORWARD),
        has_parameters(call->input_count > NormRows::kWeight),
        x(is_forward || has_parameters ? call.input(NormRows::kX) : call.output()),
        g(is_forward ? x : call.output_grad()),
        out(is_forward ? call.output() : call.input_grad(NormRows::kX)),
        rows(call, *g),
        type(working_float(call)),
        eps(norm_eps(call)) {
    if (has_statistics(call)) fail(TOPS_ERROR_UNSUPPORTED, "it finds the mean and the variance itself");
    if (!has_parameters) return;
    if (out != nullptr && call.input(NormRows::kWeight) != nullptr) weight = call.input(NormRows::kWeight);
    if (is_forward && call.input(NormRows::kBias) != nullptr) bias = call.input(NormRows::kBias);
    weight_grad = is_forward ? nullptr : call.input_grad(NormRows::kWeight);
    bias_grad = is_forward ? nullptr : call.input_grad(NormRows::kBias);
  }

  // Writes a gradient from terms at the rank of the rows.
  void sum_into(Call call, View terms, const tops_operand* gradient) const {
    if (gradient != nullptr) sum_to(call, *terms.operand(), *rows.parameter(*gradient).operand());
  }

  // Finishes the call and returns true if that needs no pass over x, whose values may then be missing.
  bool finishes_without_rows(Call call) const {
    if (element_count(rows.shape()) != 0 && (out != nullptr || weight_grad != nullptr)) return false;
    for (const tops_operand* gradient : {weight_grad, bias_grad}) sum_into(call, rows.whole(*g), gradient);
    return true;
  }

  bool is_forward;
  bool has_parameters;
  const tops_operand* x;
  const tops_operand* g;    // forward, it repeats x
  const tops_operand* out;  // null if only other gradients are wanted
  NormRows rows;
  tops_dtype type;
  double eps;
  const tops_operand* weight = constant<1>();
  const tops_operand* bias = constant<0>();
  const tops_operand* weight_grad = nullptr;
  const tops_operand* bias_grad = nullptr;
};

}  // namespace tops
