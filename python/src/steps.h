// The steps of a tape. They name values by number, and hold no array or other object of the user's.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <variant>

#include "commands.h"
#include "symbol.h"

namespace tops::python {

struct Launch;

// One pass of a command, on its arrays of operands laid end to end. The last array is the one it writes.
struct Call {
  tops_error* on(tops_stream* stream, tops_tensor** operands) const {
    tops_tensor** outputs = operands + first_output();
    if (pass == TOPS_FORWARD)
      return tops_forward(command.get(), stream, operands, counts[0], outputs, counts[1], wanted);
    return tops_backward(command.get(), stream, operands, counts[0], operands + counts[0], counts[1],
                         outputs - counts[2], counts[2], outputs, counts[3], wanted, accumulate);
  }
  int first_output() const { return pass == TOPS_FORWARD ? counts[0] : counts[0] + counts[1] + counts[2]; }
  const tops_op_info& op() const { return *tops_op_describe(tops_command_op(command.get())); }
  // Whether the sizes of its results depend on the data.
  bool is_dynamic() const { return pass == TOPS_FORWARD && (op().flags & TOPS_OP_DYNAMIC_SHAPE) != 0; }
  bool crosses_devices() const { return (op().flags & TOPS_OP_CROSSES_DEVICES) != 0; }

  CommandRef command;
  tops_pass pass;
  std::array<int32_t, 4> counts;
  uint64_t wanted;
  uint64_t accumulate;
};

struct InputStep {
  ValueId value;
};

struct ViewOfStep {
  ValueId of;
  ViewStep view;
};

struct CallStep {
  Call call;
  SavedAttributes attributes;
  std::vector<ValueId> operands;
  ValueId seed;
  ValueId offset;
  std::optional<int64_t> data_extent;  // of a dynamic op that has run
  ValueId first_result;
  std::vector<int> new_entries = {};   // the operands that it makes
  std::vector<uint64_t> scalars = {};  // the values with which it was inferred
};

struct GradientStep {
  ValueId result;
  std::vector<ValueId> by;
};

struct CheckpointStep {
  bool begins;
};

// Where the calls so far run as a plan. It adds nothing to a graph.
struct RunStep {
  mutable std::shared_ptr<const Launch> launch = nullptr;  // that of its last run
};

// The calls so far have run, and their results are inputs of what follows.
struct AdvanceStep {
  std::vector<ValueId> results;
};

using Step =
    std::variant<InputStep, ViewOfStep, CallStep, GradientStep, CheckpointStep, RunStep, AdvanceStep>;

// The last steps of a tape, or all of them, as one plan runs them.
struct Part {
  std::span<const Step> steps;
  std::span<const ValueId> outputs;
  ValueId first_value = 0;
  std::vector<ValueId> earlier_reads = {};  // the values from before that one that the steps read
};

// Appends the bytes of each of these to a key.
template <class... Items> void append_bytes(std::string& key, const Items&... items) {
  // NOLINTBEGIN(bugprone-sizeof-expression)
  std::array<char, (sizeof items + ...)> bytes;
  char* end = bytes.data();
  ((end = std::copy_n(reinterpret_cast<const char*>(&items), sizeof items, end)), ...);
  // NOLINTEND(bugprone-sizeof-expression)
  key.append(bytes.data(), bytes.size());
}

template <class List> void append_list(std::string& key, const List& items) {
  append_bytes(key, static_cast<int32_t>(items.size()));
  key.append(reinterpret_cast<const char*>(items.data()), std::span(items).size_bytes());
}

}  // namespace tops::python
