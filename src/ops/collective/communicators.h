// What the collective ops see of a communicator, and the numbers by which their attribute names one.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "base/call.h"
#include "base/transport.h"

namespace tops::ops {

inline constexpr std::array kCollectiveFamily = std::to_array("collective");

// Compares addresses, so that a plugin's op never counts as a collective, whatever it calls its family.
inline bool is_collective(const tops_op_def& def) { return def.info->family == kCollectiveFamily.data(); }

class Communicator {
 public:
  virtual ~Communicator() = default;

  // Both operands are row-major, and of one type. A call's first transfer is where its ranks compare their
  // calls, so it must have one even if it has no elements, and must write no output before that.
  virtual void transfer(Call call, Transfer::Kind kind, const tops_operand& send, const tops_operand& receive,
                        int root) = 0;

  // Starts a call. The communicator takes no other while the lock is held.
  virtual std::unique_lock<std::mutex> begin_call() { return {}; }
  // The call has failed on this rank. Tells the others why, if they are still waiting to compare calls.
  virtual void refuse(std::string_view /*reason*/) {}

  int rank = 0;
  int size = 1;
};

using CommunicatorRef = std::shared_ptr<Communicator>;

int64_t add_communicator(CommunicatorRef communicator);
void remove_communicator(int64_t number);
// Null if there is none. Number 0 is the process alone.
CommunicatorRef find_communicator(int64_t number);

// The first elements of the row-major tensor `x`, viewed with the shape of `like`.
View shaped_like(const tops_operand& x, const tops_operand& like);

// A collective's first attribute is its communicator.
inline int64_t communicator_number(const tops_attr* const* attrs) { return attrs[0]->integer; }

}  // namespace tops::ops
