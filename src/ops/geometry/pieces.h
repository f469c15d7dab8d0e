// Loops over pieces, for a decomposition or a kernel that works on a bounded part of its problem at a time:
//
//   for (int64_t first = 0; first < rows; first = next_piece(call, first, height, rows))
//     call.run("exp", {View(x).slice(0, first, std::min(height, rows - first)).operand()}, ...);
#pragma once

#include <algorithm>

#include "base/call.h"

namespace tops {

// Where the piece after the one at `first` starts, when [0, extent) is cut into pieces of `size`.
//
// Whole pieces are all alike, so preparing a call visits only the first, and the last if that is shorter. The
// loop's body must therefore take no temporary for itself after its first turn. Nested ops may, since they
// free theirs.
inline int64_t next_piece(Call call, int64_t first, int64_t size, int64_t extent) {
  return call.is_preparing() ? std::max(first + size, extent - extent % size) : first + size;
}

}  // namespace tops
