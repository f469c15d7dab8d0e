// The MPI transport: a module that runs the collectives of src/distributed on CPU memory.
//
//   transport.cpp  the entry point, and each transfer as an MPI collective
//   library.h      starting, locking and finalising MPI, in a program that may also use it itself
//   membership.h   a duplicated communicator, on which a rank learns that another has left
//   mismatch.h     detecting a program or a launcher of another MPI
//
// MPI is started once, and is then called under the lock:
//
//   start(nullptr);
//   const auto lock = lock_mpi();
//   Membership& world = Membership::join(nullptr);
//   check(MPI_Barrier(world.comm), "MPI_Barrier");
#pragma once

#include <mpi.h>

#include <mutex>

namespace tops::mpi {

// Initialises MPI, unless the program has. `given` is the caller's communicator, or null. Fails if that, the
// program or the launcher belongs to another MPI.
void start(const MPI_Comm* given);

// Whether a process that fails skips MPI_Finalize, so that the launcher ends the job. Only glibc tells an
// exit handler the status.
bool knows_exit_status();

// Lets this thread call MPI, and locks out other threads if MPI's level of thread support needs that. Fails
// if MPI cannot be called, as in a forked child or once MPI has been finalised.
std::unique_lock<std::mutex> lock_mpi();

void check(int status, const char* function);

}  // namespace tops::mpi
