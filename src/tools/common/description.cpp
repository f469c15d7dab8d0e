#include "tools/common/description.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace tops::cli {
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
    case TOPS_ATTR_INTS: {
      Strings items(value.count);
      for (int64_t i = 0; i < value.count; ++i) items[i] = std::to_string(value.list[i]);
      return '[' + join(items, ", ") + ']';
    }
    default:
      return std::to_string(value.integer);
  }
}

std::string slot_list(const Slots& slots) {
  Strings parts;
  for (const tops_slot_info* slot : slots) {
    parts.push_back(std::string(slot->name) + (is_variadic(*slot) ? "..." : "") +
                    (is_optional(*slot) ? "?" : ""));
  }
  return join(parts, ", ");
}

// The names of the slots in `mask`, each after `prefix`.
Strings names(const Slots& slots, uint64_t mask, const std::string& prefix = "") {
  Strings result;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (((mask >> i) & 1) != 0) result.push_back(prefix + slots[i]->name);
  }
  return result;
}

std::string legal_inputs(const Op& op) {
  Strings sets(op.info->input_mask_count);
  for (size_t i = 0; i < sets.size(); ++i)
    sets[i] = '(' + join(names(op.inputs, op.info->input_masks[i]), ", ") + ')';
  return join(sets, " or ");
}

std::string in_place_rules(const Op& op) {
  Strings rules;
  for (const tops_slot_info* output : op.outputs) {
    if (output->in_place == 0) continue;
    rules.push_back(output->name + (" may be " + join(names(op.inputs, output->in_place), " or ")));
  }
  Strings gradients;
  uint64_t sources = 0;
  const auto flush = [&] {
    if (gradients.empty()) return;
    rules.push_back("the gradient of " + join(gradients, " or ") + " may be that of " +
                    join(names(op.outputs, sources), " or "));
    gradients.clear();
  };
  for (const tops_slot_info* input : op.inputs) {
    if (input->in_place == 0) continue;
    if (input->in_place != sources) flush();
    sources = input->in_place;
    gradients.emplace_back(input->name);
  }
  flush();
  return rules.empty() ? "no" : join(rules, "; ");
}

std::string needs(const Op& op, const tops_slot_info& input) {
  Strings parts = values_needed(op, input);
  const Strings gradients = names(op.outputs, input.needs_output_grads, "the gradient of ");
  parts.insert(parts.end(), gradients.begin(), gradients.end());
  return "needs " + (parts.empty() ? "nothing" : join(parts, ", "));
}

// Neighbouring inputs with the same needs share an entry.
void add_gradients(const Op& op, std::vector<Entry>& entries) {
  for (const tops_slot_info* input : op.inputs) {
    if (!is_differentiable(*input)) continue;
    std::string text = needs(op, *input);
    if (entries.back().text == text) {
      entries.back().label.append(", ").append(input->name);
    } else {
      entries.push_back({std::string("Gradient of ") + input->name, std::move(text)});
    }
  }
}

std::string bound(double ulps) {
  if (ulps == 0) return "exact";
  return ulps == 0.5 ? "correctly rounded" : "within " + number(ulps) + " ULP";
}

std::string accuracy(const Op& op) {
  std::string text = "forward " + bound(op.info->forward_ulps);
  if (op.has(TOPS_OP_DIFFERENTIABLE)) text += ", backward " + bound(op.info->backward_ulps);
  const std::string note = sentence(op.info->accuracy);
  return note.empty() ? text : text + ". " + note;
}

}  // namespace

Op::Op(const tops_op* op) : handle(op), info(tops_op_describe(op)) {
  for (int32_t i = 0; i < info->input_count; ++i) inputs.push_back(tops_op_input(op, i));
  for (int32_t i = 0; i < info->output_count; ++i) outputs.push_back(tops_op_output(op, i));
  for (int32_t i = 0; i < info->attr_count; ++i) attrs.push_back(tops_op_attr(op, i));
}

