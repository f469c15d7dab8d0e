// Operands as a batch of one-dimensional lines along one axis, for ops such as scans and sorts.
#pragma once

#include <initializer_list>

#include "base/call.h"
#include "layout/loop_nest.h"

namespace tops {

struct Lines {
  // The operands broadcast to `shape` on every axis but `axis`, along which each has its own extent. The
  // lines are numbered in the order of the first operand's memory.
  Lines(const Dims& shape, int axis, std::initializer_list<const tops_operand*> operands);

  int64_t count() const { return nest.count(); }
  int inner() const { return nest.rank() - 1; }

  LoopNest nest;            // over the other axes; it has at least one
  LoopNest::Offsets steps;  // along the lines
};

}  // namespace tops
