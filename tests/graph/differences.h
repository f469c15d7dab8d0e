// Finite differences, to check gradients against.
#pragma once

#include <cmath>

#include "graph/support.h"

namespace tops::test {

// Checks that `gradient` is that of `function` by the row-major float64 tensor `x`, which the function reads.
// The five-point rule errs by step^4 times the fifth derivative.
inline void check_differences(const Tensor& gradient, const Tensor& x,
                              const std::function<double()>& function) {
  constexpr double kStep = 1e-4;
  REQUIRE(gradient.shape() == x.shape());
  const std::vector<double> found = gradient.values<double>();
  for (int64_t i = 0; i < x.count(); ++i) {
    double& element = x.data<double>()[i];
    const double original = element;
    const auto at = [&](double steps) {
      element = original + steps * kStep;
      return function();
    };
    const double slope = (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * kStep);
    element = original;
    CAPTURE(i, slope, found[i]);
    CHECK(std::abs(found[i] - slope) <= 1e-7 * (1 + std::abs(slope)));
  }
}

// The sum of the products of the elements of each pair.
inline Tensor dot(const Ops& ops, const Tensors& xs, const Tensors& ys) {
  Tensor total;
  for (size_t i = 0; i < xs.size(); ++i) {
    const Tensor part = ops("sum", {ops("multiply", {xs[i], ys[i]})});
    total = total ? ops("add", {total, part}) : part;
  }
  return total;
}

}  // namespace tops::test
