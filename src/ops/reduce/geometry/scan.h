// What the scans' decompositions and kernels share.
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
