// The registry put into words, for `tensorops ops`, the reference page and the comments of ops.h.
#pragma once

#include <tensorops/tensorops.h>

#include <string>
#include <string_view>
#include <vector>

namespace tops::cli {

using Strings = std::vector<std::string>;
using Slots = std::vector<const tops_slot_info*>;

struct Op {
  explicit Op(const tops_op* op);
  bool has(uint32_t flag) const { return (info->flags & flag) != 0; }

  const tops_op* handle;
  const tops_op_info* info;
  Slots inputs;
  Slots outputs;
  std::vector<const tops_attr_info*> attrs;
};

struct Family {
  std::string name;
  std::vector<Op> ops;
};

// A line of a two-column list.
struct Entry {
  std::string label;
  std::string text;
};

// Families and their ops, in the registry's order.
std::vector<Family> group_by_family(const std::vector<Op>& ops);
std::vector<Op> all_ops();

inline bool is_optional(const tops_slot_info& slot) { return (slot.flags & TOPS_SLOT_OPTIONAL) != 0; }
inline bool is_variadic(const tops_slot_info& slot) { return (slot.flags & TOPS_SLOT_VARIADIC) != 0; }
inline bool is_differentiable(const tops_slot_info& slot) {
  return (slot.flags & TOPS_SLOT_DIFFERENTIABLE) != 0;
}

// As in `sum(x; axes?, keepdims=false) -> out`.
std::string signature(const Op& op);

// Sentences about an attribute: what it does, its choices and its default.
std::string describe(const tops_attr_info& attr);
const char* type_name(const tops_attr_info& attr);

// What an input's gradient reads, as in "x" or "the shape of x", other than the gradients of the outputs.
Strings values_needed(const Op& op, const tops_slot_info& input);

// What the flags and masks say: legal inputs, aliasing, what backward needs, and the error bounds.
std::vector<Entry> contract(const Op& op);

// `text` ending in a full stop; empty for null.
std::string sentence(const char* text);
std::string join(const Strings& parts, std::string_view separator);

// Lines of at most `width` characters where words allow, each ended by a newline. `text` starts after
// `first`, and every later line after `indent`.
std::string wrap(std::string_view text, size_t width, std::string_view first = "",
                 std::string_view indent = "");

}  // namespace tops::cli
