#include "dispatch/collective_scope.h"

#include "core/error.h"

namespace tops {

CollectiveScope::CollectiveScope(const tops_command& command)
    : communicator_(ops::find_communicator(communicator_of(command))) {
  if (communicator_) lock_ = communicator_->begin_call();
}

void CollectiveScope::refuse() {
  OwnedError error = caught_error();
  refuse(error->message);
  throw ForeignError{error.release()};
}

// The caller has a better error to give than any from here.
void CollectiveScope::refuse(std::string_view reason) noexcept {
  if (communicator_) OwnedError(guard(make_error, [&] { communicator_->refuse(reason); })).reset();
}

}  // namespace tops
