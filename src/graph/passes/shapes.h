// Shape inference for a plan: the layouts of a recording's values at other sizes than the recorded ones.
#pragma once

#include "graph/ir/recording.h"

namespace tops::graph {

// The nodes that vary, as they were before any pass. Views and dead commands are among them, since a step may
// take its shape from one.
struct ShapeRules {
  struct Rule {
    Node node;
    size_t position;    // among all the recorded nodes
    bool ends_segment;  // it is a dynamic op that has yet to run
  };

  explicit ShapeRules(const Recording& recording);

  std::vector<Rule> rules;
};

class ShapeInference {
 public:
  // How far inference has got.
  struct Cursor {
    size_t rule = 0;
    size_t axis = 0;
  };

  // `values` starts as a copy of the recording's. All three must outlive this.
  ShapeInference(const Recording& recording, const ShapeRules& rules, Values& values)
      : r_(recording), rules_(rules.rules), values_(values) {}

  // Gives an input, or a dynamic op's result, the layout of `x`.
  void set_layout(Id value, const tops_tensor& x);

  // Checks that the inputs agree among themselves, even those that were named after a dynamic op.
  void check_input_axes() const;

  // Checks the commands and the named axes up to the next dynamic op, as their eager calls would, and gives
  // their results their layouts. If `is_recorded`, the sizes are the recorded ones, and it only moves on.
  void infer_segment(bool is_recorded);

  // Updates the node's shape-only operands and sizes, and the results that take another value's shape.
  void update_operands(const Node& node);

  // Throws the exception in flight again, with the extents of the named axes behind its message.
  [[noreturn]] void rethrow_with_sizes() const;

  Cursor cursor;

 private:
  void check_axes_before(size_t position);
  void infer(const Node& node);
  void infer_command(const Node& node);
  void set_shape(Id value, const Dims& shape);

  const Recording& r_;
  const std::vector<ShapeRules::Rule>& rules_;
  Values& values_;
  std::vector<tops_tensor*> tensors_;
};

}  // namespace tops::graph
