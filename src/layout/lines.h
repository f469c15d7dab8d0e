// Operands seen as lines along one axis.
#pragma once

#include <initializer_list>

#include "base/call.h"
#include "layout/loop_nest.h"

namespace tops {

struct Lines {
  // The operands broadcast to `shape` on every axis but `axis`, along which each has its own extent. The
  // lines follow the memory of the first.
  Lines(const Dims& shape, int axis, std::initializer_list<const tops_operand*> operands);

  int64_t count() const { return nest.count(); }
  int inner() const { return nest.rank() - 1; }

  LoopNest nest;            // over the other axes; it has at least one
  LoopNest::Offsets steps;  // along the lines
};

}  // namespace tops
