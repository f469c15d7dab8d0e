// Communicators over transports, and how their ranks make sure of one another's calls.
#pragma once

#include <tensorops/communicator.h>

#include <mutex>

#include "ops/collective/communicators.h"
#include "dispatch/command.h"
#include "dispatch/workspace.h"

namespace tops {

tops_communicator create_communicator(const tops_communicator_options& options);

inline tops_communicator communicator_of(const tops_command& collective) {
  return ops::communicator_number(collective.attrs->values());
}

class Group;

// One collective call, during which its communicator takes no other. If it fails before its ranks have
// compared their calls, the others are waiting to, and `refuse` tells them why.
class Meeting {
 public:
  explicit Meeting(const tops_command& command);

  // Call it only from a catch block. It throws the exception again.
  [[noreturn]] void refuse();
  void refuse(std::string_view reason) noexcept;

 private:
  std::shared_ptr<Group> group_;  // null for the process alone
  std::unique_lock<std::mutex> lock_;
};

// Runs any command's call, with all its checks.
template <class Run> void with_other_ranks(const tops_command& command, const Workspace* workspace, Run run) {
  if (!command.op->is_collective || Workspace::phase_of(workspace) == Phase::Rehearsal) return run();
  Meeting meeting(command);
  try {
    run();
  } catch (...) {
    meeting.refuse();
  }
}

}  // namespace tops
