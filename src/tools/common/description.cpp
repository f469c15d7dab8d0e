#include "tools/common/description.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace tops::tools {
namespace {

std::string number(double value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

std::string value_text(const tops_attr& value) {
  switch (value.type) {
    case TOPS_ATTR_BOOL:
      return value.integer != 0 ? "true" : "false";
    case TOPS_ATTR_FLOAT:
      return number(value.real);
    case TOPS_ATTR_STRING:
      return '"' + std::string(value.string) + '"';
    case TOPS_ATTR_DTYPE:
      return tops_dtype_name(static_cast<tops_dtype>(value.integer));
    case TOPS_ATTR_INTS:
    case TOPS_ATTR_FLOATS: {
      Strings items(value.count);
      for (int64_t i = 0; i < value.count; ++i)
        items[i] = value.type == TOPS_ATTR_INTS ? std::to_string(value.list[i]) : number(value.reals[i]);
      return '[' + join(items, ", ") + ']';
    }
    default:
      return std::to_string(value.integer);
  }
}

// ---- Parameters and the signature ------------------------------------------------------------------------

Slot describe_slot(const tops_slot_info* info, const char* kind) {
  Slot slot{{info->name, kind, sentence(info->doc)}, info};
  if (slot.is_optional()) slot.kind.insert(0, "optional ");
  return slot;
}

const char* type_name(const tops_attr_info& attr) {
  constexpr auto kNames =
      std::to_array({"none", "bool", "int", "float", "string", "dtype", "list of ints", "list of floats"});
  return attr.type >= 0 && attr.type < std::ssize(kNames) ? kNames[attr.type] : "unknown";
}

Attribute describe_attribute(const tops_attr_info& attr) {
  Strings parts;
  if (std::string doc = sentence(attr.doc); !doc.empty()) parts.push_back(std::move(doc));
  if (attr.choice_count > 0) {
    parts.push_back("One of: " + join(Strings(attr.choices, attr.choices + attr.choice_count), ", ") + '.');
  }
  if (attr.required != 0) parts.emplace_back("Required.");
  if (attr.default_value != nullptr) parts.push_back("Default: " + value_text(*attr.default_value) + '.');
  return {{attr.name, type_name(attr), join(parts, " ")}, &attr};
}

std::string slot_list(const Slots& slots) {
  Strings parts;
  for (const Slot& slot : slots)
    parts.push_back(slot.name + (slot.is_variadic() ? "..." : "") + (slot.is_optional() ? "?" : ""));
  return join(parts, ", ");
}

std::string call_text(const OpDescription& op) {
  Strings attrs;
  for (const Attribute& attr : op.attrs) {
    const tops_attr* value = attr.info->default_value;
    const char* mark = attr.info->required != 0 ? "" : "?";
    attrs.push_back(attr.name + (value != nullptr ? '=' + value_text(*value) : mark));
  }
  return op.name + '(' + slot_list(op.inputs) + (attrs.empty() ? "" : "; ") + join(attrs, ", ") + ')';
}

// ---- The contract ----------------------------------------------------------------------------------------

// The names of the slots in `mask`, each after `prefix`.
Strings names(const Slots& slots, uint64_t mask, const std::string& prefix = "") {
  Strings result;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (((mask >> i) & 1) != 0) result.push_back(prefix + slots[i].name);
  }
  return result;
}

std::string legal_inputs(const OpDescription& op) {
  Strings sets(op.info->input_mask_count);
  for (size_t i = 0; i < sets.size(); ++i)
    sets[i] = '(' + join(names(op.inputs, op.info->input_masks[i]), ", ") + ')';
  return join(sets, " or ");
}

std::string in_place_rules(const OpDescription& op) {
  Strings rules;
  for (const Slot& output : op.outputs) {
    if (output.info->in_place == 0) continue;
    rules.push_back(output.name + " may be " + join(names(op.inputs, output.info->in_place), " or "));
  }
  Strings gradients;
  uint64_t sources = 0;
  const auto flush = [&] {
    if (gradients.empty()) return;
    rules.push_back("the gradient of " + join(gradients, " or ") + " may be that of " +
                    join(names(op.outputs, sources), " or "));
    gradients.clear();
  };
  for (const Slot& input : op.inputs) {
    if (input.info->in_place == 0) continue;
    if (input.info->in_place != sources) flush();
    sources = input.info->in_place;
    gradients.push_back(input.name);
  }
  flush();
  return rules.empty() ? "no" : join(rules, "; ");
}

// What an input's gradient reads, as in "x" or "the shape of x", other than the gradients of the outputs.
Strings values_needed(const OpDescription& op, const tops_slot_info& input) {
  Strings parts;
  for (const Strings& group :
       {names(op.inputs, input.needs_inputs), names(op.outputs, input.needs_outputs),
        names(op.inputs, input.needs_input_shapes & ~input.needs_inputs, "the shape of ")}) {
    parts.insert(parts.end(), group.begin(), group.end());
  }
  return parts;
}

std::string needs(const OpDescription& op, const tops_slot_info& input) {
  Strings parts = values_needed(op, input);
  const Strings gradients = names(op.outputs, input.needs_output_grads, "the gradient of ");
  parts.insert(parts.end(), gradients.begin(), gradients.end());
  return "needs " + (parts.empty() ? "nothing" : join(parts, ", "));
}

// Neighbouring inputs with the same needs share an entry.
void add_gradients(const OpDescription& op, Entries& entries) {
  for (const Slot& input : op.inputs) {
    if (!input.is_differentiable()) continue;
    std::string text = needs(op, *input.info);
    if (entries.back().text == text) {
      entries.back().label.append(", ").append(input.name);
    } else {
      entries.push_back({"Gradient of " + input.name, std::move(text)});
    }
  }
}

std::string bound(double ulps) {
  if (ulps == 0) return "exact";
  return ulps == 0.5 ? "correctly rounded" : "within " + number(ulps) + " ULP";
}

std::string accuracy(const OpDescription& op) {
  std::string text = "forward " + bound(op.info->forward_ulps);
  if (op.has(TOPS_OP_DIFFERENTIABLE)) text += ", backward " + bound(op.info->backward_ulps);
  const std::string note = sentence(op.info->accuracy);
  return note.empty() ? text : text + ". " + note;
}

Entries full_contract(const OpDescription& op) {
  Entries entries;
  if (op.info->input_mask_count > 0) entries.push_back({"Inputs given", legal_inputs(op)});
  if (op.has(TOPS_OP_DYNAMIC_SHAPE)) {
    entries.push_back(
        {"Output sizes", "depend on the data: the op allocates its outputs and waits for its stream"});
  }
  if (op.has(TOPS_OP_CROSSES_DEVICES)) entries.push_back({"Devices", "operands may be on different ones"});
  if (op.has(TOPS_OP_TAKES_STORAGE_TYPES)) entries.push_back({"Types", "the float8 storage types too"});
  if (op.has(TOPS_OP_TAKES_COMPLEX)) entries.push_back({"Complex numbers", "taken"});
  entries.push_back({"In place", in_place_rules(op)});
  if (op.has(TOPS_OP_DIFFERENTIABLE)) {
    add_gradients(op, entries);
  } else {
    entries.push_back({"Gradient", "none"});
  }
  entries.push_back({"Accuracy", accuracy(op)});
  return entries;
}

// Whether kShortContractRules is true of the op, and it has no flag or mask that a ShortContract leaves out.
bool follows_short_rules(const OpDescription& op) {
  if (op.has(~uint32_t{TOPS_OP_DIFFERENTIABLE | TOPS_OP_TAKES_COMPLEX}) || op.info->input_mask_count > 0)
    return false;
  if (op.outputs.size() != 1 || op.outputs[0].name != "out") return false;
  const auto is_usual = [&](const Slot& input) {
    return input.info->in_place == (input.is_differentiable() && op.inputs.size() == 1 ? 1 : 0);
  };
  return op.outputs[0].info->in_place + 1 == uint64_t{1} << op.inputs.size() &&
         std::ranges::all_of(op.inputs, is_usual);
}

ShortContract shorten_contract(const OpDescription& op) {
  ShortContract result{
      follows_short_rules(op), {}, number(op.info->forward_ulps), sentence(op.info->accuracy)};
  if (op.has(TOPS_OP_DIFFERENTIABLE)) result.ulps += ", " + number(op.info->backward_ulps);
  for (const Slot& input : op.inputs) {
    if (!input.is_differentiable()) continue;
    const Strings values = values_needed(op, *input.info);
    result.gradient_needs.push_back({input.name, values.empty() ? "nothing more" : join(values, ", ")});
  }
  return result;
}

std::string backends(const OpDescription& op, tops_pass pass) {
  Strings found;
  for (int32_t i = 0; const tops_backend_info* backend = tops_op_backend(op.handle, pass, i); ++i)
    found.emplace_back(backend->name);
  if (tops_op_decomposes(op.handle, pass) != 0) found.emplace_back("as other ops");
  return found.empty() ? "none" : join(found, ", ");
}

}  // namespace

