// Where the ops' error bounds are stated to hold.
#pragma once

#include "conformance/problem.h"

namespace tops::conformance {

// If not, only the types and shapes of the results are judged.
bool has_bounds(const Problem& problem, tops_pass pass);

}  // namespace tops::conformance
