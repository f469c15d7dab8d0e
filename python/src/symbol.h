// What a Tensor is while it belongs to a trace.
#pragma once

#include <tensorops/graph.h>

#include <string>
#include <vector>

#include "tensor.h"

namespace tops::python {

class Trace;

// An index among the values of a tape.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

// Who besides the trace can reach a value's memory. Private is the result of a recorded op, and Argument is
// an argument of the function. Outside is any other array, such as a global.
enum class Memory { Private, Argument, Outside };

using AxisSet = uint32_t;
inline AxisSet axis_bit(int64_t axis) { return AxisSet{1} << axis; }

struct Symbol {
  // Shape-only while the trace lasts, and then the elements, if those have been computed.
  TensorRef handle;
  Trace* trace;  // null once it has ended
  Memory memory;
  TensorRef elements = nullptr;  // null until the ops that make them have run
  ValueId value = kNoValue;      // on the tape of that number
  int64_t tape_number = -1;
  AxisSet data_axes = 0;  // whose extents in `handle` may be only examples; see data_extents.h
  bool is_detached = false;
};

// One of the C API's view functions, with its arguments.
struct ViewStep {
  // The last three are for a symbol whose extents are not known. Range is a slice whose ends are clamped, as
  // Python's are. Squeeze and Unsqueeze drop and add an axis of extent 1.
  enum class Kind { Same, Reshape, Permute, Broadcast, Slice, Flip, Range, Squeeze, Unsqueeze };

  // Only a Graph can take such a view.
  bool needs_names() const { return kind >= Kind::Range; }
  TensorRef of(const tops_tensor* x) const;

  Kind kind;
  std::vector<int64_t> arguments = {};
};

// 0 if it is never stepped along, and so may have any value.
inline int64_t stepped_stride(const tops_tensor* x, int axis) {
  return tops_tensor_shape(x)[axis] > 1 && tops_tensor_count(x) > 0 ? tops_tensor_strides(x)[axis] : 0;
}
// Appends the type, the shape and the strides.
void append_layout(std::string& key, const tops_tensor* x);
std::shared_ptr<tops_graph> create_graph(const tops_device* device);
// A symbol of the C API that only says what a tensor's layout and device are. Tensors that are alike share
// one.
TensorRef placeholder_for(const tops_tensor* x, const tops_device* device);

// The view of any tensor. That of a symbol is a symbol.
Tensor take_view(const Tensor& tensor, const ViewStep& step);

}  // namespace tops::python
