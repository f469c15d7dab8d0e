// Exact answers to whether strided operands share memory.
#pragma once

#include <tensorops/plugin.h>

namespace tops {

// The question is NP-complete, so the search gives up on layouts far stranger than any that views produce.
enum class Overlap { No, Yes, Undecided };

// Whether some byte belongs to an element of both. `data` and `byte_offset` are added up as an address.
Overlap overlap(const tops_operand& a, const tops_operand& b);

// Whether two different indices name one element.
Overlap self_overlap(const tops_operand& x);

// Whether both have one shape, and every index names the same bytes in both.
bool same_elements(const tops_operand& a, const tops_operand& b);

}  // namespace tops
