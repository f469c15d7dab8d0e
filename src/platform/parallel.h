// src/platform is the library's interface to the operating system and the processor.
//
//   parallel.h                   This file: the one parallel loop
//   openmp.h, thread_probe.h     That loop on OpenMP, and a check that OpenMP's threads can start
//   worker_pool.h                That loop on the library's own threads
//   team.h                       Threads that stay together from one loop to the next
//   thread_count.h, affinity.h   How many threads to use, and on which processors
//   cpu_features.h, cpu_tiers.h  What the processor supports, and so which CPU tiers may be loaded
//   float_state.h                The default floating-point modes for the length of a call
//   fork.h, locks.h              One-time initialisation and locks that survive a fork
//   shared_library.h             Opening plugins
//   descriptor.h, atomic_file.h  File descriptors, and writing a file whole or not at all
//   system.h, static_tls.cpp     Environment variables and small files; exceptions when memory has run out
//
// Kernels reach the loop through Call::parallel_for. The core calls it like this:
//
//   const TaskFn clear = [](void* rows, int64_t i, int32_t) { static_cast<Row*>(rows)[i] = {}; };
//   parallel_for(stream.threads(), row_count, clear, rows, [] { return false; });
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
