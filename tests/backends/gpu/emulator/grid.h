// Runs a kernel's blocks one after another, with a fiber for each thread.
#pragma once

#include "backends/gpu/emulator/module.h"

namespace emulator {

enum class Fault { None, Address, Alignment, Divergence };

// Each warp runs as far as it can before the next one starts, so a missing barrier shows. Blocks, warps and
// lanes go in rising order in one launch and in falling order in the next, since some faults show in only
// one.
Fault run_grid(const EmulatedModule& module, unsigned blocks, void** parameters);

}  // namespace emulator
