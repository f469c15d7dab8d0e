// A node of a graph: a command or a view, with the values that it reads and writes.
#pragma once

#include "core/views.h"
#include "dispatch/calls.h"
#include "graph/ir/values.h"

namespace tops::graph {

struct Fusion;

// Scalar inputs that replace the attributes `seed` and `offset` at each run.
struct Seed {
  Id value = kNoId;
  Id offset = kNoId;
};

// The index of the op's integer attribute of that name, or -1.
int integer_attribute(const tops_op& op, std::string_view name);

// Entries of `reads` and `writes` are kNoId where a slot is absent. A backward command reads the forward's
// inputs, its outputs and their gradients, in this order, and writes an entry for each input.
struct Node {
  enum class Kind { Forward, Backward, View };

  // Where sizes vary, whether a `copy` is needed is known only when a plan is prepared for them.
  enum class Copy {
    No,        // an ordinary node
    Optional,  // its result may share its input's memory, if both have one layout
    Summing,   // likewise; and if its input has a larger shape, it is summed down as a gradient is
    Version,   // of all of a result, into a new version of it that is then patched
  };

  bool is_view() const { return kind == Kind::View; }
  bool is_backward() const { return kind == Kind::Backward; }
  bool is_collective() const { return !is_view() && op().is_collective; }
  // Whether the sizes of its results depend on the data.
  bool is_dynamic() const { return kind == Kind::Forward && op().has(TOPS_OP_DYNAMIC_SHAPE); }
  const tops_op& op() const { return *command.op; }
  tops_pass pass() const { return is_backward() ? TOPS_BACKWARD : TOPS_FORWARD; }
  int input_count() const { return static_cast<int>((is_backward() ? writes : reads).size()); }
  int output_count() const {
    return static_cast<int>(is_backward() ? (reads.size() - writes.size()) / 2 : writes.size());
  }
  // Where a backward command reads these.
  int output_entry(int output) const { return input_count() + output; }
  int output_grad_entry(int output) const { return input_count() + output_count() + output; }
  // Whether it adds to an entry of `writes`.
  bool accumulates(int write) const { return accumulate != 0 && op().inputs.selects(accumulate, write); }
  // The slots of `writes` that are present.
  uint64_t written_slots() const;
  // A backward command's arguments, among the tensors that stand for its reads and then its writes.
  BackwardArguments backward_arguments(tops_tensor** tensors) const;

  Kind kind;
  int64_t number;             // of the caller's command that it is, or that it serves; a view has none
  tops_command command = {};  // at the recorded sizes
  std::vector<Id> reads = {};
  std::vector<Id> writes = {};
  uint64_t accumulate = 0;
  Seed seed = {};
  std::shared_ptr<const Attributes> sized_attrs = {};  // with their tokens, if the command had any
  // How many more times it may be differentiated, if it is part of a formula whose later derivatives are
  // wrong.
  int derivatives_left = INT32_MAX;
  Copy copy = Copy::No;
  Id summed_to = kNoId;          // of a Summing copy: a shape-only tensor like its result
  bool may_share = false;        // a step that is such a copy, of which neither side is written later
  bool varies = false;           // some operand or attribute of it does
  bool crosses_devices = false;  // it has an operand on another device than the graph's
  ViewStep view = {};            // with its tokens; `Same` detaches
  std::shared_ptr<const Fusion> fusion = {};  // for a step that is a chain or a fused product
  // The steps that stand for it at sizes where it sums over a broadcast, if its operands have changed layout.
  std::shared_ptr<const std::vector<Node>> if_summing = {};
};

// "command 7, relu backward"
void append_to(std::string& text, const Node& node);

// Throws the exception in flight again, with the node's number in front.
[[noreturn]] void rethrow_in(const Node& node);

// Calls `command`, which is the node's for some sizes, on the tensors that stand for its reads and then its
// writes. A dynamic op sets the last.
void run_node(const Node& node, const tops_command& command, tops_stream& stream, tops_tensor** tensors,
              Workspace& workspace);

}  // namespace tops::graph
