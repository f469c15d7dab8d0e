// Reads the axes of a call of cdist, in either pass.
#pragma once

#include "base/call.h"
#include "layout/axes.h"

namespace tops {

// An input or its gradient, with its axes in this order: the batch, the list of slices, and a slice.
struct CdistOperand {
  CdistOperand(Call call, const tops_operand& x) : view(x) {
    const tops_operand& result = call->pass == TOPS_FORWARD ? *call.output() : *call.output_grad();
    const tops_attr* axes = call.find_attr("axes");
    const AxisSet slice = axes != nullptr ? resolve_axes(axes, view.shape) : AxisSet{1} << (x.rank - 1);
    const AxisSet batch = result.rank > 2 ? resolve_axes(call.find_attr("batch_axes"), view.shape) : 0;
    int next = 0;
    for (const AxisSet group : {batch, all_axes(x.rank) & ~(batch | slice), slice}) {
      for (const int64_t axis : list_of(group)) {
        view.shape[next] = next < result.rank - 2 ? result.shape[next] : x.shape[axis];
        view.strides[next] = view.shape[next] == x.shape[axis] ? x.strides[axis] : 0;
        ++next;
      }
    }
    batch_axes = all_axes(result.rank - 2);
    slice_axes = all_axes(x.rank) & ~all_axes(x.rank - list_of(slice).rank());
  }

  View view;  // broadcast to the whole batch
  AxisSet batch_axes;
  AxisSet slice_axes;
};

// Of the result or its gradient.
inline int64_t cdist_batches(const tops_operand& result) {
  return element_count({result.shape, result.rank - 2});
}

}  // namespace tops
