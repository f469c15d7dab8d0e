// Runs a kernel's blocks one after another, with a fiber for each thread.
#pragma once

#include <cuda.h>

#include "cuda/emulator/module.h"

namespace emulator {

// Each warp runs as far as it can before the next one starts, so a missing barrier shows. Blocks, warps and
// lanes go in rising order in one launch and in falling order in the next, since some faults show in only
// one.
CUresult run_grid(const EmulatedModule& module, unsigned blocks, void** parameters);

}  // namespace emulator
