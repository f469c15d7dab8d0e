#include "dispatch/command.h"

#include "base/built_in.h"
#include "core/error.h"
#include "dispatch/registry.h"

namespace tops {

tops_command make_command(const tops_op& op, const tops_attr* attrs, int32_t attr_count) try {
  auto values = std::make_shared<Attributes>(op.attrs);
  values->assign(attrs, attr_count);
  return {&op, std::move(values), nullptr};
} catch (...) {
  rethrow_in_op(op.info.name);
}

tops_command make_command(const char* built_in_op, const tops_attr* attrs, int32_t attr_count) {
  return make_command(registry().op(QualifiedName(built_in_op).c_str()), attrs, attr_count);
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
