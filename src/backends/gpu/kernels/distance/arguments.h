// What the host hands to BatchedGradient. Needs kernels/arguments.h.
#pragma once

namespace tops {
namespace gpu {

struct BatchedGradientArgs {
  GradientArgs each;
  int64_t steps[kMaxBuffers];  // in bytes, from one problem to the next
  int64_t blocks;              // for each problem
};

}  // namespace gpu
}  // namespace tops
