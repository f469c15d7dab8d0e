// The one parallel loop.
#pragma once

#include <tensorops/tensorops.h>

#include <cstdint>

#include "base/function_ref.h"

namespace tops {

struct Threads {
  int count;
  tops_thread_pool pool;  // the host's, or null for ours
  void* pool_context;
};

using TaskFn = void (*)(void* context, int64_t i, int32_t worker);

// As tops_host.parallel_for. When worker 0 has no task left and others are busy, it calls `while_idle` every
// so often, until that returns false.
void parallel_for(const Threads& threads, int64_t count, TaskFn task, void* context,
                  FunctionRef<bool()> while_idle) noexcept;

}  // namespace tops
