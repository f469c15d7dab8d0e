// src/distributed implements communicators: groups of processes, called ranks, that collective ops run over.
// The ops themselves are in src/ops/collective, and the transports, which move the bytes, are modules for MPI
// and NCCL behind base/transport.h.
//
//   communicator.h  This file: opens the transports, and gives each transfer to the one for its device
//   agreement.h     Checks that all the ranks make the same call before any of them sends data
//
// A communicator is registered under a number, which a collective op takes as an attribute:
//
//   const tops_communicator world = create_communicator({});  // MPI_COMM_WORLD, on all ranks together
//   const int rank = ops::find_communicator(world)->rank;
//   ops::remove_communicator(world);
#pragma once

#include <tensorops/communicator.h>

namespace tops {

tops_communicator create_communicator(const tops_communicator_options& options);

}  // namespace tops
