// Running commands. tensorops.h and plugin.h have the rules. Errors come out with the op's name in front.
#pragma once

#include "core/stream.h"
#include "dispatch/command.h"

namespace tops {

struct Frame;
class Workspace;

// A caller's array of slots, not checked yet.
template <class T> struct Given {
  T* entries;
  int32_t count;

  // Entries past the count are null.
  T operator[](int entry) const { return entry < count ? entries[entry] : nullptr; }
};

using GivenTensors = Given<const tops_tensor* const>;
using GivenResults = Given<tops_tensor*>;
using GivenOperands = Given<const tops_operand* const>;

// With a workspace, the caller keeps the tensors alive for queued work.
void forward(const tops_command& command, tops_stream& stream, GivenTensors inputs, GivenResults outputs,
             uint64_t wanted, Workspace* workspace = nullptr);

// All of a call's checks but those of devices. It runs nothing, and its new tensors are shape-only. They have
// `example_extent` where an extent depends on the data.
void check_forward(const tops_command& command, GivenTensors inputs, GivenResults outputs, uint64_t wanted,
                   int64_t example_extent = 0);

void infer(const tops_command& command, GivenTensors inputs, GivenResults outputs);

void run_nested(const Frame& parent, const tops_command& command, GivenOperands inputs,
                GivenOperands outputs);

struct BackwardArguments {
  GivenTensors output_grads;
  GivenTensors inputs;
  GivenTensors outputs;
  GivenResults input_grads;
  uint64_t wanted;
  uint64_t accumulate;
};

void backward(const tops_command& command, tops_stream& stream, const BackwardArguments& arguments,
              Workspace* workspace = nullptr);

void check_backward(const tops_command& command, const BackwardArguments& arguments);

}  // namespace tops