std::vector<Op> all_ops() {
  std::vector<Op> ops;
  ops.reserve(tops_op_count());
  for (int32_t i = 0; i < tops_op_count(); ++i) ops.emplace_back(tops_op_at(i));
  return ops;
}

std::vector<Family> group_by_family(const std::vector<Op>& ops) {
  std::vector<Family> families;
  for (const Op& op : ops) {
    const std::string name = op.info->family != nullptr && *op.info->family != 0 ? op.info->family : "other";
    auto family = std::ranges::find(families, name, &Family::name);
    if (family == families.end()) family = families.insert(family, {name, {}});
    family->ops.push_back(op);
  }
  return families;
}

std::string signature(const Op& op) {
  Strings attrs;
  for (const tops_attr_info* attr : op.attrs) {
    const char* mark = attr->required != 0 ? "" : "?";
    attrs.push_back(attr->name +
                    (attr->default_value != nullptr ? '=' + value_text(*attr->default_value) : mark));
  }
  return op.info->name + ('(' + slot_list(op.inputs)) + (attrs.empty() ? "" : "; ") + join(attrs, ", ") +
         ") -> " + slot_list(op.outputs);
}

std::string describe(const tops_attr_info& attr) {
  Strings parts;
  if (std::string doc = sentence(attr.doc); !doc.empty()) parts.push_back(std::move(doc));
  if (attr.choice_count > 0) {
    parts.push_back("One of: " + join(Strings(attr.choices, attr.choices + attr.choice_count), ", ") + '.');
  }
  if (attr.required != 0) parts.emplace_back("Required.");
  if (attr.default_value != nullptr) parts.push_back("Default: " + value_text(*attr.default_value) + '.');
  return join(parts, " ");
}

const char* type_name(const tops_attr_info& attr) {
  constexpr auto kNames = std::to_array({"none", "bool", "int", "float", "string", "dtype", "list of ints"});
  return attr.type >= 0 && attr.type < std::ssize(kNames) ? kNames[attr.type] : "unknown";
}

Strings values_needed(const Op& op, const tops_slot_info& input) {
  Strings parts;
  for (const Strings& group :
       {names(op.inputs, input.needs_inputs), names(op.outputs, input.needs_outputs),
        names(op.inputs, input.needs_input_shapes & ~input.needs_inputs, "the shape of ")}) {
    parts.insert(parts.end(), group.begin(), group.end());
  }
  return parts;
}

std::vector<Entry> contract(const Op& op) {
  std::vector<Entry> entries;
  if (op.info->input_mask_count > 0) entries.push_back({"Inputs given", legal_inputs(op)});
  if (op.has(TOPS_OP_DYNAMIC_SHAPE)) {
    entries.push_back(
        {"Output sizes", "depend on the data: the op allocates its outputs and waits for its stream"});
  }
  if (op.has(TOPS_OP_CROSSES_DEVICES)) entries.push_back({"Devices", "operands may be on different ones"});
  if (op.has(TOPS_OP_TAKES_STORAGE_TYPES)) entries.push_back({"Types", "the float8 storage types too"});
  entries.push_back({"In place", in_place_rules(op)});
  if (op.has(TOPS_OP_DIFFERENTIABLE)) {
    add_gradients(op, entries);
  } else {
    entries.push_back({"Gradient", "none"});
  }
  entries.push_back({"Accuracy", accuracy(op)});
  return entries;
}

std::string sentence(const char* text) {
  std::string result = text != nullptr ? text : "";
  if (!result.empty() && result.back() != '.') result += '.';
  return result;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string wrap(std::string_view text, size_t width, std::string_view first, std::string_view indent) {
  std::string result;
  std::string line(first);
  bool has_word = false;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word; has_word = true) {
    if (has_word && line.size() + 1 + word.size() > width) {
      result.append(line).append("\n");
      line = indent;
    } else if (has_word) {
      line += ' ';
    }
    line += word;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return result + line + '\n';
}

}  // namespace tops::cli
