// Brackets the call of a collective op, so that an error on one rank does not leave the others waiting.
#pragma once

#include <tensorops/communicator.h>

#include <mutex>

#include "dispatch/command.h"
#include "dispatch/workspace.h"
#include "ops/collective/communicators.h"

namespace tops {

inline tops_communicator communicator_of(const tops_command& collective) {
  return ops::communicator_number(collective.attrs->values());
}

// One collective call, during which its communicator takes no other. If the call fails before the ranks have
// compared their calls, the other ranks are waiting for that comparison, and `refuse` tells them why it
// failed.
class CollectiveScope {
 public:
  explicit CollectiveScope(const tops_command& command);

  // Call it only from a catch block. It throws the exception again.
  [[noreturn]] void refuse();
  void refuse(std::string_view reason) noexcept;

 private:
  ops::CommunicatorRef communicator_;  // null if the command names none that exists
  std::unique_lock<std::mutex> lock_;
};

// Calls `run`, which is a whole call with its checks. If the op is a collective, it does so in a
// CollectiveScope.
template <class Run>
void in_collective_scope(const tops_command& command, const Workspace* workspace, Run run) {
  if (!command.op->is_collective || is_planning(Workspace::phase_of(workspace))) return run();
  CollectiveScope scope(command);
  try {
    run();
  } catch (...) {
    scope.refuse();
  }
}

}  // namespace tops
