// Communicators.
#include "ops/collective/communicators.h"
#include "barrier.h"
#include "core/sized.h"
#include "distributed/communicator.h"

using namespace tops;

tops_error* tops_communicator_create(const tops_communicator_options* options,
                                     tops_communicator* communicator) {
  return api_result(communicator, "the pointer for the new communicator",
                    [&] { return create_communicator(read_options(options)); });
}

void tops_communicator_release(tops_communicator communicator) {
  tops_error_release(api([&] { ops::remove_communicator(communicator); }));
}

int32_t tops_communicator_rank(tops_communicator communicator) {
  const ops::CommunicatorRef found = api_getter([&] { return ops::find_communicator(communicator); });
  return found ? found->rank : 0;
}

int32_t tops_communicator_size(tops_communicator communicator) {
  const ops::CommunicatorRef found = api_getter([&] { return ops::find_communicator(communicator); });
  return found ? found->size : 0;
}
