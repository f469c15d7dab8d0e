// The one parallel loop.
#pragma once

#include <tensorops/tensorops.h>

#include <cstdint>

namespace tops {

struct Threads {
  int count;
  tops_thread_pool pool;  // the host's, or null for ours
  void* pool_context;
};

using TaskFn = void (*)(void* context, int64_t i, int32_t worker);

// As tops_host.parallel_for.
void parallel_for(const Threads& threads, int64_t count, TaskFn task, void* context) noexcept;

}  // namespace tops
