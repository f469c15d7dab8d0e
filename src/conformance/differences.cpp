#include "conformance/differences.h"

#include <stdexcept>

namespace tops::conformance {
namespace {

// Small enough for the truncation error, and large enough for a Real's rounding error, to be under 1e-11.
constexpr Real kStep = 0x1p-24L;
// A smooth function's slopes on the two sides of a point differ by about the step.
constexpr Real kKink = 0x1p-14L;

// NaN if an output's shape has changed, which is a step.
Real loss(const Reference& reference, const Problem& problem, const Arrays& grads) {
  const Exacts outputs = reference.forward(problem);
  Sum sum;
  for (size_t slot = 0; slot < grads.size(); ++slot) {
    if (!grads[slot]) continue;
    if (outputs[slot].shape != grads[slot].shape) return kNan;
    for (size_t i = 0; i < grads[slot].values.size(); ++i)
      sum.add(grads[slot].values[i] * outputs[slot].values[i]);
  }
  return sum.value();
}

}  // namespace

Exact finite_differences(const Reference& reference, Problem problem, size_t slot, const Arrays& grads) {
  Array& input = problem.inputs[slot];
  Exact estimate{input.dtype, input.shape};
  const Real centre = loss(reference, problem, grads);
  size_t kinks = 0;
  for (Real& element : input.values) {
    const Real start = element;
    const auto slope_towards = [&](Real step) {
      element = round_to(TOPS_FLOAT64, start + step);
      return (loss(reference, problem, grads) - centre) / (element - start);
    };
    const Real left = slope_towards(-kStep);
    const Real right = slope_towards(kStep);
    element = start;
    const Real scale = 1 + std::abs(left + right) / 2;
    const bool is_smooth = std::abs(left - right) <= kKink * scale;
    estimate.values.push_back(is_smooth ? (left + right) / 2 : 0);
    estimate.scales.push_back(is_smooth ? scale : kInf);
    if (!is_smooth) ++kinks;
  }
  if (2 * kinks > input.values.size())
    throw std::runtime_error("most elements lie on kinks of the reference");
  return estimate;
}

}  // namespace tops::conformance
