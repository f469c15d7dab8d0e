// knn's mask: which rows of the base each query may find.
#pragma once

#include <bit>

#include "backends/cpu/distance/problem.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu::distance {

inline constexpr int64_t kMaskRun = 64;

// A bit for each of up to kMaskRun rows. `mask` has a row of bools for each query.
inline uint64_t allowed_bits(const Rows& mask, int64_t query, Range rows) {
  using Bytes = Vec<uint8_t>;
  std::array<uint8_t, kMaskRun> copied;
  const uint8_t* bytes = copied.data();
  if (rows.count == kMaskRun && mask.is_plain(TOPS_BOOL)) {
    bytes = reinterpret_cast<const uint8_t*>(mask.row(query)) + rows.first;
  } else {
    copied.fill(0);
    mask.read({query, 1}, rows, TOPS_BOOL, copied.data(), kMaskRun);
  }
  uint64_t bits = 0;
  for (int n = 0; n < kMaskRun; n += Bytes::kLanes) bits |= (load(bytes + n) != 0).bits() << n;
  return bits;
}

inline bool is_allowed(const Rows& mask, int64_t query, int64_t row) {
  return mask.is_plain(TOPS_BOOL) ? mask.row(query)[row] != std::byte{0}
                                  : allowed_bits(mask, query, {row, 1}) != 0;
}

}  // namespace tops::cpu::distance
