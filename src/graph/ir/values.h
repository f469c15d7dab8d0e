// The values of a graph and the buffers that they are views of. A recording has them at the sizes that were
// recorded, and a plan makes a copy for each other set of sizes.
#pragma once

#include <span>
#include <vector>

#include "core/tensor.h"

namespace tops::graph {

// An index among the values, or among the buffers.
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
  Id whole;                     // the value that covers it; its other values are views of that one
  bool is_past_output = false;  // tops_graph_advance has made it an input
};

struct Value {
  // One of three things. For a bound buffer, the caller's dense tensor or a view of it. For any other buffer,
  // a layout: a tensor with no memory, whose `data` only tells buffers apart. With no buffer, a literal: a
  // scalar or a shape-only tensor.
  TensorRef tensor;
  Id buffer = kNoId;
  // The value whose shape it has at all sizes, which may be itself. If there is none, a command's result has
  // the shape that inference gives it.
  Id like = kNoId;
  int64_t size = 0;      // of a scalar: the token of the size that it is, or 0
  bool varies = false;   // its shape, its strides or its size may differ from the recorded ones
  bool is_used = false;  // by a node, or for its shape
  bool is_scalar_input = false;
  bool is_past_result = false;  // an output that tops_graph_advance has made an input
  bool is_detached = false;
  bool is_gradient = false;  // that the caller asked for
  // A view that a command writes before anything else reads its buffer, and so as a part of making it.
  bool is_patch = false;
  // Its axes lie in the order of its recorded strides at all sizes, even if those happen to be row-major.
  bool keeps_order = false;
  Id base = kNoId;      // of a view: the whole value or the gradient from which its chain of views starts
  int view_at = 0;      // of a view: the position of its node, until a pass moves the nodes
  Id original = kNoId;  // the value that it repeats, for a checkpoint
};

struct Values {
  const tops_tensor& tensor(Id value) const { return *values[value].tensor; }
  // kNoId for an absent value too.
  Id buffer_of(Id value) const { return value == kNoId ? kNoId : values[value].buffer; }
  bool varies(Id value) const { return value != kNoId && values[value].varies; }
  bool is_in(Buffer::Kind kind, Id value) const {
    return buffer_of(value) != kNoId && buffers[buffer_of(value)].kind == kind;
  }
  bool is_intermediate(Id value) const { return is_in(Buffer::Kind::Intermediate, value); }
  // Whether writing the value starts its buffer's life. Any other write changes memory that was there.
  bool is_defined_by_write(Id value) const {
    return is_intermediate(value) && buffers[buffer_of(value)].whole == value;
  }
  bool is_patch(Id value) const { return value != kNoId && values[value].is_patch; }
  bool is_past_output(Id value) const { return buffers[buffer_of(value)].is_past_output; }
  // These two give the value itself if it has none.
  Id base_of(Id value) const { return values[value].base != kNoId ? values[value].base : value; }
  Id original(Id value) const {
    return value != kNoId && values[value].original != kNoId ? values[value].original : value;
  }
  const tops_tensor& whole(Id buffer) const { return tensor(buffers[buffer].whole); }
  // From the first element of its buffer's whole value, in bytes.
  int64_t offset_of(Id value) const;

  // Calls visit(value, buffer) for each of these that has a buffer.
  template <class Visit> void for_each_buffer(std::span<const Id> entries, Visit visit) const {
    for (const Id value : entries) {
      if (buffer_of(value) != kNoId) visit(value, buffer_of(value));
    }
  }

  std::vector<Buffer> buffers;
  std::vector<Value> values;
};

// The layout of a buffer's whole value.
TensorRef layout_tensor(Id buffer, tops_dtype dtype, const Dims& shape, const Dims& strides);

// The order of x's axes in memory, from the outermost to the innermost.
Dims memory_order(const tops_tensor& x);

// Strides with no gaps for `shape`, in the order of the memory of x, which has as many axes. They are
// row-major if x is, or if it repeats elements.
Dims strides_like(const tops_tensor& x, const Dims& shape);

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

}  // namespace tops::graph
