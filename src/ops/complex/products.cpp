// prod and cumulative_prod of complex numbers, as a logarithmic number of elementwise products, for a device
// that has no kernel. Nothing is divided, so zeros need no care.
#include "ops/complex/products.h"

#include <utility>

#include "ops/common.h"
#include "ops/complex/parts.h"
#include "ops/reduce/geometry/scan.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

// Row-major temporaries with a column for each slice of x along some axes.
class Tables {
 public:
  Tables(Call call, AxisSet axes)
      : call_(call),
        type_(complex_type(working_float(call))),
        axes_(axes),
        shape_(shape_of(*call.input(0))),
        length(element_count(pick(shape_, axes))) {}

  View make(int64_t rows) const {
    return View(*call_.temporary(type_, {rows, element_count(pick(shape_, ~axes_))}));
  }

  // The same elements, in x's shape.
  View like_x(View table) const {
    table.shape = table.strides = shape_;
    int64_t stride = 1;
    for (const AxisSet axes : {~axes_, axes_}) {
      for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
        if (contains(axes, axis))
          table.strides[axis] = std::exchange(stride, stride * std::max<int64_t>(shape_[axis], 1));
      }
    }
    return table;
  }

  View copy_of(const tops_operand& x) const {
    View table = make(length);
    call_.run("cast", {&x}, like_x(table).operand());
    return table;
  }

  // Each row becomes the one before it, and the first is ones.
  View shifted(View table) const {
    View result = make(length);
    fill(call_, *View(result).slice(0, 0, 1).operand(), 1);
    call_.run("cast", {table.slice(0, 0, length - 1).operand()},
              View(result).slice(0, 1, length - 1).operand());
    return result;
  }

  void multiply(View table, View by) const {
    call_.run("multiply", {table.operand(), by.operand()}, table.operand());
  }

  // Each factor is 2^own times what is left in the table, and `total` has the running sums of `own`.
  struct Powers {
    View own;
    View total;
  };

  // Takes a power of 2 out of each factor, such that every running product of the rest is near 1. So is then
  // the product of any neighbouring rows.
  Powers balance(View table) const {
    const Steps steps(call_);
    const Value logs = steps.apply("log2", {steps.apply("abs", {table.operand()})});
    const bool is_wide = type_ == TOPS_COMPLEX128;
    call_.run(
        "clip",
        {logs, is_wide ? constant<-1074>() : constant<-149>(), is_wide ? constant<1024>() : constant<128>()},
        logs);
    Powers powers = {View(*logs),
                     View(*steps.apply("round", {steps.apply("cumulative_sum", {logs}, {axis_attr(0)})}))};
    call_.run("cast", {powers.total.operand()}, logs);
    View later = View(powers.own).slice(0, 1, length - 1);
    call_.run("subtract", {later.operand(), View(powers.total).slice(0, 0, length - 1).operand()},
              later.operand());
    scale(table, View(*steps.apply("negative", {logs})));
    return powers;
  }

  // Multiplies by 2^power, in two halves that are each in range.
  void scale(View table, View power) const {
    const Steps steps(call_);
    const bool is_wide = type_ == TOPS_COMPLEX128;
    const Value whole =
        steps.apply("clip", {power.insert(2).operand(), is_wide ? constant<-2044>() : constant<-252>(),
                             is_wide ? constant<2044>() : constant<252>()});
    const Value half = steps.apply("floor_divide", {whole, constant<2>()});
    table.parts();
    for (const Value each : {half, steps.apply("subtract", {whole, half})})
      multiply(table, View(*steps.apply("pow", {constant<2>(), each})));
  }

  // Brent and Kung's scan. combine(earlier, later) gets functions that give some rows of a table, and must
  // merge the earlier ones into the later ones.
  template <class Combine> void scan(Combine combine) const {
    const auto merge = [&](int64_t first, int64_t gap) {
      const int64_t count = (length - first + gap - 1) / (2 * gap);
      const auto rows_from = [=](int64_t row) {
        return [=](View table) {
          table.slice(0, row, count).strides[0] *= 2 * gap;
          return table;
        };
      };
      if (count > 0) combine(rows_from(first), rows_from(first + gap));
    };
    int64_t gap = 1;
    for (; 2 * gap <= length; gap *= 2) merge(gap - 1, gap);
    for (gap /= 2; gap > 0; gap /= 2) merge(2 * gap - 1, gap);
  }

  View running_products(View table) const {
    scan([&](auto earlier, auto later) { multiply(later(table), earlier(table)); });
    return table;
  }

  View conjugates_of_x() const {
    View table = copy_of(*call_.input(0));
    call_.run("conj", {table.operand()}, table.operand());
    return table;
  }

  void write_gradient(const View& table) const {
    const tops_operand& to = *call_.input_grad(0);
    call_.run("cast", {gradient_for(to, like_x(table)).operand()}, &to);
  }

 private:
  Call call_;
  tops_dtype type_;
  AxisSet axes_;
  Dims shape_;

 public:
  const int64_t length;
};

