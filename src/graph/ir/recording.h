// graph/ir is the compiler's intermediate representation: what a graph holds, and what each pass rewrites.
//
//   recording.h            This file: a list of nodes, which read and write values, which are views of
//   buffers node.h, values.h       Those three sizes.h, expression.h  Named axes, and arithmetic on them
//   fusion.h               What a node holds once it stands for a fused chain
//   dot.h                  A drawing of the nodes for Graphviz
//
// Values and buffers are named by their indices. This records y = exp(x):
//
//   Recording r(kCpu);
//   const Id x = r.add_layout(Buffer::Kind::Input, TOPS_FLOAT32, {8}, {1});
//   const Id y = r.add_like(x, TOPS_FLOAT32);
//   r.add_command("exp", {x}, y, 0);
//
// Shapes are those of the recorded sizes. Whatever records or rewrites a node must keep it right for all
// other sizes too, wherever one of its values `varies`.
#pragma once

#include "graph/ir/node.h"
#include "graph/ir/sizes.h"

namespace tops::graph {

// The alias class of each buffer. Buffers that may share bytes are in one class, named by the Id of one of
// them.
using Aliases = std::vector<Id>;

// An input or an output.
struct Port {
  Id value;
  std::string name = {};
};

struct Recording : Values {
  explicit Recording(const tops_device& where) : device(&where) {}

  // Whether it is an integer scalar that holds a token. Its literal has the token's value.
  bool is_size(const tops_tensor& x) const {
    return is_scalar(x) && x.dtype == TOPS_INT64 && sizes.is_token(static_cast<int64_t>(x.scalar_bits[0]));
  }
  Id add_literal(TensorRef tensor);
  Id add_bound(TensorRef tensor);
  Id add_layout(Buffer::Kind kind, tops_dtype dtype, const Dims& shape, const Dims& strides);
  // A row-major result, whose shape its command infers.
  Id add_intermediate(tops_dtype dtype, const Dims& shape) {
    return add_layout(Buffer::Kind::Intermediate, dtype, shape, row_major_strides(shape));
  }
  // A result with the shape that `value` has at any sizes. It is row-major, or in the order of that value.
  enum class Order { RowMajor, Same };
  Id add_like(Id value, tops_dtype dtype, Order order = Order::RowMajor);
  // A result with the type, shape and strides that `whole`, which is all of a result, has at any sizes.
  Id add_twin(Id whole);
  // A shape-only tensor like the value.
  Id add_shape_of(Id value);
  // A result with no axes.
  Id add_element(tops_dtype dtype);
  // The value's shape, with tokens if it varies.
  Dims extents(Id value);

  // Appends a node, and notes what it makes vary.
  Node& add_node(Node node);
  // Caps Node::derivatives_left of the nodes from this position on.
  void limit_derivatives(size_t first, int count) {
    for (Node& node : std::span(nodes).subspan(first))
      node.derivatives_left = std::min(node.derivatives_left, count);
  }
  Id add_view(Id value, const ViewStep& step);
  const Node& view_node(Id view) const { return nodes[values[view].view_at]; }
  // A new view that is to `twin` what `view` is to its base. It is not detached.
  Id add_same_view(Id view, Id twin);
  // Such a view, for a command to write while `twin` is being made.
  Id add_patch(Id view, Id twin);
  // A twin that starts as a copy, to be patched.
  Id add_version(Id whole, int64_t number);
  // A built-in op with no attributes.
  Node& add_command(const char* op, std::vector<Id> operands, Id output, int64_t number);
  // A row-major copy.
  Id add_copy(Id value, Node::Copy copy, int64_t number);
  // A gradient as that of `value`, which has the same shape at the recorded sizes but may be broadcast at
  // others.
  Id add_sum_to(Id gradient, Id value, int64_t number);
  // Likewise for a gradient of any float type, and of any shape that `value` broadcasts to.
  Id add_gradient_of(Id value, Id gradient, int64_t number);
  // A view, or else a view of a copy.
  Id add_reshape(Id value, const Dims& shape, int64_t number);

  // Replaces each operand of a backward command whose values its gradients do not need by a shape-only
  // tensor, so that its buffer can be freed sooner.
  void drop_unneeded(Node& node);

  // Whether it is all of an intermediate buffer, in row-major order, at any sizes.
  bool is_row_major_result(Id value) const;
  Aliases aliases() const;
  // Fails unless the named axis has, in `at`, the extent of the first of its name.
  void check_axis(const NamedAxis& axis, const Values& at) const;
  // "input 2", or "input 'ids'".
  std::string port_name(const std::vector<Port>& ports, size_t index) const;

  const tops_device* device;
  std::vector<Node> nodes;
  size_t past = 0;            // how many of the nodes have run already
  std::vector<Port> inputs;   // scalars, inputs' buffers, and results of past nodes
  std::vector<Port> outputs;  // each is a row-major result, with a buffer of its own
  Sizes sizes;

 private:
  Id shaped_like(Id value) const { return values[value].like != kNoId ? values[value].like : value; }
  void set_like(Id value, Id like);
};

}  // namespace tops::graph
