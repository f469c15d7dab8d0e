#include "backends/cpu/indexing/indices.h"

#include "backends/common/general_calls.h"

namespace tops::cpu {

const tops_operand& checked_indices(Call call) {
  const tops_operand& indices = wide_indices(call, *call.input(1));
  if (element_count(shape_of(indices)) == 0) return indices;
  const int64_t extent = call.input(0)->shape[axis_of(call)];
  for (const char* end : {"max", "min"}) {
    int64_t index = 0;
    tops_operand found = scalar_operand(index);
    found.kind = TOPS_KIND_DENSE;
    call.run(end, {&indices}, &found);
    if (call.is_preparing() || (index >= -extent && index < extent)) continue;
    const bool saturated =
        call.input(1)->dtype == TOPS_UINT64 && index == std::numeric_limits<int64_t>::max();
    fail(TOPS_ERROR_ARGUMENT, "index ", index, saturated ? " or more" : "",
         " is out of range for an axis of ", extent, " elements");
  }
  return indices;
}

}  // namespace tops::cpu
