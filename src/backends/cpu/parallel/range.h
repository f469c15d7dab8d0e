// Ranges of rows or elements, and their division into pieces.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/checked.h"

namespace tops::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  // At most `size` of it, starting from `from`.
  Range part(int64_t from, int64_t size) const { return {from, std::min(size, end() - from)}; }
  friend bool operator==(Range, Range) = default;
};

// [0, extent) in pieces of `size`, the last of them shorter.
struct Split {
  int64_t extent;
  int64_t size;

  // Into `pieces` of about equal size, or fewer if there is too little.
  static Split into(int64_t pieces, int64_t extent) {
    return {extent, std::max<int64_t>(ceil_div(extent, pieces), 1)};
  }

  int64_t count() const { return ceil_div(extent, size); }
  Range operator[](int64_t piece) const { return Range{0, extent}.part(piece * size, size); }
};

}  // namespace tops::cpu
