// Exact answers to whether strided operands share memory.
#pragma once

#include <tensorops/plugin.h>

#include <span>

#include "base/function_ref.h"

namespace tops {

// The question is NP-complete, so the search gives up on layouts far stranger than any that views produce.
enum class Overlap { No, Yes, Undecided };

// Whether some byte belongs to an element of both. `data` and `byte_offset` are added up as an address.
Overlap overlap(const tops_operand& a, const tops_operand& b);

// Whether two different indices name one element.
Overlap self_overlap(const tops_operand& x);

// Whether both have one shape, and every index names the same bytes in both.
bool same_elements(const tops_operand& a, const tops_operand& b);

// An operand with elements, in a list that is searched for overlaps.
struct Footprint {
  const tops_operand* operand;
  uintptr_t space;  // operands in different spaces share nothing
  int64_t begin;    // all its bytes lie in [begin, end)
  int64_t end;
  bool is_written;
  int rule;  // written operands with one rule are treated alike
  int index;
  // The search's own: the range by which it is being sorted.
  int64_t low = 0;
  int64_t high = 0;
};

// Calls visit(written, other) for each pair that may share a byte, and of which one is written. Of written
// operands with the same rule and the same elements, only one is paired with the rest. It reorders the list
// and allocates nothing. For separate blocks, and for the rows, columns or tiles of one block, it takes the
// time of a few sorts.
void for_each_near_pair(std::span<Footprint> list,
                        FunctionRef<void(const Footprint&, const Footprint&)> visit);

}  // namespace tops
