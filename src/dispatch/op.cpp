#include "dispatch/op.h"

#include <cstring>

#include "base/built_in.h"
#include "base/names.h"
#include "core/sized.h"
#include "ops/collective/communicators.h"

namespace tops {
namespace {

constexpr int kMaskBits = 64;

// So that whoever reads the registry need not test for null.
void default_to_empty(const char*& text) {
  if (text == nullptr) text = "";
}

template <class Info> std::vector<Info> read_named(const Info* array, int32_t count, const char* what) {
  require_array(array, count, what);
  if (count > kMaskBits) fail(TOPS_ERROR_ARGUMENT, "it has ", count, " ", what, "; the most is ", kMaskBits);
  std::vector<Info> infos;
  for (int32_t i = 0; i < count; ++i) {
    Info info = read_sized_at(array, i, what);
    check_name(info.name, what);
    default_to_empty(info.doc);
    for (const Info& earlier : infos) {
      if (std::strcmp(earlier.name, info.name) == 0) {
        fail(TOPS_ERROR_ARGUMENT, "two of its ", what, " are named ", quoted(info.name));
      }
    }
    infos.push_back(info);
  }
  return infos;
}

Slots read_slots(const tops_slot_info* array, int32_t count, const char* what) {
  Slots slots{read_named(array, count, what), count};
  for (int slot = 0; slot < count; ++slot) {
    const uint32_t flags = slots.infos[slot].flags;
    slots.all |= bit(slot);
    if ((flags & TOPS_SLOT_OPTIONAL) == 0) slots.required |= bit(slot);
    if (slots.variadic) fail(TOPS_ERROR_ARGUMENT, "only the last of its ", what, " may be variadic");
    slots.variadic = (flags & TOPS_SLOT_VARIADIC) != 0;
  }
  return slots;
}

void check_attr(const tops_attr_info& info) {
  if (!is_attr_type(info.type)) {
    fail(TOPS_ERROR_ARGUMENT, "attribute ", quoted(info.name), " has the unknown type code ", info.type);
  }
  require_array(info.choices, info.choice_count, "an attribute's choices");
  for (int32_t i = 0; i < info.choice_count; ++i) require(info.choices[i], "an attribute's choice");
}

// Defaults go through the same checks and conversions as a caller's values.
std::unique_ptr<Attributes> adopt_defaults(std::vector<tops_attr_info>& attrs) {
  std::vector<const tops_attr*> given;
  for (tops_attr_info& info : attrs) {
    check_attr(info);
    given.push_back(std::exchange(info.default_value, nullptr));
  }
  auto defaults = std::make_unique<Attributes>(attrs);
  for (size_t i = 0; i < attrs.size(); ++i) {
    const tops_attr value = given[i] ? read_sized(given[i], "an attribute's default") : tops_attr{};
    if (value.type == TOPS_ATTR_NONE) continue;
    defaults->set(i, value);
    attrs[i].default_value = defaults->values()[i];
  }
  return defaults;
}

// A definition may write "all" as ~0.
void trim_masks(Slots& inputs, Slots& outputs) {
  for (tops_slot_info& input : inputs.infos) {
    input.needs_output_grads &= outputs.all;
    input.needs_inputs &= inputs.all;
    input.needs_outputs &= outputs.all;
    input.needs_input_shapes &= inputs.all;
    input.in_place &= outputs.all;
  }
  for (tops_slot_info& output : outputs.infos) output.in_place &= inputs.all;
}

}  // namespace

std::string Slots::name(int entry) const {
  const bool numbered = variadic && entry >= count - 1;
  return numbered ? concat(at(entry).name, "[", entry - count + 1, "]") : at(entry).name;
}

std::string Slots::names(uint64_t mask) const {
  Names selected;
  for (int slot = 0; slot < count; ++slot) {
    if (has_bit(mask, slot)) selected.emplace_back(infos[slot].name);
  }
  return concat("(", joined(selected), ")");
}

void check_name(const char* name, const char* what) {
  const std::string_view text = name ? name : "";
  const auto legal = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
  };
  if (text.empty() || !std::ranges::all_of(text, legal)) {
    fail(TOPS_ERROR_ARGUMENT, quoted(text), " is not a valid name for ", what);
  }
}

void check_reference(const char* name, const char* what) {
  check_name(name != nullptr && is_qualified(name) ? name + kBuiltInPrefix.size() : name, what);
}

tops_needs backward_needs(const tops_op& op, uint64_t wanted) {
  if (!op.has(TOPS_OP_DIFFERENTIABLE)) fail(TOPS_ERROR_UNSUPPORTED, "the op is not differentiable");
  tops_needs needs = {sizeof(tops_needs), 0, 0, 0, 0};
  for (int slot = 0; slot < op.inputs.count; ++slot) {
    if (!has_bit(wanted, slot)) continue;
    const tops_slot_info& input = op.inputs.infos[slot];
    if ((input.flags & TOPS_SLOT_DIFFERENTIABLE) == 0) {
      fail(TOPS_ERROR_TYPE, "input '", input.name, "' has no gradient");
    }
    needs.output_grads |= input.needs_output_grads;
    needs.inputs |= input.needs_inputs;
    needs.outputs |= input.needs_outputs;
    needs.input_shapes |= input.needs_input_shapes;
  }
  needs.input_shapes &= ~needs.inputs;
  return needs;
}

}  // namespace tops

using namespace tops;

tops_op::tops_op(const tops_op_def& def)
    : info(read_sized(def.info, "an op's info")),
      infer(def.infer),
      data(def.data),
      decompositions{{{nullptr, def.forward, def.prepare_forward, def.data},
                      {nullptr, def.backward, def.prepare_backward, def.data}}} {
  check_name(info.name, "an op");
  try {
    for (const char** text : {&info.family, &info.doc, &info.accuracy}) default_to_empty(*text);
    is_collective = ops::is_collective(def);
    if (infer == nullptr) fail(TOPS_ERROR_ARGUMENT, "it has no inference function");
    require_array(info.input_masks, info.input_mask_count, "input_masks");
    inputs = read_slots(def.inputs, info.input_count, "inputs");
    outputs = read_slots(def.outputs, info.output_count, "outputs");
    if (outputs.count == 0) fail(TOPS_ERROR_ARGUMENT, "it has no outputs");
    trim_masks(inputs, outputs);
    attrs = read_named(def.attrs, info.attr_count, "attributes");
    defaults = adopt_defaults(attrs);
    listed = info;
  } catch (...) {
    rethrow_in_op(info.name);
  }
}
