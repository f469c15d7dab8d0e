// graph/ir is the compiler's intermediate representation: what a graph holds, and what each pass rewrites.
//
//   recording.h  This file: a list of nodes, which read and write values, which are views of buffers
//   fusion.h     What a node holds once it stands for a fused chain
//   dot.h        A drawing of the nodes for Graphviz
//
// Values and buffers are named by their indices. This records y = exp(x):
//
//   Recording r = {&kCpu};
//   const Id x = r.add_layout(Buffer::Kind::Input, TOPS_FLOAT32, {8}, {1});
//   const Id y = r.add_intermediate(TOPS_FLOAT32, {8});
//   r.add_command("exp", {x}, y, 0);
#pragma once

#include <span>
#include <vector>

#include "core/views.h"
#include "dispatch/calls.h"

namespace tops::graph {

// An index among a recording's values, or among its buffers.
using Id = int32_t;
inline constexpr Id kNoId = -1;

// Memory, as far as it is known before a plan has placed it.
struct Buffer {
  enum class Kind {
    Intermediate,  // the result of a command
    Input,         // given at each run
    Bound,         // a dense tensor
  };
  Kind kind;
  Id whole;  // the value that covers it; its other values are views of that one
};

struct Value {
  // One of three things. For a bound buffer, the caller's dense tensor or a view of it. For any other buffer,
  // a layout: a tensor with no memory, whose `data` only tells buffers apart. With no buffer, a literal: a
  // scalar or a shape-only tensor.
  TensorRef tensor;
  Id buffer = kNoId;
  bool is_detached = false;
  bool is_gradient = false;  // that the caller asked for
};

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

  bool is_view() const { return kind == Kind::View; }
  bool is_backward() const { return kind == Kind::Backward; }
  bool is_collective() const { return !is_view() && op().is_collective; }
  const tops_op& op() const { return *command.op; }
  tops_pass pass() const { return is_backward() ? TOPS_BACKWARD : TOPS_FORWARD; }
  int input_count() const { return static_cast<int>((is_backward() ? writes : reads).size()); }
  int output_count() const {
    return static_cast<int>(is_backward() ? (reads.size() - writes.size()) / 2 : writes.size());
  }
  // Where a backward command reads these.
  int output_entry(int output) const { return input_count() + output; }
  int output_grad_entry(int output) const { return input_count() + output_count() + output; }

  Kind kind;
  int64_t number;  // of the caller's command that it is, or that it serves; a view has none
  tops_command command = {};
  std::vector<Id> reads = {};
  std::vector<Id> writes = {};
  uint64_t accumulate = 0;
  Seed seed = {};
  ViewStep view = {};                   // `Same` detaches
  std::shared_ptr<Fusion> fusion = {};  // for a step that is a chain
};

// Byte ranges can be compared only within one of these: all addresses, or one handle.
inline uintptr_t space_of(const Operand& x) {
  return x.device->has_addresses ? 0 : reinterpret_cast<uintptr_t>(x.data);
}

// For tensors of one shape. A stride that is never stepped along does not count.
inline bool has_strides(const Operand& x, const Dims& strides) {
  for (int axis = 0; axis < x.rank && x.count > 0; ++axis) {
    if (x.shape[axis] > 1 && x.strides[axis] != strides[axis]) return false;
  }
  return true;
}

// A tensor like `layout`, with its first element `offset` bytes into memory that it does not keep alive.
inline TensorRef tensor_at(const tops_operand& layout, const Operand& memory, int64_t offset) {
  return TensorRef(new tops_tensor(rebased(layout, memory, offset), *memory.device, {}));
}

// "command 7, relu backward"
void append_to(std::string& text, const Node& node);

// Runs a command on the tensors that stand for its reads and then its writes.
void run_node(const Node& node, tops_stream& stream, tops_tensor** tensors, Workspace& workspace);

// The alias class of each buffer. Buffers that may share bytes are in one class, named by the Id of one of
// them.
using Aliases = std::vector<Id>;

struct Recording {
  const tops_tensor& tensor(Id value) const { return *values[value].tensor; }
  // kNoId for an absent value too.
  Id buffer_of(Id value) const { return value == kNoId ? kNoId : values[value].buffer; }
  bool is_intermediate(Id value) const {
    return buffer_of(value) != kNoId && buffers[buffer_of(value)].kind == Buffer::Kind::Intermediate;
  }
  // Whether writing the value starts its buffer's life. Any other write changes memory that was there.
  bool is_defined_by_write(Id value) const {
    return is_intermediate(value) && buffers[buffer_of(value)].whole == value;
  }
  // From the first element of its buffer's whole value, in bytes.
  int64_t offset_of(Id value) const;

  // Calls visit(value, buffer) for each of these that has a buffer.
  template <class Visit> void for_each_buffer(std::span<const Id> entries, Visit visit) const {
    for (const Id value : entries) {
      if (buffer_of(value) != kNoId) visit(value, buffer_of(value));
    }
  }

  Id add_literal(TensorRef tensor);
  Id add_bound(TensorRef tensor);
  Id add_layout(Buffer::Kind kind, tops_dtype dtype, const Dims& shape, const Dims& strides);
  Id add_intermediate(tops_dtype dtype, const Dims& shape) {
    return add_layout(Buffer::Kind::Intermediate, dtype, shape, row_major_strides(shape));
  }
  Id add_view(Id value, const ViewStep& step);
  // A built-in op with no attributes.
  void add_command(const char* op, std::vector<Id> operands, Id output, int64_t number);

  // Replaces each operand of a backward command whose values its gradients do not need by a shape-only
  // tensor, so that its buffer can be freed sooner.
  void drop_unneeded(Node& node);

  Aliases aliases() const;

  const tops_device* device;
  std::vector<Buffer> buffers = {};
  std::vector<Value> values = {};
  std::vector<Node> nodes = {};
  size_t past = 0;               // how many of the nodes have run already
  std::vector<Id> inputs = {};   // scalars, inputs' buffers, and results of past nodes
  std::vector<Id> outputs = {};  // each is row-major, and all of an intermediate buffer of its own
};

}  // namespace tops::graph
