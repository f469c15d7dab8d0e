// scatter_reduce and its gradients.
#include "ops/common.h"
#include "ops/indexing/geometry/scatter.h"
#include "ops/indexing/indexing.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

void infer_scatter_reduce(Call call) { infer_scattering(call, !is_extreme(scatter_reduction(call))); }

// An element of the result is made of terms: values, and perhaps x's own element. What the terms of an
// element share is kept in a table like x, from which each value takes it.
class Gradients {
 public:
  explicit Gradients(Call call)
      : call_(call),
        steps_(call),
        x_(call.input(0)),
        indices_(call.input(1)),
        values_(is_scalar(*call.input(2)) ? steps_.apply(call.input(2)->dtype, "cast", {call.input(2)})
                                          : call.input(2)),
        of_x_(call.input_grad(0)),
        of_values_(call.input_grad(2)),
        g_(steps_.widened(call.output_grad())),
        listed_(shape_of(*x_)) {
    listed_[axis_of(call)] = indices_->shape[axis_of(call)];
  }

  void of_sum() const {
    if (!call_.flag("include_self")) refuse_bad_indices(call_, *x_, indices_);
    pass_on(g_);
  }

  void of_mean() const { pass_on(steps_.apply("divide", {g_, term_counts(call_, term_count_type(call_))})); }

  // The terms that equal the result share its gradient.
  void of_extreme() const {
    const auto ties = [&](Value terms, Value results) {
      return steps_.apply(TOPS_BOOL, "isclose", {terms, results},
                          {float_attr("rtol", 0), float_attr("atol", 0), flag_attr("equal_nan")});
    };
    const Value value_ties = ties(values_, taken(call_.output()));
    const Value x_ties = ties(x_, call_.output());
    leave_self_out(call_, x_ties, zero());
    const Value shares = steps_.apply("divide", {g_, counted(x_ties, value_ties)});
    if (of_values_ != nullptr) steps_.finish("where", {value_ties, taken(shares), zero()}, *of_values_);
    if (of_x_ != nullptr) steps_.finish("where", {x_ties, shares, zero()}, *of_x_);
  }

  // A factor's slope is the product of the others: that of all but the zeros over its own, or 0 if another is
  // 0.
  void of_product() const {
    const Value x = steps_.apply("cast", {x_});
    leave_self_out(call_, x, one());
    const Value x_zeros = steps_.apply(TOPS_BOOL, "equal", {x, zero()});
    const Value value_zeros = steps_.apply(TOPS_BOOL, "equal", {values_, zero()});
    call_.run("where", {x_zeros, one(), x}, x);
    const Value values = steps_.apply("where", {value_zeros, one(), steps_.widened(values_)});
    const Value products = call_.temporary(steps_.type(), shape_of(*x));
    call_.run("scatter_reduce", {x, indices_, values}, products, {call_.attr("reduce"), call_.attr("axis")});
    const Value zeros = counted(x_zeros, value_zeros);
    const auto write = [&](Value to, Value g, Value slopes, Value factors, Value all_zeros, Value own_zeros) {
      call_.run("divide", {slopes, factors}, slopes);
      call_.run("where", {steps_.apply(TOPS_BOOL, "greater", {all_zeros, own_zeros}), zero(), slopes},
                slopes);
      steps_.finish("multiply", {g, slopes}, *to);
    };
    if (of_values_ != nullptr)
      write(of_values_, taken(g_), taken(products), values, taken(zeros), value_zeros);
    if (of_x_ == nullptr) return;
    write(of_x_, g_, products, x, zeros, x_zeros);
    leave_self_out(call_, of_x_, zero());
  }

 private:
  Value taken(Value table, Value to = nullptr) const {
    if (to == nullptr || to->dtype != table->dtype) to = call_.temporary(table->dtype, listed_);
    call_.run("take_along_axis", {table, indices_}, to, {call_.attr("axis")});
    return to;
  }

  // How many of each element's terms are marked.
  Value counted(Value x_marks, Value value_marks) const {
    const tops_dtype dtype = term_count_type(call_);
    const Value counts = steps_.apply(dtype, "cast", {x_marks});
    call_.run("scatter_add", {counts, indices_, steps_.apply(dtype, "cast", {value_marks})}, counts,
              {call_.attr("axis")});
    return counts;
  }

  // Gives every term of an element the same gradient.
  void pass_on(Value shares) const {
    if (of_values_ != nullptr) {
      const Value gradient = taken(shares, of_values_);
      if (gradient != of_values_) call_.run("cast", {gradient}, of_values_);
    }
    if (of_x_ == nullptr) return;
    call_.run("cast", {shares}, of_x_);
    leave_self_out(call_, of_x_, zero());
  }

  Call call_;
  Steps steps_;
  Value x_;
  Value indices_;
  Value values_;
  Value of_x_;
  Value of_values_;
  Value g_;
  Dims listed_;  // the shape that has an element for each update
};

void scatter_reduce_backward(Call call) {
  constexpr std::array kByReduction = {&Gradients::of_sum, &Gradients::of_product, &Gradients::of_mean,
                                       &Gradients::of_extreme, &Gradients::of_extreme};
  (Gradients(call).*kByReduction.at(call.attr("reduce").integer))();
}

}  // namespace

void add_scatter_reduce(Catalogue& catalogue) {
  catalogue.add(
      "indexing",
      {.name = "scatter_reduce",
       .doc =
           "As scatter, but each element that an index names becomes the sum, product, mean, maximum or "
           "minimum of its terms: all its values, and the element itself. The result has the same bits in "
           "every run. max and min follow the rules of those ops, and share a gradient equally among ties. "
           "A mean of integers is summed in 64 bits and rounded down.",
       .inputs = scattering_inputs({.inputs = bit(0) | bit(1) | bit(2), .outputs = bit(0)}),
       .outputs = {output().in_place(bit(0))},
       .attrs =
           {required(choice("reduce", "sum prod mean max min", "How the terms are combined.")), kLastAxis,
            flag("include_self",
                 "Whether the element of x is one of the terms. One that no index names stays either way.",
                 true)},
       .bounds = {4, 4},
       .accuracy =
           concat("A sum or a mean is measured at that of the terms' magnitudes, and a product and its "
                  "gradient at their own value times the number of factors. ",
                  kAtBroadcastTerms),
       .infer = entry<infer_scatter_reduce>,
       .backward = entry<scatter_reduce_backward>});
}

}  // namespace tops::ops
