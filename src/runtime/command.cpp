#include "runtime/command.h"

#include "runtime/error.h"
#include "runtime/registry.h"

namespace tops {

tops_command make_command(const char* op, const tops_attr* attrs, int32_t attr_count) {
  const tops_op& found = registry().op(op);
  try {
    auto values = std::make_shared<Attributes>(found.attrs);
    values->assign(attrs, attr_count);
    return {&found, std::move(values), nullptr};
  } catch (...) {
    rethrow_in_op(found.info.name);
  }
}

BorrowedCommand::BorrowedCommand(const char* op, const tops_attr* attrs, int32_t attr_count)
    : command_{&registry().op(op), nullptr, nullptr},
      values_(command_.op->attrs, Attributes::Lists::Borrowed) {
  command_.attrs = {std::shared_ptr<void>(), &values_};
  try {
    values_.assign(attrs, attr_count);
  } catch (...) {
    rethrow_in_op(command_.op->info.name);
  }
}

}  // namespace tops
