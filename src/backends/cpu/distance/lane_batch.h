// cdist of many small matrices, with a matrix in each lane. The bits are those of a call for each matrix.
#pragma once

#include "backends/cpu/distance/problem.h"

namespace tops::cpu::distance {

// Runs the call, which may be of either pass. False if it does not suit this method, and nothing was done.
bool run_batch_in_lanes(Call call, const Problem& problem);

}  // namespace tops::cpu::distance
