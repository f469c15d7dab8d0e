// OpenMP, behind guards against the ways in which its runtime hangs or ends the process.
#pragma once

#include "platform/worker_pool.h"

namespace tops {

// Calls `work` for worker 0 and for some or all of those below `workers`, on a team of `team` threads.
// Returns false, having called nothing, if OpenMP is absent or cannot be used safely.
bool run_on_openmp(int team, int workers, WorkerFn work, void* context) noexcept;

// Call it before run_on_openmp.
void prepare_openmp();

}  // namespace tops
