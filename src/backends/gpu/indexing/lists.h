// Lists of unknown length, one for each row. A kernel counts their entries, and then runs again to fill them.
#pragma once

#include "backends/gpu/elementwise/driver.h"

namespace tops::gpu {

// Sets the counts in `buffers` to zero.
inline void start_counting(Call call, int64_t rows, BufferList& buffers) {
  const tops_operand* counts = call.temporary(TOPS_UINT32, {rows});
  fill(call, *counts, 0);
  buffers[kCounts] = buffer_of(*counts);
}

// Lays the counted lists end to end, empty. Returns where the total count will be.
inline Buffer scan_list_counts(Call call, int64_t rows, BufferList& buffers) {
  constexpr int64_t kStartBytes = sizeof(int64_t);
  buffers[kStarts] = scratch(call, rows + 1, kStartBytes);
  ListArgs args = {};
  args.rows = rows;
  launch(call, "ScanListCounts", {1}, args, buffers);
  return {buffers[kStarts].data, buffers[kStarts].offset + rows * kStartBytes};
}

}  // namespace tops::gpu
