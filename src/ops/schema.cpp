#include "ops/schema.h"

#include <memory>
#include <string_view>

#include "ops/complex/forms.h"
#include "ops/layout_rules.h"
#include "ops/ops.h"

namespace tops::ops {
namespace {

const Catalogue& catalogue() {
  // Never destroyed: other threads may still be calling while the process exits.
  static const Catalogue* const all = [] {
    auto made = std::make_unique<Catalogue>();
    add_all(*made);
    return made.release();
  }();
  return *all;
}

}  // namespace

Slot Slot::flagged(uint32_t flag) const {
  Slot slot = *this;
  slot.info_.flags |= flag;
  return slot;
}

Slot Slot::gradient(Needs needs) const {
  Slot slot = differentiable();
  slot.info_.needs_output_grads = bit(needs.output_grad);
  slot.info_.needs_inputs = needs.inputs;
  slot.info_.needs_outputs = needs.outputs;
  slot.info_.needs_input_shapes = needs.input_shapes & ~needs.inputs;
  return slot;
}

Slot Slot::in_place(uint64_t mask) const {
  Slot slot = *this;
  slot.info_.in_place = mask;
  return slot;
}

tops_attr_info Catalogue::describe(const AttrSpec& spec) {
  Attr& attr = attrs_.emplace_back();
  for (std::string_view rest = spec.choices != nullptr ? spec.choices : ""; !rest.empty();) {
    const size_t length = std::min(rest.find(' '), rest.size());
    attr.choices.emplace_back(rest.substr(0, length));
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  for (const std::string& name : attr.choices) attr.choice_names.push_back(name.c_str());

  attr.default_value = integer_attr(spec.name, spec.type,
                                    spec.type == TOPS_ATTR_FLOAT ? 0 : static_cast<int64_t>(spec.number));
  attr.default_value.real = spec.number;
  if (!attr.choices.empty()) {
    const auto chosen =
        spec.chosen != nullptr ? std::ranges::find(attr.choices, spec.chosen) : attr.choices.begin();
    attr.default_value.integer = chosen - attr.choices.begin();
    attr.default_value.string = chosen->c_str();
  }
  return {sizeof(tops_attr_info),
          spec.type,
          spec.name,
          spec.doc,
          spec.omitted == AttrSpec::Omitted::Default ? &attr.default_value : nullptr,
          attr.choices.empty() ? nullptr : attr.choice_names.data(),
          static_cast<int32_t>(attr.choices.size()),
          spec.omitted == AttrSpec::Omitted::Refused ? 1 : 0};
}

void Catalogue::add(const char* family, Op declared) {
  Entry& entry = entries_.emplace_back(Entry{std::move(declared), {}, {}, {}, {}});
  Op& op = entry.op;
  if (const ComplexForm* form = complex_form(op.name)) {
    op.flags |= TOPS_OP_TAKES_COMPLEX;
    op.accuracy += concat(op.accuracy.empty() || *form->accuracy == 0 ? "" : " ", form->accuracy);
  }
  for (const Slot& slot : op.inputs) {
    entry.inputs.push_back(slot.info());
    if ((slot.info().flags & TOPS_SLOT_DIFFERENTIABLE) != 0) op.flags |= TOPS_OP_DIFFERENTIABLE;
  }
  uint64_t differentiable = 0;
  for (const Slot& slot : op.outputs) {
    if ((slot.info().flags & TOPS_SLOT_DIFFERENTIABLE) != 0) differentiable |= bit(std::ssize(entry.outputs));
    entry.outputs.push_back(slot.info());
  }
  // Where several outputs have gradients, an input's takes in all of them.
  for (tops_slot_info& input : entry.inputs) {
    if (input.needs_output_grads != 0) input.needs_output_grads |= differentiable;
  }
  for (const AttrSpec& spec : op.attrs) entry.attrs.push_back(describe(spec));
  const auto count = [](const auto& list) { return static_cast<int32_t>(list.size()); };
  entry.info = {sizeof(tops_op_info),
                op.flags,
                op.name,
                family,
                op.doc,
                count(op.inputs),
                count(op.outputs),
                count(op.attrs),
                count(op.input_masks),
                op.input_masks.data(),
                op.bounds.forward,
                op.bounds.backward,
                op.accuracy.c_str()};
}

std::vector<tops_op_def> Catalogue::definitions() const {
  std::vector<tops_op_def> definitions;
  definitions.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    definitions.push_back({sizeof(tops_op_def), &entry.info, entry.inputs.data(), entry.outputs.data(),
                           entry.attrs.data(), entry.op.infer, entry.op.forward, entry.op.backward,
                           entry.op.data, entry.op.forward, entry.op.backward});
  }
  return definitions;
}

LayoutRules Catalogue::layouts_of(std::string_view name) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.op.name == name; });
  return found != entries_.end() ? found->op.layouts : LayoutRules{};
}

std::vector<tops_op_def> builtin_ops() { return catalogue().definitions(); }

LayoutRules layout_rules(std::string_view name) { return catalogue().layouts_of(name); }

}  // namespace tops::ops
