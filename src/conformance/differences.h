// Gradients from a reference's forward pass alone, which owe nothing to anyone's calculus.
#pragma once

#include "conformance/reference.h"

namespace tops::conformance {

// How far a float64 gradient may be from the estimate, in ULPs at the estimate's scale: about 1e-9.
inline constexpr double kDifferenceUlps = 0x1p23;

// Central differences of the sum of grads times outputs, by each element of input `slot`. Elements near a
// kink or a step are left unspecified. Throws if that is most of them.
Exact finite_differences(const Reference& reference, Problem problem, size_t slot, const Arrays& grads);

}  // namespace tops::conformance
