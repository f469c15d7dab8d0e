#include "ops/steps.h"

#include "layout/broadcast.h"

namespace tops::ops {
namespace {

Dims shape_of_all(Values inputs) {
  Dims shape;
  for (const Value x : inputs) broadcast_with(shape, shape_of(*x));
  return shape;
}

}  // namespace

Steps::Steps(Call call) : call_(call), type_(working_float(call)) {}

Value Steps::widened(Value x) const { return x->dtype == type_ ? x : apply("cast", {x}); }

Value Steps::apply(tops_dtype result, const char* op, Values inputs, Attrs attrs) const {
  const Value out = call_.temporary(result, shape_of_all(inputs));
  call_.run(op, inputs, out, attrs);
  return out;
}

Value Steps::reduce(const char* op, Value x, AxisSet axes, Attrs attrs) const {
  const Value out = call_.temporary(type_, reduced_shape(shape_of(*x), axes, true));
  const Dims list = list_of(axes);
  AttrList given;
  given.add(list_attr("axes", list));
  given.add(flag_attr("keepdims"));
  for (const tops_attr& attr : attrs) given.add(attr);
  call_.run(op, std::span(&x, 1), std::span(&out, 1), given.all());
  return out;
}

void Steps::finish(const char* op, Values inputs, const tops_operand& to) const {
  if (to.dtype == type_ && shape_of(to) == shape_of_all(inputs)) return call_.run(op, inputs, &to);
  call_.run("cast", {apply(op, inputs)}, &to);
}

void share_among_ties(Call call, Value x, Value extreme, Value gradient, AxisSet axes,
                      const tops_operand& to) {
  const Steps steps(call);
  const Value ties = steps.apply(TOPS_BOOL, "isclose", {x, extreme},
                                 {float_attr("rtol", 0), float_attr("atol", 0), flag_attr("equal_nan")});
  const Value count = steps.reduce("sum", ties, axes, {dtype_attr(steps.type())});
  const Value share = steps.apply("divide", {steps.widened(gradient), count});
  call.run("where", {ties, to.dtype == steps.type() ? share : steps.apply(to.dtype, "cast", {share}), zero()},
           &to);
}

void refuse_bad_indices(Call call, const tops_operand& x, Value indices) {
  if (call->queue != nullptr || element_count(shape_of(*indices)) == 0) return;
  const int axis = axis_of(call);
  // The least and the greatest stand for all.
  View ends(*call.temporary(indices->dtype, {2}));
  call.run("max", {indices}, View(ends).erase(0).operand());
  call.run("min", {indices}, View(ends).slice(0, 1, 1).erase(0).operand());
  View table = ends;  // any memory will do
  table.shape[0] = x.shape[axis];
  table.strides[0] = 0;
  call.run("take_along_axis", {table.operand(), ends.operand()}, call.temporary(indices->dtype, {2}),
           {axis_attr(0)});
}

Value destination_of(Call call, const tops_operand& result, tops_dtype type, const Dims& shape,
                     bool is_last) {
  return is_last && type == result.dtype ? &result : call.temporary(type, shape);
}

View progression(Call call, int64_t start, int64_t step, int64_t count, int rank) {
  const Value line = call.temporary(TOPS_INT64, {count});
  const std::array numbers = {scalar_operand(count), scalar_operand(step), scalar_operand(start)};
  call.run("arange", {numbers.data()}, line);
  call.run("multiply", {line, &numbers[1]}, line);
  call.run("add", {line, &numbers[2]}, line);
  View view(*line);
  while (view.shape.rank() < rank) view.insert(1);
  return view;
}

View kept_gradient(Call call) {
  const AxisSet axes = reduced_axes(call);
  return broadcast_reduced(*call.output_grad(), axes, reduced_shape(shape_of(*call.input(0)), axes, true));
}

Value zero() { return constant<0>(); }
Value one() { return constant<1>(); }

}  // namespace tops::ops
