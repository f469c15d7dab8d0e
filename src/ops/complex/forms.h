// What lets the ops of real numbers take complex ones. Their own kernels never see such a call. It goes to a
// kernel with TOPS_KERNEL_TAKES_COMPLEX, or else to a decomposition, mostly into calls on the parts.
//
//   forms.cpp      the list of those ops, with their decompositions and what they add to their error bounds
//   parts.h        views of parts, and the decompositions of ops that treat both parts alike
//   products.h     the decompositions of matmul, prod and cumulative_prod
//   complex.cpp    real, imag, conj and angle
//
// An op whose own decomposition only moves elements with other ops, as tile's does, needs just its name in
// that list. So does an op with a formula in formula/complex_ops.h.
#pragma once

#include <string_view>

#include "base/call.h"

namespace tops::ops {

struct ComplexForm {
  std::string_view op;
  const char* accuracy = "";
  // Null where the op's ordinary decomposition, if it has one, takes complex numbers too.
  void (*forward)(Call) = nullptr;
  void (*backward)(Call) = nullptr;
};

// Null for an op that is not in the list.
const ComplexForm* complex_form(std::string_view op);

// For a complex call of a built-in op: whether its form has a decomposition for this pass, and to run that.
bool decomposes_complex(Call call);
void decompose_complex(Call call);

// The bytes of a scalar's value as a complex type. Each part is rounded once.
std::array<uint64_t, 2> convert_to_complex(const tops_operand& scalar, tops_dtype dtype);

}  // namespace tops::ops
