// The relatives of the gamma function that the C library lacks.
#pragma once

#include "conformance/number.h"

namespace tops::conformance {

Real digamma(Real x);
Real trigamma(Real x);

// The regularised incomplete gamma functions, with the derivatives of the lower one.
struct GammaRatios {
  Real lower;
  Real upper;
  Real by_a;
  Real by_x;
};

GammaRatios gamma_ratios(Real a, Real x);

}  // namespace tops::conformance
