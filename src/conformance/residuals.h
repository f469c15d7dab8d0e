// The reference of an op whose outputs must be judged together, as a matrix's factors are by their product.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

class ResidualReference : public Reference {
 public:
  // Says what is wrong with a forward call's outputs, or nothing. It reads their bits.
  using Test = std::function<std::string(const Arrays& outputs)>;

  using Reference::Reference;

  // The elements are judged by `forward` as well, which gives an infinite scale to those that are arbitrary.
  virtual Test residual_test(const Problem& problem, double ulps) const = 0;
};

}  // namespace tops::conformance
