// Open MPI and MPICH share neither a binary interface nor a launcher, and neither notices the other's.
#pragma once

#include <mpi.h>

namespace tops::mpi {

// Fails if the MPI that the program has loaded, or that `given` is from, is not this module's. It may be
// called before MPI starts, and `given` may be null.
void check_library(const MPI_Comm* given);

// Fails if the launcher started several ranks, and MPI took each for a job of its own.
void check_launcher();

}  // namespace tops::mpi
