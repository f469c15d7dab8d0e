// The one description of an op in words, which every output of the tools lays out.
//
// src/tools has the programs that read the registry. They use the public C API only.
//
//   common/description.h   OpDescription: an op's signature, parameters and contract, as finished text
//   common/text.h          joining, wrapping and aligning
//   cli/                   the `tensorops` program; see cli/commands.h
//   codegen/               the build's generator of <tensorops/ops.h> and docs/ops.md; see codegen/generate.h
//
// To change what is said of an op, edit description.cpp. To change where it stands on the page, edit the
// output: cli/ops_command.cpp, codegen/reference_page.cpp or codegen/c_helpers.cpp. A new output is a loop:
//
//   for (const OpDescription& op : describe_all_ops()) {
//     std::cout << op.signature << '\n' << wrap(op.summary, 80) << section("Contract", op.contract);
//   }
#pragma once

#include <tensorops/tensorops.h>

#include <string>
#include <vector>

#include "tools/common/text.h"

namespace tops::tools {

// What is said of an input, an output or an attribute.
struct Parameter {
  std::string name;
  std::string kind;  // "input", "optional output" and so on, or an attribute's type
  std::string doc;   // whole sentences, or empty. An attribute's end with its choices and its default.
};

struct Slot : Parameter {
  bool is_optional() const { return (info->flags & TOPS_SLOT_OPTIONAL) != 0; }
  bool is_variadic() const { return (info->flags & TOPS_SLOT_VARIADIC) != 0; }
  bool is_differentiable() const { return (info->flags & TOPS_SLOT_DIFFERENTIABLE) != 0; }

  const tops_slot_info* info;
};
using Slots = std::vector<Slot>;

struct Attribute : Parameter {
  const tops_attr_info* info;
};

// The contract in short, for an op that is one row of a table.
struct ShortContract {
  // Whether the fields below, with kShortContractRules, say all that the full contract does.
  bool is_complete = false;
  Entries gradient_needs;     // for each differentiable input: what it needs besides the gradient of `out`
  std::string ulps;           // "2, 4" for forward and backward, or "2" if there is no gradient
  std::string accuracy_note;  // whole sentences, or empty
};

// What a ShortContract leaves unsaid, as a paragraph of Markdown.
extern const char* const kShortContractRules;

struct OpDescription {
  explicit OpDescription(const tops_op* op);
  bool has(uint32_t flag) const { return (info->flags & flag) != 0; }

  const tops_op* handle;
  const tops_op_info* info;
  std::string name;
  std::string summary;  // whole sentences
  Slots inputs;
  Slots outputs;
  std::vector<Attribute> attrs;
  std::string call;       // as in "sum(x; axes?, keepdims=false)"
  std::string signature;  // the same, with " -> out"
  // What the flags and masks say: legal inputs, in-place use, what backward needs, and the error bounds.
  Entries contract;
  ShortContract short_contract;
};

struct Family {
  std::string name;
  std::vector<OpDescription> ops;
};

// Both keep the registry's order.
std::vector<OpDescription> describe_all_ops();
std::vector<Family> group_by_family(const std::vector<OpDescription>& ops);

// Who can run each pass of the op on this machine, best first. Generated files must not include it.
Entries describe_backends(const OpDescription& op);

}  // namespace tops::tools
