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
// an argument of the function. Outside is any other array, such as a global. Constant is an array from
// outside that nobody can write.
enum class Memory { Private, Argument, Outside, Constant };

struct Symbol {
  // Shape-only while the trace lasts, and then the elements, if those have been computed.
  TensorRef handle;
  Trace* trace;  // null once it has ended
  Memory memory;
  TensorRef elements = nullptr;  // null until the ops that make them have run
  ValueId value = kNoValue;      // on the tape of that number
  int64_t tape_number = -1;
};

// One of the C API's view functions, with its arguments.
struct ViewStep {
  enum class Kind { Same, Reshape, Permute, Broadcast, Slice, Flip };

  TensorRef of(const tops_tensor* x) const;

  Kind kind;
  std::vector<int64_t> arguments = {};
};

// Appends the type, the shape and the strides.
void append_layout(std::string& key, const tops_tensor* x);
std::shared_ptr<tops_graph> create_graph(const tops_device* device);
// A symbol of the C API that only says what a tensor's layout and device are. Tensors that are alike share
// one.
TensorRef placeholder_for(const tops_tensor* x);

// The view of any tensor. That of a symbol is a symbol.
Tensor take_view(const Tensor& tensor, const ViewStep& step);

}  // namespace tops::python
