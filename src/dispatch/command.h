// Commands: an op with its attributes.
#pragma once

#include <memory>

#include "dispatch/attributes.h"
#include "dispatch/op.h"

struct tops_command {
  const tops_op* op;
  std::shared_ptr<const tops::Attributes> attrs;
  const tops::Backend* backend;  // the one that the caller named, or null
  tops_order order = TOPS_ORDER_ROW_MAJOR;
};

namespace tops {

tops_command make_command(const tops_op& op, const tops_attr* attrs, int32_t attr_count);
// For the library's own calls, so a plugin's op of the same name is never meant.
tops_command make_command(const char* built_in_op, const tops_attr* attrs = nullptr, int32_t attr_count = 0);

// A command that takes no memory from the heap, and so must not outlive `attrs`.
class BorrowedCommand {
 public:
  BorrowedCommand(const char* op, const tops_attr* attrs, int32_t attr_count);

  const tops_command& get() const { return command_; }

 private:
  tops_command command_;
  Attributes values_;
};

}  // namespace tops
