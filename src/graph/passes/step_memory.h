// How the operands of one step lie in memory, which is all that its kernels may depend on beside its command.
#pragma once

#include "graph/ir/node.h"

namespace tops::graph {

struct StepMemory {
  static constexpr int kNoRegion = -1;

  // The bytes of some operands that may overlap one another, from an aligned start.
  struct Region {
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    bool is_only_read_weight = true;  // all its operands are bound tensors that the step reads
  };

  // From the start of its region to the operand's first element.
  int64_t offset_of(size_t entry) const {
    const tops_tensor& x = *tensors[entry];
    const int64_t first = x.byte_offset + (x.device->has_addresses ? reinterpret_cast<intptr_t>(x.data) : 0);
    return x.count == 0 ? 0 : first - regions[region_of[entry]].begin;
  }

  std::span<tops_tensor* const> tensors;  // for the node's reads and then its writes
  std::vector<int> region_of;             // for each of those
  std::vector<Region> regions;
};

}  // namespace tops::graph
