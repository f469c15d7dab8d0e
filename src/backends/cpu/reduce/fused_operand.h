// An operand of a reduction that is in no memory: a fused chain works out each piece as it is asked for.
#pragma once

#include "base/call.h"

namespace tops::cpu {

// Such an operand has row-major strides, and its `data` is a Computed.
inline constexpr tops_kind kComputed = -1;

inline bool is_computed(const tops_operand& x) { return x.kind == kComputed; }

class Computed {
 public:
  // Writes the elements from place `first` on. Any thread may call.
  virtual void produce(int64_t first, int64_t count, std::byte* to) const = 0;

 protected:
  ~Computed() = default;
};

}  // namespace tops::cpu
