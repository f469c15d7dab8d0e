// MPI's life in a process that may or may not use it itself.
#pragma once

#include <mpi.h>

#include <mutex>

namespace tops::mpi {

// Unless the program has. `given` is the caller's communicator, or null. Fails if that, the program or the
// launcher belongs to another MPI.
void start(const MPI_Comm* given);

// Whether a process that fails skips MPI_Finalize, so that the launcher ends the job. Only glibc tells an
// exit handler the status.
bool knows_exit_status();

// The right to call MPI from this thread, at whatever level of thread support it was started with. Fails if
// there is none, as in a forked child or once MPI has been finalised.
std::unique_lock<std::mutex> take_turn();

void check(int status, const char* function);

}  // namespace tops::mpi
