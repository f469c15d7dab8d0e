// Communicators over transports, and how their ranks make sure of one another's calls.
#pragma once

#include <tensorops/communicator.h>

namespace tops {

tops_communicator create_communicator(const tops_communicator_options& options);

}  // namespace tops