const char* const kShortContractRules =
    "Every op in the tables below has one output, `out`, and can run in place: `out` may be the same tensor "
    "as any\n"
    "input. The gradient of an input needs the gradient of `out`, and whatever is listed under \"Gradient "
    "needs\". If the\n"
    "op has only one input, its gradient may be written over the gradient of `out`.\n";

OpDescription::OpDescription(const tops_op* op)
    : handle(op), info(tops_op_describe(op)), name(info->name), summary(sentence(info->doc)) {
  for (int32_t i = 0; i < info->input_count; ++i)
    inputs.push_back(describe_slot(tops_op_input(op, i), "input"));
  for (int32_t i = 0; i < info->output_count; ++i)
    outputs.push_back(describe_slot(tops_op_output(op, i), "output"));
  for (int32_t i = 0; i < info->attr_count; ++i) attrs.push_back(describe_attribute(*tops_op_attr(op, i)));
  call = call_text(*this);
  signature = call + " -> " + slot_list(outputs);
  contract = full_contract(*this);
  short_contract = shorten_contract(*this);
}

std::vector<OpDescription> describe_all_ops() {
  std::vector<OpDescription> ops;
  ops.reserve(tops_op_count());
  for (int32_t i = 0; i < tops_op_count(); ++i) ops.emplace_back(tops_op_at(i));
  return ops;
}

std::vector<Family> group_by_family(const std::vector<OpDescription>& ops) {
  std::vector<Family> families;
  for (const OpDescription& op : ops) {
    const std::string name = op.info->family != nullptr && *op.info->family != 0 ? op.info->family : "other";
    auto family = std::ranges::find(families, name, &Family::name);
    if (family == families.end()) family = families.insert(family, {name, {}});
    family->ops.push_back(op);
  }
  return families;
}

Entries describe_backends(const OpDescription& op) {
  return {{"forward", backends(op, TOPS_FORWARD)}, {"backward", backends(op, TOPS_BACKWARD)}};
}

}  // namespace tops::tools
