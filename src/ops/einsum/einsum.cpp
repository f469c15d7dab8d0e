// einsum: its inference, and its passes up and down the tree of products.
#include "ops/common.h"
#include "ops/einsum/contraction.h"
#include "ops/einsum/order.h"
#include "ops/scalars.h"
#include "ops/schema.h"

namespace tops::ops {
namespace einsum {
namespace {

void infer(Call call) {
  const auto name_of = [](int n) { return concat("operands[", n, "]"); };
  const Equation equation(call);
  const std::span operands(call->inputs, call->input_count);
  const tops_dtype type = call.find_attr("dtype") != nullptr ? dtype_attr_or(call, TOPS_BOOL)
                                                             : promote_operands(operands, name_of);
  if (type == TOPS_BOOL) fail(TOPS_ERROR_TYPE, "the result cannot be bool: give another dtype");
  for (int n = 0; n < call->input_count; ++n) {
    const tops_dtype own = operands[n]->dtype;
    if ((is_inexact(own) && !is_inexact(type)) || (is_complex(own) && !is_complex(type))) {
      fail(TOPS_ERROR_TYPE, name_of(n), " is ", dtype_name(own), ", which cannot give a result of ",
           dtype_name(type));
    }
    if (is_scalar(*operands[n]))
      type_scalar(call, n, "an operand", scalar_type_in_arithmetic(is_complex(own) ? type : part_type(type)));
  }
  call.set_output(0, type, equation.output_shape());
}

// Integers wrap, so any wider type gives the same result.
tops_dtype working_type(Call call) {
  const tops_dtype result = call->pass == TOPS_FORWARD ? call.output()->dtype : TOPS_FLOAT32;
  return is_inexact(result) ? working_float(call) : dtype_size(result) < 4 ? TOPS_INT32 : result;
}

class Tree {
 public:
  // `output` is the result, or its gradient.
  Tree(Call call, const Equation& equation, const tops_operand& output)
      : call_(call),
        equation_(equation),
        steps_(call, equation, working_type(call)),
        leaves_(call->input_count),
        root_(2 * leaves_ - 2),
        output_(output, equation.output()) {
    Labels seen = output_.labels;
    for (int n = 0; n < leaves_; ++n) {
      nodes_[n] = Factor(*call.input(n), equation.input(n));
      shared_ |= seen & nodes_[n].labels;
      seen |= nodes_[n].labels;
    }
    std::array<Labels, kMaxOperands> labels;
    for (int n = 0; n < leaves_; ++n) labels[n] = nodes_[n].labels & shared_;
    if (leaves_ > 1) order_ = choose_order(equation, std::span(labels).first(leaves_), output_.labels);
  }

  void forward() {
    if (leaves_ == 1) return steps_.write(steps_.readable(nodes_[0]), output_);
    for (int node = 0; node <= root_; ++node) compute(node);
  }

  // A factor's gradient is the product's gradient times the other factor, conjugated. It takes the factor's
  // place in `nodes_`.
  void backward() {
    uint64_t wanted = 0;
    for (int node = 0; node <= root_; ++node) {
      const bool is_wanted =
          node < leaves_ ? call_.input_grad(node) != nullptr : (wanted & children(node)) != 0;
      wanted |= is_wanted ? bit(node) : 0;
    }
    uint64_t needed = 0;
    for (int node = root_; node > 0 && node >= leaves_; --node) {
      const auto [left, right, labels] = step(node);
      needed |= ((needed & bit(node)) != 0 ? children(node) : 0) | ((wanted >> left & 1) << right) |
                ((wanted >> right & 1) << left);
    }
    for (int node = 0; node < root_; ++node) {
      if ((needed & bit(node)) != 0) compute(node);
    }
    nodes_[root_] = output_;
    if (leaves_ == 1) return steps_.write(output_, cleared_gradient(0));
    for (int node = root_; node >= leaves_; --node) {
      const auto [left, right, labels] = step(node);
      const Factor for_left = (wanted & bit(left)) != 0 ? gradient(left, node, right) : Factor();
      if ((wanted & bit(right)) != 0) nodes_[right] = gradient(right, node, left);
      nodes_[left] = for_left;
    }
  }

