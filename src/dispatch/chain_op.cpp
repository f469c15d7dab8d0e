#include "dispatch/chain_op.h"

#include "ops/ops.h"

namespace tops {
namespace {

void infer(Call call) { call.set_output(0, call.output()->dtype, shape_of(*call.output())); }

}  // namespace

std::unique_ptr<tops_op> make_chain_op() {
  const tops_op_info info = {
      sizeof(info), TOPS_OP_TAKES_STORAGE_TYPES, kChainOp, "", "", 1, 1, 1, 0, nullptr, 0, 0, ""};
  const tops_slot_info inputs = {sizeof(inputs), TOPS_SLOT_VARIADIC, "inputs", "", 0, 0, 0, 0, 0};
  const tops_slot_info output = {sizeof(output), 0, "out", "", 0, 0, 0, 0, bit(0)};
  const tops_attr_info address = {sizeof(address), TOPS_ATTR_INT, "chain", "", nullptr, nullptr, 0, 1};
  return std::make_unique<tops_op>(tops_op_def{sizeof(tops_op_def), &info, &inputs, &output, &address,
                                               entry<infer>, nullptr, nullptr, nullptr, nullptr, nullptr});
}

const ElementwiseSpec* elementwise_spec(const tops_op& op) {
  return ops::is_elementwise(op.infer) ? static_cast<const ElementwiseSpec*>(op.data) : nullptr;
}

bool is_cast(const tops_op& op) { return op.is("cast") || op.is("copy"); }

}  // namespace tops
