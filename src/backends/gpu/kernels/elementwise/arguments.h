// What the host hands to the kernels of sampling.h. Needs kernels/arguments.h.
#pragma once

namespace tops {
namespace gpu {

struct SampleArgs {
  enum { kOut, kCounter, kTable, kLeast, kGreatest, kOperands, kFault = kOperands };
  Format formats[kOperands];
  int64_t count;
  uint64_t seed;
  uint64_t offset;
  // For random_integers:
  uint64_t low;
  uint64_t span;
  // For multinomial:
  int64_t classes;
  int64_t samples;
};

}  // namespace gpu
}  // namespace tops
