// Which plan runs a part of a tape. The first part of some structure gets a plan of fixed sizes. When one
// with other numbers comes, that plan is replaced by a wider one, in which those numbers vary.
#pragma once

#include "recording.h"

namespace tops::python {

class Tape;

// A launch with its plan, which another thread may drop from the cache meanwhile.
struct ReadyPlan {
  std::shared_ptr<SharedPlan> plan;
  std::shared_ptr<const Launch> launch;
};

// Finds a plan in the cache, or else compiles one and leaves it there.
ReadyPlan plan_for(const Tape& tape, const Part& part, RecordingCache::Use& cache);
// One of fixed sizes, which no cache has.
ReadyPlan plan_of_its_own(const Tape& tape, const Part& part, uint32_t trades);

}  // namespace tops::python
