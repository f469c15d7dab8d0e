#include "dispatch/chain_op.h"

#include "base/fused_product.h"
#include "ops/layout_rules.h"
#include "ops/ops.h"

namespace tops {
namespace {

// The members of a step have been checked one by one, and a plan gives every output.
void infer(Call call) {
  for (int i = 0; i < call->output_count; ++i)
    call.set_output(i, call->outputs[i]->dtype, shape_of(*call->outputs[i]));
}

// `address` names the one attribute.
std::unique_ptr<tops_op> make_private_op(const char* name, std::span<const tops_slot_info> inputs,
                                         const tops_slot_info& output, const char* address) {
  const auto count = static_cast<int32_t>(inputs.size());
  const tops_op_info info = {
      sizeof(info), TOPS_OP_TAKES_STORAGE_TYPES, name, "", "", count, 1, 1, 0, nullptr, 0, 0, ""};
  const tops_attr_info attr = {sizeof(attr), TOPS_ATTR_INT, address, "", nullptr, nullptr, 0, 1};
  return std::make_unique<tops_op>(tops_op_def{sizeof(tops_op_def), &info, inputs.data(), &output, &attr,
                                               entry<infer>, nullptr, nullptr, nullptr, nullptr, nullptr});
}

tops_slot_info slot(const char* name, uint32_t flags, uint64_t in_place = 0) {
  return {sizeof(tops_slot_info), flags, name, "", 0, 0, 0, 0, in_place};
}

// They are named by their numbers. All but the first product's factors are optional.
std::vector<tops_slot_info> product_slots(int count) {
  static constexpr auto kNames = [] {
    std::array<std::array<char, 4>, ConvStack::kSlots> names = {};
    for (int i = 0; i < ConvStack::kSlots; ++i)
      names[i] = {'x', static_cast<char>('0' + i / 10), static_cast<char>('0' + i % 10)};
    return names;
  }();
  std::vector<tops_slot_info> slots(count);
  for (int i = 0; i < count; ++i)
    slots[i] = slot(kNames[i].data(), i > FusedProduct::factor_slot(0) ? uint32_t{TOPS_SLOT_OPTIONAL} : 0);
  return slots;
}

}  // namespace

std::unique_ptr<tops_op> make_chain_op() {
  return make_private_op(kChainOp, std::array{slot("inputs", TOPS_SLOT_VARIADIC)}, slot("out", 0, bit(0)),
                         "chain");
}

std::unique_ptr<tops_op> make_product_op() {
  return make_private_op(kFusedProductOp, product_slots(FusedProduct::kSlots),
                         slot("out", TOPS_SLOT_VARIADIC), "product");
}

std::unique_ptr<tops_op> make_stack_op() {
  return make_private_op(kConvStackOp, product_slots(ConvStack::kSlots), slot("out", 0), "stack");
}

const ElementwiseSpec* elementwise_spec(const tops_op& op) {
  return ops::is_elementwise(op.infer) ? static_cast<const ElementwiseSpec*>(op.data) : nullptr;
}

bool is_cast(const tops_op& op) { return op.is("cast") || op.is("copy"); }

LayoutRule layout_rule(const tops_op& op, tops_pass pass) {
  using enum LayoutRule;
  if (!op.is_built_in) return Recorded;
  bool has_kernel = false;
  for (const Kernel& kernel : op.kernels[pass]) {
    if (!kernel.backend->serves(kCpu)) continue;
    if (!kernel.backend->is_built_in) return Recorded;
    has_kernel = true;
  }
  if (const ElementwiseSpec* spec = elementwise_spec(op))
    return spec->typing == Typing::Loss ? Recorded : Elementwise;
  if (is_cast(op)) return Elementwise;
  const LayoutRules rules = ops::layout_rules(op.info.name);
  const LayoutRule rule = pass == TOPS_FORWARD ? rules.forward : rules.backward;
  return has_kernel || rule == Move ? rule : Recorded;
}

bool overwrites_last(const tops_op& op, const tops_device& device) {
  return &device == &kCpu && op.is("batch_norm") && layout_rule(op, TOPS_BACKWARD) != LayoutRule::Recorded;
}

}  // namespace tops
