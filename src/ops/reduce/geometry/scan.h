// This folder holds what the scans' decompositions and kernels share, which is this one file.
//
// The gradient of cumulative_sum is a running sum of the output's gradient, taken from the end. It starts
// from a view that has the shape of x, whether or not the call has `include_initial`:
//
//   void sum_backward(Call call) {
//     sum_from_end(call, gradient_without_initial(call).operand(), *call.input_grad(0));
//   }
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops {

// The output's gradient, without the entry for the initial value that `include_initial` adds.
inline View gradient_without_initial(Call call) {
  const int axis = axis_of(call);
  return View(*call.output_grad())
      .slice(axis, call.flag("include_initial") ? 1 : 0, call.input(0)->shape[axis]);
}

}  // namespace tops
