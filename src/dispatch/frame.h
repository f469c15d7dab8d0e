// One run of a command: the tops_call that plugins see, and the core's state behind it.
#pragma once

#include <forward_list>

#include "base/slot_array.h"
#include "core/error.h"
#include "core/stream.h"
#include "dispatch/command.h"
#include "dispatch/progress.h"
#include "dispatch/workspace.h"

namespace tops {

// Each entry is an Operand, or null.
using Operands = SlotArray<const tops_operand*>;

// What inference said about an input.
struct InputInference {
  tops_dtype scalar_type = TOPS_DTYPE_NONE;
  bool is_broadcast = false;  // noted only for a backward pass
  Dims broadcast_shape;
  // A scalar after its conversion.
  Operand converted;
  std::array<uint64_t, 2> converted_bits;
};

// What inference said about an output.
struct OutputInference {
  tops_dtype dtype = TOPS_DTYPE_NONE;
  Dims shape;
  TensorRef created;  // by this call, which frees it unless it succeeds
};

struct Frame : tops_call {
  // The operand arrays start undefined. The command and the stream outlive the frame.
  Frame(const tops_command& command, tops_stream& on, tops_pass direction, int input_entries,
        int output_entries, Workspace* planned = nullptr, const Frame* parent = nullptr);
  ~Frame() {
    if (workspace != nullptr) workspace->return_to(workspace_depth);
  }

  static Frame& of(const tops_call* call) { return *static_cast<Frame*>(const_cast<tops_call*>(call)); }

  SlotStack* slots() const { return workspace != nullptr ? &workspace->slots : nullptr; }

  bool is_nested() const { return depth > 0; }

  // Whether `test` holds for some operand or result, of either pass, that is present.
  template <class Test> bool any_operand(Test test) const {
    const auto any_of = [&](const tops_operand* const* slots, int count) {
      return slots != nullptr && std::any_of(slots, slots + count, [&](auto* x) { return x && test(*x); });
    };
    return any_of(inputs, input_count) || any_of(outputs, output_count) || any_of(input_grads, input_count) ||
           any_of(output_grads, output_count);
  }

  // Whether an entry has elements on another device than the stream's.
  bool is_foreign(const tops_operand* x) const {
    return x != nullptr && as_operand(*x).device != &stream.device() && is_dense(*x);
  }

  // Whether the caller's tensors must be kept alive for queued work, or may have to change device.
  bool is_staged() const {
    if (workspace == nullptr) return queue != nullptr || def.has(TOPS_OP_CROSSES_DEVICES);
    return def.has(TOPS_OP_CROSSES_DEVICES) && any_operand([this](auto& x) { return is_foreign(&x); });
  }

  // Runs the op's inference on `inputs` and `outputs`, and keeps what it says.
  void infer();

  // Replaces each scalar in `in` with one of the type that inference chose.
  void convert_scalars();

  const Operand* temporary(tops_dtype dtype, const Dims& shape);

  const tops_op& def;
  tops_stream& stream;
  const Backend* backend;  // the one that the outermost caller named, or null
  const Frame* caller;     // the call that this one is nested in, or null
  int depth;
  Workspace* workspace;  // null unless the call is a step of a plan, or nested in one
  ScratchDepth workspace_depth;
  size_t choice = 0;  // where the workspace has recorded the kernel that is being tried
  Progress own_progress;
  Progress& progress;  // the plan's, or the outermost call's own
  Operands in;
  Operands out;
  SlotArray<InputInference> input_inferences;
  SlotArray<OutputInference> output_inferences;
  bool inferring = false;
  bool has_constants = false;    // among the operands of the outermost call
  bool defers_elements = false;  // whether the running kernel's constants may lack their plain elements
  OwnedError inference_error;    // from a host function that cannot return one
  std::forward_list<TensorRef> temporaries;
};

}  // namespace tops