View reversed(View table) { return table.flip(0); }

}  // namespace

void complex_prod(Call call) {
  const AxisSet axes = reduced_axes(call);
  const Tables tables(call, axes);
  if (tables.length == 0) return fill(call, *call.output(), 1);
  const View table = tables.copy_of(*call.input(0));
  View powers = tables.balance(table).total;
  for (View left = table; left.shape[0] > 1; left.shape[0] -= left.shape[0] / 2) {
    View second = View(left).slice(0, 1, left.shape[0] / 2);
    second.strides[0] = left.strides[0] *= 2;
    tables.multiply(View(left).slice(0, 0, second.shape[0]), second);
  }
  tables.scale(View(table).slice(0, 0, 1), powers.slice(0, tables.length - 1, 1));
  View first = tables.like_x(table);
  first.shape = reduced_shape(first.shape, axes, true);
  call.run("cast", {first.operand()}, broadcast_reduced(*call.output(), axes, first.shape).operand());
}

// The gradient of an element is that of the result, times the conjugates of those before it and after it.
void complex_prod_backward(Call call) {
  const Tables tables(call, reduced_axes(call));
  const View x = tables.conjugates_of_x();
  auto [own, total] = tables.balance(x);
  const View others = tables.running_products(tables.shifted(x));
  tables.multiply(others, reversed(tables.running_products(tables.shifted(reversed(x)))));
  tables.multiply(others, tables.copy_of(*kept_gradient(call).operand()));
  call.run("subtract", {total.slice(0, tables.length - 1, 1).operand(), own.operand()}, own.operand());
  tables.scale(others, own);
  tables.write_gradient(others);
}

void complex_cumulative_prod(Call call) {
  const int axis = axis_of(call);
  const Tables tables(call, AxisSet{1} << axis);
  View out(*call.output());
  if (call.flag("include_initial")) {
    fill(call, *View(out).slice(axis, 0, 1).operand(), 1);
    out.slice(axis, 1, tables.length);
  }
  if (tables.length == 0) return;
  const View table = tables.copy_of(*call.input(0));
  const View powers = tables.balance(table).total;
  tables.scale(tables.running_products(table), powers);
  call.run("cast", {tables.like_x(table).operand()}, out.operand());
}

// The gradient of x[i] is the product of the conjugates before it, times slope[i] = g[i] + conj(x[i + 1])
// slope[i + 1]. That recurrence is a scan from the end. It needs the products to be in range.
void complex_cumulative_prod_backward(Call call) {
  const Tables tables(call, AxisSet{1} << axis_of(call));
  const View x = tables.conjugates_of_x();
  const View factors = tables.shifted(reversed(x));
  const View slopes = tables.copy_of(*gradient_without_initial(call).operand());
  const View terms = tables.make(tables.length / 2);
  tables.scan([&](auto earlier, auto later) {
    View sums = later(reversed(slopes));
    View owed = View(terms).slice(0, 0, sums.shape[0]);
    call.run("multiply", {later(factors).operand(), earlier(reversed(slopes)).operand()}, owed.operand());
    call.run("add", {sums.operand(), owed.operand()}, sums.operand());
    tables.multiply(later(factors), earlier(factors));
  });
  tables.multiply(slopes, tables.running_products(tables.shifted(x)));
  tables.write_gradient(slopes);
}

}  // namespace tops::ops
