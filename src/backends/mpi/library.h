// MPI's life in a process that may or may not use it itself.
#pragma once

#include <mpi.h>

#include <atomic>
#include <mutex>

namespace tops::mpi {

// Only glibc tells an exit handler the status. Elsewhere a process that leaves one open counts as having
// failed.
inline constinit std::atomic<int> open_communicators = 0;

// Unless the program has.
void start();

// The right to call MPI from this thread, at whatever level of thread support it was started with. Fails if
// there is none, or MPI has been finalised.
std::unique_lock<std::mutex> take_turn();

void check(int status, const char* function);

}  // namespace tops::mpi
