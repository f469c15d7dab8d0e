// Gradients by finite differences of a reference's forward pass. They catch a derivative that is wrong in
// both the library and the reference.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

// How far a float64 gradient may be from the estimate, in ULPs at the estimate's scale: about 1e-9.
inline constexpr double kDifferenceUlps = 0x1p23;

// Central differences of the sum of grads times outputs, with respect to each element of input `slot`.
// Elements near a kink or a step are left unspecified. Throws if that is most of them.
Exact finite_differences(const Reference& reference, Problem problem, size_t slot, const Arrays& grads);

}  // namespace tops::conformance
