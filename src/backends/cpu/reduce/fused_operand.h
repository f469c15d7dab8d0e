// An input of a reduction that is not in memory: a fused kernel computes each piece when the driver asks for
// it.
#pragma once

#include "base/call.h"

namespace tops::cpu {

// The `kind` of such a tops_operand. It has row-major strides, and its `data` points to a FusedOperand.
inline constexpr tops_kind kFusedKind = -1;

inline bool is_fused(const tops_operand& x) { return x.kind == kFusedKind; }

class FusedOperand {
 public:
  // Writes `count` elements, starting at row-major index `first`. Any thread may call it.
  virtual void produce(int64_t first, int64_t count, std::byte* to) const = 0;

 protected:
  ~FusedOperand() = default;
};

}  // namespace tops::cpu
