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

}  // namespace tops
