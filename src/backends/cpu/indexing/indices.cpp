#include "backends/cpu/indexing/indices.h"

#include <atomic>

#include "backends/common/general_calls.h"
#include "backends/cpu/parallel/tasks.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace {

// Whether the indices are one run, and all of them are known to be in range.
bool are_inside(Call call, const tops_operand& indices, int64_t extent) {
  LoopNest nest(shape_of(indices));
  nest.add_operand(strides_of(indices));
  nest.sort_by(0);
  nest.merge();
  if (nest.rank() > 1 || (nest.rank() == 1 && nest.stride(0, 0) != 1)) return false;
  const auto* data = reinterpret_cast<const uint64_t*>(address_of(indices));
  const auto half = static_cast<uint64_t>(extent);
  std::atomic<bool> is_inside = true;
  parallel_ranges(call, nest.count(), bytes_of(nest.count(), 4),
                  [&, data, half](int64_t begin, int64_t end, int /*worker*/) {
                    uint64_t greatest = 0;
                    for (int64_t i = begin; i < end; ++i) greatest = std::max(greatest, data[i] + half);
                    if (greatest >= 2 * half) is_inside.store(false, std::memory_order_relaxed);
                  });
  return is_inside.load(std::memory_order_relaxed);
}

}  // namespace

const tops_operand& checked_indices(Call call, const tops_operand& given) {
  return checked_indices(call, given, call.input(0)->shape[axis_of(call)]);
}

const tops_operand& checked_indices(Call call, const tops_operand& given, int64_t extent) {
  const tops_operand& indices = wide_indices(call, given);
  if (element_count(shape_of(indices)) == 0 || (!call.is_preparing() && are_inside(call, indices, extent)))
    return indices;
  for (const char* end : {"max", "min"}) {
    int64_t index = 0;
    tops_operand found = scalar_operand(index);
    found.kind = TOPS_KIND_DENSE;
    call.run(end, {&indices}, &found);
    if (call.is_preparing() || (index >= -extent && index < extent)) continue;
    const bool saturated = given.dtype == TOPS_UINT64 && index == std::numeric_limits<int64_t>::max();
    fail(TOPS_ERROR_ARGUMENT, "index ", index, saturated ? " or more" : "",
         " is out of range for an axis of ", extent, " elements");
  }
  return indices;
}

}  // namespace tops::cpu
