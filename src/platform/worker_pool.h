// The library's own threads, for where OpenMP is absent or unsafe.
#pragma once

#include <cstdint>

namespace tops {

using WorkerFn = void (*)(void* context, int32_t worker);

// Calls work(context, 0) on this thread, and offers workers 1 to `workers` - 1 to the pool until that
// returns. So the work must be claimed from a shared supply, not divided up beforehand. Safe in a forked
// child.
void run_on_worker_pool(int workers, WorkerFn work, void* context) noexcept;

}  // namespace tops