 private:
  const Step& step(int node) const { return order_[node - leaves_]; }
  uint64_t children(int node) const { return bit(step(node).left) | bit(step(node).right); }

  void compute(int node) {
    Factor& x = nodes_[node];
    if (node < leaves_) {
      x = steps_.summed(steps_.readable(x), shared_);
      if (call_->pass == TOPS_BACKWARD) x = steps_.conjugated(x);
    } else {
      const auto [left, right, labels] = step(node);
      x = steps_.contract(nodes_[left], nodes_[right], node == root_ ? output_ : Factor(labels));
    }
  }

  // Of an operand, with zeros off its diagonal if it has one.
  Factor cleared_gradient(int leaf) const {
    const tops_operand& whole = *call_.input_grad(leaf);
    const Factor to(whole, equation_.input(leaf));
    if (std::ranges::count_if(shape_of(whole), [](int64_t extent) { return extent != 1; }) !=
        to.strides.rank())
      fill(call_, whole, 0);
    return to;
  }

  Factor gradient(int node, int parent, int sibling) const {
    const auto product = [&](const Factor& to) {
      // The factors keep their sides, so that a layer's weights stay the second operand.
      return step(parent).left == node ? steps_.contract(nodes_[parent], nodes_[sibling], to)
                                       : steps_.contract(nodes_[sibling], nodes_[parent], to);
    };
    if (node >= leaves_) return product(Factor(step(node).result));
    const Factor to = cleared_gradient(node);
    if ((to.labels & ~shared_) == 0) return product(to);
    steps_.write(product(Factor(to.labels & shared_)), to);
    return to;
  }

  Call call_;
  const Equation& equation_;
  Contractor steps_;
  int leaves_;
  int root_;
  Factor output_;
  Labels shared_ = 0;  // the labels that two tensors have. Any other is summed within its operand
  Order order_;
  std::array<Factor, kMaxNodes> nodes_;
};

void forward(Call call) {
  const Equation equation(call);
  equation.has_no_terms() ? fill(call, *call.output(), 0) : Tree(call, equation, *call.output()).forward();
}

void backward(Call call) {
  const Equation equation(call);
  equation.has_no_terms() ? zero_gradients(call) : Tree(call, equation, *call.output_grad()).backward();
}

}  // namespace
}  // namespace einsum

void add_einsum(Catalogue& catalogue) {
  catalogue.add(
      "network",
      {.name = "einsum",
       .doc =
           "Multiplies the operands and sums over axes, as NumPy's einsum does: \"bij,bjk->bik\" is a batch "
           "of "
           "matrix products. A letter labels an axis, and labels that the result lacks are summed over. A "
           "label that is repeated in one operand takes a diagonal, and an axis of one element broadcasts. "
           "Operands are multiplied two at a time, in an order that is chosen from their sizes. Floats are "
           "summed in float32 unless one is float64. Integers are exact, and wrap.",
       .inputs = {Slot("operands", "From 1 to 32.").variadic().gradient({.inputs = bit(0)})},
       .outputs = {output()},
       .attrs =
           {required(open_attr(
                "equation", TOPS_ATTR_STRING,
                "Each operand's labels, separated by commas, and then \"->\" and the result's. \"...\" "
                "stands "
                "for the axes that have no letter, which broadcast. Without \"->\" the result has those "
                "axes, "
                "and then the letters that occur once, in alphabetical order with capitals first. Spaces "
                "are ignored.")),
            open_attr("dtype", TOPS_ATTR_DTYPE, "The result's type. Omitted: the operands' promoted type."),
            kAllowTf32},
       .flags = TOPS_OP_TAKES_COMPLEX,
       .bounds = {80, 80},
       .accuracy =
           concat("Measured at the sum of the magnitudes of the terms, times the number of operands. An "
                  "intermediate result may overflow. With three or more operands the order, and so the "
                  "bits, may depend on the size of the batch.",
                  kByVendor),
       .infer = entry<einsum::infer>,
       .forward = entry<einsum::forward>,
       .backward = entry<einsum::backward>});
}

}  // namespace tops::ops
